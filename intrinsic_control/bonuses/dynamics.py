"""Embeddings that are learned from the dynamics, and the bonuses that predict them."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax

from intrinsic_control import envs, networks
from intrinsic_control._core import checks, observations, trees
from intrinsic_control._core.specs import Spec
from intrinsic_control.bonuses.assembly import Model, Rule, assemble
from intrinsic_control.networks import dense
from intrinsic_control.types import Array, Bonus, Discrete, Network, Transition, Tree

ActionSpec = Tree
"""The spec of any action."""


def icm(
    action_spec: ActionSpec, *, encoder: Network | None = None, width: int = 256, **training: Any
) -> Bonus:
    """The intrinsic curiosity module (Pathak et al., 2017): ½‖f(φ(s), a) − φ(s′)‖².

    φ learns only to tell the action from φ(s) and φ(s′), so it ignores what no action changes.

    Args:
        encoder: [N, ...] -> [N, size]; by default `networks.observation_encoder(64)` and a layer
            norm. Its input is as `assemble` prepares it: a tuple, where frames come with other
            leaves.
        width: of the hidden layer of the inverse and the forward model.
        training: `optimizer` and `batch_size`; see `assemble`.
    """

    def score(params: Tree, memory: Tree, steps: Transition) -> Array:
        flat = _with_action_vectors(action_spec, params, trees.merge(steps))
        return 0.5 * _forward_errors(width, params["forward"], flat).sum(-1)

    return assemble(
        controllable(action_spec, encoder, width, forward="detached"), Rule(score), **training
    )


def disagreement(
    action_spec: ActionSpec,
    *,
    encoder: Network | None = None,
    width: int = 256,
    members: int = 4,
    **training: Any,
) -> Bonus:
    """Self-supervised exploration via disagreement (Pathak et al., 2019): the variance among
    forward models of a fixed random embedding, averaged over its coordinates.

    Each of the `members` learns from its own share of the transitions. The rest is as for `icm`.
    """
    checks.count(2, members=members)
    frozen = fixed(encoder)

    def init(key: Array, obs: Array) -> Tree:
        encoder_key, members_key = jax.random.split(key)
        params = frozen.init(encoder_key, obs)
        embeddings = frozen.embed(params, obs)
        keys = jax.random.split(members_key, members)
        start = jax.vmap(lambda key: _init_forward(key, action_spec, width, embeddings))
        return with_action_reader(action_spec, {**params, "forward": start(keys)})

    def losses(params: Tree, batch: Transition, counted: Array) -> dict[str, Array]:
        batch = _with_action_vectors(action_spec, params, _embedded(frozen, params, batch))
        count = len(batch.reward)
        # A batch too small to share goes whole to every member.
        share = count if count < members else -(-count // members)
        rows = jnp.arange(members * share).reshape(share, members).T % count
        errors = jax.vmap(_forward_errors, (None, 0, 0))(
            width, params["forward"], trees.index(batch, rows)
        )
        return {"forward_loss": jnp.zeros(count, errors.dtype).at[rows].add(errors.mean(-1))}

    def score(params: Tree, memory: Tree, steps: Transition) -> Array:
        flat = _with_action_vectors(action_spec, params, trees.merge(steps))
        predict = jax.vmap(lambda member: _predict(width, member, flat))
        return predict(params["forward"]).var(0).mean(-1)

    return assemble(Model(init, frozen.embed, losses), Rule(score), **training)


def fixed(encoder: Network | None) -> Model:
    """`encoder` as it is initialized."""
    network = encoder or networks.observation_encoder(64)

    def embed(params: Tree, obs: Array) -> Array:
        return embed_with(network, params["fixed"], obs)

    return Model(lambda key, obs: {"fixed": network.init(key, obs)}, embed)


def controllable(
    action_spec: ActionSpec,
    encoder: Network | None,
    width: int,
    *,
    forward: Literal["none", "detached", "shared"] = "none",
    gain: float | None = 1.0,
) -> Model:
    """An embedding from which an inverse model tells the action. A `forward` model may learn to
    predict it; a shared one's loss also trains the embedding.

    The inverse loss falls as the embedding grows, and so would a bonus rise on familiar steps. The
    default encoder therefore ends in a layer norm with a "fixed" `gain`, unless that is None.
    """
    network = encoder or networks.observation_encoder(64)
    size = action_size(action_spec)

    def embed(params: Tree, obs: Array) -> Array:
        found = embed_with(network, params["encoder"], obs)
        if "fixed" not in params:
            return found
        # While the biases are 0, the norm of `found` alone would make x and 2x the same.
        offset = (jnp.arange(found.shape[1]) % 2).astype(found.dtype)
        return params["fixed"] * dense.layer_norm(found + offset[None])

    def init(key: Array, obs: Array) -> Tree:
        keys = jax.random.split(key, 3)
        params = {"encoder": network.init(keys[0], obs)}
        if gain and not encoder:
            params["fixed"] = jnp.float32(gain)
        embeddings = embed(params, obs)
        params["inverse"] = networks.mlp((width,), size).init(keys[1], embeddings, embeddings)
        if forward != "none":
            params["forward"] = _init_forward(keys[2], action_spec, width, embeddings)
        return with_action_reader(action_spec, params)

    def losses(params: Tree, batch: Transition, counted: Array) -> dict[str, Array]:
        batch = _embedded(Model(init, embed), params, batch)
        batch = _with_action_vectors(action_spec, params, batch)
        action = batch.action
        inverse = networks.mlp((width,), action.shape[1])
        guess = inverse.apply(params["inverse"], batch.obs, batch.next_obs)
        if isinstance(action_spec, Discrete) and action.shape[1] > 1:
            found = {"inverse_loss": optax.softmax_cross_entropy(guess, action)}
        else:
            found = {"inverse_loss": jnp.square(guess - action).mean(-1)}
        if "forward" in params:
            given = jax.lax.stop_gradient(batch) if forward == "detached" else batch
            found["forward_loss"] = _forward_errors(width, params["forward"], given).mean(-1)
        elif forward != "none":  # RIDE's state of format 1, in a run that logs today's metrics.
            found["forward_loss"] = jnp.zeros_like(found["inverse_loss"])
        return found

    return Model(init, embed, losses)


def embed_with(encoder: Network, params: Tree, obs: Tree) -> Array:
    """Applies a user's encoder, which may return an `encoding.Encoding`."""
    if getattr(encoder.apply, "takes_standardized", None) is not encoder.apply:
        obs = jax.tree.map(jnp.asarray, obs)
    output = encoder.apply(params, obs)
    embeddings = getattr(output, "embedding", output)
    checks.shape((len(jax.tree.leaves(obs)[0]), None), **{"the encoder's output": embeddings})
    return embeddings


