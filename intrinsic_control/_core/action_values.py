"""Choosing by action values, among the choices that are available."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, exploration, masks, observations, trees
from intrinsic_control._core.distributions import Categorical
from intrinsic_control.types import (
    Array,
    ArrayLike,
    Discrete,
    Network,
    Policy,
    Scalar,
    TimeStep,
    Tree,
)


@dataclass(frozen=True)
class ValuePolicy(Policy):
    """A policy without memory that chooses by a value for each choice."""

    values: Callable[[Tree, Tree], Array]
    """(params, obs) -> [N, choices], very low for those that are not available"""
    logits: Callable[[Tree, Tree], Array] | None = None
    """The same for a learned policy, which then chooses in place of the values."""
    entropy_weight: Scalar = 0.0


def restrict(scores: Array, mask: ArrayLike | None) -> Array:
    """Logits or values [..., choices], too low to be chosen where `mask` is false."""
    if mask is None:
        return scores
    mask = jnp.asarray(mask, bool)
    checks.same_shape(scores=scores, available=mask)
    return jnp.where(mask | ~mask.any(-1, keepdims=True), scores, masks.EXCLUDED)


def epsilon_greedy(key: Array, values: Array, *, epsilon: Scalar) -> Array:
    """For each row of `values` [N, choices], the best, or with probability `epsilon` any that
    `restrict` has left. Ties are broken at random."""
    draws = jax.random.uniform(key, (len(values), values.shape[1] + 1), jnp.float32)
    best = values == values.max(1, keepdims=True)
    eligible = jnp.where(draws[:, :1] < epsilon, values > masks.EXCLUDED, best)
    return jnp.argmax(jnp.where(eligible, draws[:, 1:], -1.0), axis=1).astype(jnp.int32)


def value_policy(
    network: Network,
    *,
    epsilon: Scalar = 0.1,
    features: Callable[[Tree], Array] = trees.flatten,
) -> ValuePolicy:
    """ε-greedy on `network`, which maps `features(obs)` [N, F] to values [N, choices]."""
    checks.in_range(0, 1, epsilon=epsilon)
    checks.network(network=network)

    def init(key: Array, timestep: TimeStep) -> Tree:
        held = observations.attach({}, reader=observations.reader_for(timestep, features))
        weights = network.init(key, observations.read(held, timestep.obs, features))
        return observations.attach(weights, **held)

    def values(params: Tree, obs: Tree) -> Array:
        inputs = observations.read(params, obs, features)
        return restrict(network.apply(observations.detach(params), inputs), masks.available(obs))

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Array, Tree]:
        share = exploration.share(epsilon, timestep)
        return carry, epsilon_greedy(key, values(params, timestep.obs), epsilon=share), ()

    def action_spec(params: Tree, timestep: TimeStep) -> Discrete:
        return Discrete(jax.eval_shape(values, params, timestep.obs).shape[1])

    return ValuePolicy(init, lambda *_: (), act, values, action_spec=action_spec)


def softmax_policy(actor: Network, critic: Network, *, entropy_weight: Scalar = 1.0) -> ValuePolicy:
    """A learned policy over options, as in PPOC (Klissarov et al., 2017). Both networks map the
    flattened observation [N, F] to [N, options]: `actor` to logits, and `critic` to Q(s, ·).
    `entropy_weight` is against advantages that are standardized."""
    checks.in_range(entropy_weight=entropy_weight)
    chooser, judge = value_policy(actor), value_policy(critic)

    def init(key: Array, timestep: TimeStep) -> Tree:
        keys = jax.random.split(key)
        return {"policy": chooser.init(keys[0], timestep), "value": judge.init(keys[1], timestep)}

    def logits(params: Tree, obs: Tree) -> Array:
        return chooser.values(params["policy"], obs)

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Array, Tree]:
        return carry, exploration.draw(key, Categorical(logits(params, timestep.obs)), timestep), ()

    return ValuePolicy(
        init,
        chooser.initial_carry,
        act,
        lambda params, obs: judge.values(params["value"], obs),
        logits,
        entropy_weight,
        action_spec=lambda params, timestep: chooser.action_spec(params["policy"], timestep),
    )
