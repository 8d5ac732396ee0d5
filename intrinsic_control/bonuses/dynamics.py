"""Embeddings that are learned from the dynamics, and the bonuses that predict them."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax

from intrinsic_control import checks, networks, trees
from intrinsic_control.bonuses.assembly import Model, Rule, assemble
from intrinsic_control.types import Array, Bonus, Box, Discrete, Network, Transition, Tree

ActionSpec = Discrete | Box


def icm(
    action_spec: ActionSpec, *, encoder: Network | None = None, width: int = 256, **training: Any
) -> Bonus:
    """The intrinsic curiosity module (Pathak et al., 2017): ½‖f(φ(s), a) − φ(s′)‖².

    φ learns only to tell the action from φ(s) and φ(s′), so it ignores what no action changes.

    Args:
        encoder: [N, ...] -> [N, size]; by default `networks.observation_encoder(64)`.
        width: of the hidden layer of the inverse and the forward model.
        training: `optimizer` and `batch_size`; see `assemble`.
    """

    def score(params: Tree, memory: Tree, steps: Transition) -> Array:
        return 0.5 * jax.vmap(_forward_errors, (None, None, None, 0))(
            action_spec, width, params["forward"], steps
        ).sum(-1)

    return assemble(
        controllable(action_spec, encoder, width, forward=True), Rule(score), **training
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
        return {**params, "forward": start(keys)}

    def losses(params: Tree, batch: Transition) -> dict[str, Array]:
        batch, count = _embedded(frozen, params, batch), len(batch.reward)
        # A batch too small to share goes whole to every member.
        share = count if count < members else -(-count // members)
        rows = jnp.arange(members * share).reshape(share, members).T % count
        errors = jax.vmap(_forward_errors, (None, None, 0, 0))(
            action_spec, width, params["forward"], trees.index(batch, rows)
        )
        return {"forward_loss": jnp.zeros(count).at[rows].add(errors.mean(-1))}

    def score(params: Tree, memory: Tree, steps: Transition) -> Array:
        flat = trees.merge(steps)
        predict = jax.vmap(lambda member: _predict(action_spec, width, member, flat))
        return predict(params["forward"]).var(0).mean(-1)

    return assemble(Model(init, frozen.embed, losses), Rule(score), **training)


def fixed(encoder: Network | None) -> Model:
    """`encoder` as it is initialized."""
    network = encoder or networks.observation_encoder(64)

    def embed(params: Tree, obs: Array) -> Array:
        return embed_with(network, params["fixed"], obs)

    return Model(lambda key, obs: {"fixed": network.init(key, obs)}, embed)


def controllable(
    action_spec: ActionSpec, encoder: Network | None, width: int, *, forward: bool = False
) -> Model:
    """An embedding from which an inverse model tells the action. A `forward` model may learn to
    predict it, but never changes it, which could make it collapse."""
    network = encoder or networks.observation_encoder(64)
    inverse = networks.mlp((width,), action_size(action_spec))

    def embed(params: Tree, obs: Array) -> Array:
        return embed_with(network, params["encoder"], obs)

    def init(key: Array, obs: Array) -> Tree:
        keys = jax.random.split(key, 3)
        params = {"encoder": network.init(keys[0], obs)}
        embeddings = embed(params, obs)
        params["inverse"] = inverse.init(keys[1], embeddings, embeddings)
        if forward:
            params["forward"] = _init_forward(keys[2], action_spec, width, embeddings)
        return params

    def losses(params: Tree, batch: Transition) -> dict[str, Array]:
        batch = _embedded(Model(init, embed), params, batch)
        guess = inverse.apply(params["inverse"], batch.obs, batch.next_obs)
        action = action_vectors(action_spec, batch.action)
        if isinstance(action_spec, Discrete):
            found = {"inverse_loss": optax.softmax_cross_entropy(guess, action)}
        else:
            found = {"inverse_loss": jnp.square(guess - action).mean(-1)}
        if forward:
            detached = jax.lax.stop_gradient(batch)
            errors = _forward_errors(action_spec, width, params["forward"], detached)
            found["forward_loss"] = errors.mean(-1)
        return found

    return Model(init, embed, losses)


def embed_with(encoder: Network, params: Tree, obs: Array) -> Array:
    """Applies a user's encoder, which may return an `encoding.Encoding`."""
    output = encoder.apply(params, obs)
    embeddings = getattr(output, "embedding", output)
    checks.shape((len(obs), None), **{"the encoder's output": embeddings})
    return embeddings


def action_size(spec: ActionSpec) -> int:
    if not isinstance(spec, Discrete | Box):
        raise checks.UsageError(f"action_spec must be Discrete or a Box, but is {spec}")
    return spec.num_values if isinstance(spec, Discrete) else math.prod(spec.shape)


def action_vectors(spec: ActionSpec, action: Array) -> Array:
    """A batch of actions as [N, `action_size`]; discrete ones become one-hot."""
    checks.shape((None, *getattr(spec, "shape", ())), action=action)
    if isinstance(spec, Discrete):
        return jax.nn.one_hot(jnp.asarray(action, jnp.int32), spec.num_values, dtype=jnp.float32)
    return trees.flatten(action)


def _embedded(model: Model, params: Tree, batch: Transition) -> Transition:
    obs, next_obs = (model.embed(params, obs) for obs in (batch.obs, batch.next_obs))
    return batch._replace(obs=obs, next_obs=next_obs)


def _init_forward(key: Array, spec: ActionSpec, width: int, embeddings: Array) -> Tree:
    action = jnp.zeros((len(embeddings), action_size(spec)), jnp.float32)
    return _forward_model(width, embeddings).init(key, embeddings, action)


def _forward_model(width: int, embeddings: Array) -> Network:
    return networks.mlp((width,), embeddings.shape[1], output_variance=1.0)


def _predict(spec: ActionSpec, width: int, params: Tree, batch: Transition) -> Array:
    action = action_vectors(spec, batch.action)
    return _forward_model(width, batch.obs).apply(params, batch.obs, action)


def _forward_errors(spec: ActionSpec, width: int, params: Tree, batch: Transition) -> Array:
    return jnp.square(_predict(spec, width, params, batch) - batch.next_obs)