def action_size(spec: ActionSpec) -> int:
    leaves = jax.tree.leaves(spec)
    if not (leaves and all(isinstance(leaf, Spec) for leaf in leaves)):
        raise checks.UsageError(f"action_spec must be a spec, such as Discrete(4), but is {spec}")
    return jax.eval_shape(lambda: observations.vectors(spec, envs.zeros(spec, 1))).shape[1]


def with_action_reader(spec: ActionSpec, params: Tree) -> Tree:
    """`params`, which then say how `action_vectors` reads any action but a plain `Discrete`."""
    return observations.attach(
        params, action_reader=None if _plain(spec) else observations.reader(spec)
    )


def action_vectors(spec: ActionSpec, params: Tree, action: Tree) -> Array:
    """A batch of actions as [N, `action_size`], with their categories one-hot."""
    jax.tree.map(lambda own, given: checks.shape((None, *own.shape), action=given), spec, action)
    if _plain(spec):
        return observations.one_hot(spec, action)
    reader = observations.readers(params).get("action_reader")
    return trees.flatten(reader.one_hot(action) if reader else action)


def _plain(spec: ActionSpec) -> bool:
    return isinstance(spec, Discrete) and spec.start == 0


def _with_action_vectors(spec: ActionSpec, params: Tree, batch: Transition) -> Transition:
    return batch._replace(action=action_vectors(spec, params, batch.action))


def _embedded(model: Model, params: Tree, batch: Transition) -> Transition:
    obs, next_obs = (model.embed(params, obs) for obs in (batch.obs, batch.next_obs))
    return batch._replace(obs=obs, next_obs=next_obs)


def _init_forward(key: Array, spec: ActionSpec, width: int, embeddings: Array) -> Tree:
    action = jnp.zeros((len(embeddings), action_size(spec)), jnp.float32)
    return _forward_model(width, embeddings).init(key, embeddings, action)


def _forward_model(width: int, embeddings: Array) -> Network:
    return networks.mlp((width,), embeddings.shape[1], output_variance=1.0)


def _predict(width: int, params: Tree, batch: Transition) -> Array:
    return _forward_model(width, batch.obs).apply(params, batch.obs, batch.action)


def _forward_errors(width: int, params: Tree, batch: Transition) -> Array:
    return jnp.square(_predict(width, params, batch) - batch.next_obs)
