"""Bonuses for states that have rarely been seen in a whole run."""

from typing import Any

import jax
import jax.numpy as jnp

from intrinsic_control import networks
from intrinsic_control._core import checks, trees
from intrinsic_control.bonuses.assembly import Model, Rule, assemble
from intrinsic_control.bonuses.dynamics import embed_with
from intrinsic_control.types import Array, Bonus, Network, Scalar, Transition, Tree

_OF_NEXT_OBS = Rule(lambda params, memory, steps: steps.next_obs)


def rnd(
    *, encoder: Network | None = None, newest_frame: bool | None = None, **training: Any
) -> Bonus:
    """Random network distillation (Burda et al., 2019): the mean of (f̂(s′) − f(s′))², where f is
    a fixed random network and f̂ learns to imitate it.

    Args:
        encoder: the form of both, [N, ...] -> [N, size]; by default
            `networks.observation_encoder(64)`.
        newest_frame: look only at the last frame of a stack. By default that is one which the
            `observation_spec` declares; True also declares frames with four channels one.
        training: `optimizer` and `batch_size`; see `assemble`.
    """
    return assemble(distillation(encoder), _OF_NEXT_OBS, newest_frame=newest_frame, **training)


def snd(
    *,
    encoder: Network | None = None,
    newest_frame: bool | None = None,
    covariance_weight: Scalar = 0.04,
    **training: Any,
) -> Bonus:
    """Self-supervised network distillation (Pecháč et al., 2023), as SND-VIC: `rnd` with a target
    that keeps learning to spread the visited states apart, so that its errors do not die out.

    The target's loss is VICReg's (Bardes et al., 2022): the mean squared difference between f(s)
    and f(s′), each coordinate's shortfall from a deviation of 1, and `covariance_weight` times
    their squared covariances. It needs updates of at least two transitions. The rest is as for
    `rnd`.
    """
    checks.in_range(covariance_weight=covariance_weight)
    network = encoder or networks.observation_encoder(64)
    plain = distillation(network, target="target")

    def spread(embeddings: Array, counted: Array) -> Array:
        size, rows = embeddings.shape[1], counted[:, None]
        centred = rows * (embeddings - embeddings.mean(0, where=rows, keepdims=True))
        covariance = centred.T @ centred / jnp.maximum(counted.sum() - 1, 1).astype(centred.dtype)
        shortfall = jax.nn.relu(1 - jnp.sqrt(jnp.diag(covariance) + 1e-4)).mean()
        overlap = jnp.sum(covariance**2, where=~jnp.eye(size, dtype=bool)) / size
        return shortfall + covariance_weight * overlap

    def losses(params: Tree, batch: Transition, counted: Array) -> dict[str, Array]:
        pair = [embed_with(network, params["target"], x) for x in (batch.obs, batch.next_obs)]
        vicreg = jnp.square(pair[0] - pair[1]).mean(-1) + sum(spread(x, counted) for x in pair)
        return {
            "loss": plain.embed(params, batch.next_obs),
            # With nothing to spread, the first term alone would collapse the target.
            "target_loss": vicreg * (counted.sum() > 1),
        }

    model = plain._replace(losses=losses)
    return assemble(model, _OF_NEXT_OBS, newest_frame=newest_frame, **training)


def distillation(encoder: Network | None, *, target: str = "fixed") -> Model:
    """An observation's embedding is the predictor's mean squared error on it."""
    network = encoder or networks.observation_encoder(64)

    def init(key: Array, obs: Array) -> Tree:
        target_key, predictor_key = jax.random.split(key)
        return {
            target: network.init(target_key, obs),
            "predictor": network.init(predictor_key, obs),
        }

    def error(params: Tree, obs: Array) -> Array:
        wanted, guess = (embed_with(network, params[name], obs) for name in (target, "predictor"))
        return jnp.square(guess - jax.lax.stop_gradient(wanted)).mean(-1)

    return Model(init, error, lambda params, batch, _: {"loss": error(params, batch.next_obs)})


def hashed_counts(*, bits: int = 32, buckets: int = 2**20, settle: int = 1000) -> Bonus:
    """Count-based exploration with SimHash (Tang et al., 2017): 1 / √n, where n counts this visit
    and those in earlier updates to states with the same code.

    A code says on which side of `bits` random planes a state lies; more bits tell more states
    apart. The planes are placed by the moments of the first `settle` observations, so counts begin
    after those. Codes share `buckets` counters, which stop at 4 billion.
    """
    checks.count(bits=bits, buckets=buckets)
    checks.count(0, settle=settle)

    def init(key: Array, obs: Array) -> Tree:
        plane_key, offset_key, salt_key = jax.random.split(key, 3)
        size = trees.flatten(obs).shape[1]
        planes = jax.random.normal(plane_key, (size, bits), jnp.float32) / size**0.5
        # Planes through the mean would tell only directions apart.
        offsets = 2 * jax.random.normal(offset_key, (1, bits), jnp.float32)
        return {"fixed": (planes, offsets, jax.random.bits(salt_key, (1, bits), jnp.uint32))}

    def bucket(params: Tree, obs: Array) -> Array:
        planes, offsets, salts = params["fixed"]
        sides = jnp.dot(trees.flatten(obs), planes, precision="highest") > offsets
        return jnp.sum(salts * sides, axis=1, dtype=jnp.uint32) % buckets

    def remember(memory: Tree, steps: Transition, mask: Array) -> Tree:
        counts, seen = memory
        seen = jnp.minimum(seen + mask.sum(dtype=jnp.int32), settle)
        room = counts[steps.next_obs] < jnp.uint32(2**32 - 1 - mask.size)
        return counts.at[steps.next_obs].add(
            (mask & room & (seen >= settle)).astype(jnp.uint32)
        ), seen

    rule = Rule(
        score=lambda params, memory, steps: jax.lax.rsqrt(
            1 + memory[0][steps.next_obs].astype(jnp.float32)
        ),
        init=lambda steps: (jnp.zeros(buckets, jnp.uint32), jnp.int32(0)),
        remember=remember,
    )
    return assemble(Model(init, bucket), rule, clip=20.0, settle=settle)
