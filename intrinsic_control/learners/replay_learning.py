"""What the learners that work from replay have in common."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import checks, moments
from intrinsic_control.trees import flatten
from intrinsic_control.types import (
    Array,
    Box,
    Learner,
    Metrics,
    Network,
    Policy,
    Scalar,
    TimeStep,
    Transition,
    Tree,
)


class OffPolicy(NamedTuple):
    """A policy without memory, and a learner that improves it from any transitions [N, ...]."""

    name: str
    policy: Policy
    learner: Learner
    best_action: Callable[[Tree, Tree], Array]
    """(params, obs) -> the action without exploration"""

    @property
    def greedy(self) -> Policy:
        """The policy without exploration."""

        def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> Tree:
            return carry, self.best_action(params, timestep.obs), ()

        return replace(self.policy, act=act)


def memoryless(
    init: Callable[[Array, Tree], Tree], choose: Callable[[Array, Tree, Tree], Array]
) -> Policy:
    """A policy from `init(key, obs) -> params` and `choose(key, params, obs) -> action`."""
    return Policy(
        init=lambda key, timestep: init(key, timestep.obs),
        initial_carry=lambda key, params, timestep: (),
        act=lambda key, params, carry, timestep: (carry, choose(key, params, timestep.obs), ()),
    )


def standardized(
    algorithm: OffPolicy, features: Callable[[Tree], Array] = flatten, *, clip: Scalar = 5.0
) -> OffPolicy:
    """`algorithm` on `features(obs)`, which are standardized by the running moments of its
    batches and clipped to ±`clip`. The parameters are a dict of "moments" and "policy"."""
    checks.positive(clip=clip)

    def see(params: Tree, obs: Tree) -> Array:
        return jnp.clip(moments.standardize(params["moments"], features(obs)), -clip, clip)

    def see_both(params: Tree, batch: Transition) -> Transition:
        return batch._replace(obs=see(params, batch.obs), next_obs=see(params, batch.next_obs))

    def init_params(key: Array, timestep: TimeStep) -> Tree:
        inputs = features(timestep.obs)
        policy = algorithm.policy.init(key, timestep._replace(obs=inputs))
        return {"moments": moments.init(inputs.shape[1:]), "policy": policy}

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> Tree:
        seen = timestep._replace(obs=see(params, timestep.obs))
        return algorithm.policy.act(key, params["policy"], carry, seen)

    def init(key: Array, params: Tree, batch: Transition) -> Tree:
        return algorithm.learner.init(key, params["policy"], see_both(params, batch))

    def update(
        key: Array, state: Tree, params: Tree, batch: Transition
    ) -> tuple[Tree, Tree, Metrics]:
        params = {**params, "moments": moments.update(params["moments"], features(batch.obs))}
        state, policy, metrics = algorithm.learner.update(
            key, state, params["policy"], see_both(params, batch)
        )
        return state, {**params, "policy": policy}, metrics

    return OffPolicy(
        algorithm.name,
        replace(algorithm.policy, init=init_params, act=act),
        Learner(init, update),
        lambda params, obs: algorithm.best_action(params["policy"], see(params, obs)),
    )


def td_target(transitions: Transition, next_value: Array, *, discount: Scalar) -> Array:
    """r + γV′, with V′ = 0 after termination but not after truncation. It has no gradient."""
    reward, terminated = transitions.reward, transitions.terminated
    checks.same_shape(reward=reward, terminated=terminated, next_value=next_value)
    return jax.lax.stop_gradient(reward + discount * jnp.where(terminated, 0.0, next_value))


class Critics(NamedTuple):
    """Copies of a network from features and an action in [−1, 1] to a value [N, 1]."""

    network: Network
    copies: int

    def init(self, key: Array, inputs: Array, action_size: int) -> tuple[Tree, ...]:
        action = jnp.zeros((len(inputs), action_size))
        keys = jax.random.split(key, self.copies)
        return tuple(self.network.init(key, inputs, action) for key in keys)

    def values(self, critics: tuple[Tree, ...], inputs: Array, action: Array) -> list[Array]:
        outputs = [self.network.apply(params, inputs, action) for params in critics]
        checks.shape((len(inputs), 1), **{"the critic's output": outputs[0]})
        return [output[:, 0] for output in outputs]

    def lowest(self, critics: tuple[Tree, ...], inputs: Array, action: Array) -> Array:
        return jax.tree.reduce(jnp.minimum, self.values(critics, inputs, action))

    def loss(self, critics: tuple[Tree, ...], inputs: Array, action: Array, target: Array) -> Array:
        errors = [(value - target) ** 2 for value in self.values(critics, inputs, action)]
        return jnp.mean(jax.tree.reduce(jnp.add, errors)) / self.copies


def centre_and_reach(action_spec: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The middle of the action bounds and their half-width, each [1, A]."""
    if not isinstance(action_spec, Box) or len(action_spec.shape) != 1:
        raise checks.UsageError(
            f"action_spec is {action_spec}, but this learner needs a vector of continuous actions"
        )
    low, high = (
        np.broadcast_to(np.asarray(bound, np.float32), (1, *action_spec.shape))
        for bound in (action_spec.low, action_spec.high)
    )
    if not np.all(np.isfinite(low) & np.isfinite(high) & (low < high)):
        raise checks.UsageError(f"action_spec needs finite bounds, but has {low[0]} to {high[0]}")
    return (high + low) / 2, (high - low) / 2


def action_size(action_spec: Tree) -> int:
    """The length of a bounded, continuous action; any other kind is refused."""
    return centre_and_reach(action_spec)[0].shape[1]
