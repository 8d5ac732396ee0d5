"""What the learners that work from replay have in common."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, masks, observations, trees
from intrinsic_control._core.normalizer import Normalizer
from intrinsic_control.types import (
    Array,
    Box,
    Learner,
    Metrics,
    Network,
    Policy,
    Scalar,
    SMDPTransition,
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
    takes_discounts: bool = False
    """Whether the learner heeds the `discount` of an `SMDPTransition`, as `td_target` does."""

    @property
    def greedy(self) -> Policy:
        """The policy without exploration."""

        def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> Tree:
            return carry, self.best_action(params, timestep.obs), ()

        return replace(self.policy, act=act)


def memoryless(
    init: Callable[[Array, Tree], Tree],
    choose: Callable[[Array, Tree, Tree], Array],
    action_spec: Tree = None,
    best_action: Callable[[Tree, Tree], Array] | None = None,
) -> Policy:
    """A policy from `init(key, obs) -> params` and `choose(key, params, obs) -> action`. While a
    manager tests a subgoal, it takes `best_action`."""

    def start(key: Array, timestep: TimeStep) -> Tree:
        if isinstance(action_spec, Box) and masks.available(timestep.obs) is not None:
            raise checks.UsageError("a mask of what is available cannot restrict a Box of actions")
        return init(key, timestep.obs)

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> Tree:
        action = choose(key, params, timestep.obs)
        if best_action and "testing" in (timestep.info or {}):
            best = best_action(params, timestep.obs)
            action = trees.select(timestep.info["testing"], best, action)
        return carry, action, ()

    return Policy(
        init=start,
        initial_carry=lambda key, params, timestep: (),
        act=act,
        action_spec=lambda params, timestep: action_spec,
    )


def standardized(
    algorithm: OffPolicy,
    features: Callable[[Tree], Array] = trees.flatten,
    *,
    clip: Scalar = 5.0,
    resolution: Scalar = 0.0,
) -> OffPolicy:
    """`algorithm` on `features(obs)`, which are standardized by the running moments of its
    batches and clipped to ±`clip`. The parameters are a dict of "moments" and "policy".

    No deviation counts as less than `resolution`, in the features' units. Where those are known,
    it keeps a coordinate that only jitters from being blown up into noise.
    """
    checks.positive(clip=clip)
    checks.in_range(resolution=resolution)
    return on_features(algorithm, features, Normalizer(features, clip, resolution))


def on_features(
    algorithm: OffPolicy, features: Callable[[Tree], Array], normalizer: Normalizer | None = None
) -> OffPolicy:
    """`algorithm` on `features(obs)`, with the mask of `obs`."""

    def see(params: Tree, obs: Tree) -> Tree:
        if normalizer:
            return normalizer.apply(params, obs)
        return masks.carried(obs, observations.read(params, obs, features))

    def inner(params: Tree) -> Tree:
        return params["policy"] if normalizer else observations.detach(params)

    def outer(params: Tree, policy: Tree) -> Tree:
        if normalizer:
            return {**params, "policy": policy}
        return observations.attach(policy, **observations.readers(params))

    def view(params: Tree, timestep: TimeStep) -> TimeStep:
        obs = see(params, timestep.obs)
        return observations.shown(timestep, obs, obs, spec=())

    def see_both(params: Tree, batch: Transition) -> Transition:
        return batch._replace(obs=see(params, batch.obs), next_obs=see(params, batch.next_obs))

    def init_params(key: Array, timestep: TimeStep) -> Tree:
        reader = observations.reader_for(timestep, features)
        params = observations.attach({}, reader=reader)
        params = normalizer.init(timestep.obs, reader) if normalizer else params
        return outer(params, algorithm.policy.init(key, view(params, timestep)))

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> Tree:
        return algorithm.policy.act(key, inner(params), carry, view(params, timestep))

    def action_spec(params: Tree, timestep: TimeStep) -> Tree:
        return algorithm.policy.action_spec(inner(params), view(params, timestep))

    def init(key: Array, params: Tree, batch: Transition) -> Tree:
        return algorithm.learner.init(key, inner(params), see_both(params, batch))

    def update(
        key: Array, state: Tree, params: Tree, batch: Transition
    ) -> tuple[Tree, Tree, Metrics]:
        params = normalizer.observe(params, batch.obs) if normalizer else params
        state, policy, metrics = algorithm.learner.update(
            key, state, inner(params), see_both(params, batch)
        )
        return state, outer(params, policy), metrics

    return algorithm._replace(
        policy=replace(algorithm.policy, init=init_params, act=act, action_spec=action_spec),
        learner=Learner(init, update),
        best_action=lambda params, obs: algorithm.best_action(inner(params), see(params, obs)),
    )


def td_target(
    transitions: Transition | SMDPTransition, next_value: Array, *, discount: Scalar
) -> Array:
    """r + γV′, with V′ = 0 after termination but not after truncation. It has no gradient."""
    reward, terminated = transitions.reward, transitions.terminated
    checks.same_shape(reward=reward, terminated=terminated, next_value=next_value)
    if isinstance(transitions, SMDPTransition):
        discount = discount * transitions.discount
    return jax.lax.stop_gradient(reward + discount * jnp.where(terminated, 0.0, next_value))


class Critics(NamedTuple):
    """Copies of a network from features and an action in [−1, 1] to a value [N, 1]."""

    network: Network
    copies: int

    def init(self, key: Array, inputs: Array, action_size: int) -> tuple[Tree, ...]:
        action = jnp.zeros((len(inputs), action_size), jnp.float32)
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
    floats = isinstance(action_spec, Box) and jnp.issubdtype(action_spec.dtype, jnp.floating)
    if not floats or len(action_spec.shape) != 1:
        raise checks.UsageError(
            f"action_spec is {action_spec}, but this learner needs a vector of continuous actions; "
            "A2C and PPO learn the other kinds"
        )
    low, high = (
        np.broadcast_to(np.asarray(bound, np.float32), (1, *action_spec.shape))
        for bound in (action_spec.low, action_spec.high)
    )
    # Some tasks write "unbounded" as the largest float.
    if not np.all((np.abs(low) < 1e30) & (np.abs(high) < 1e30) & (low < high)):
        raise checks.UsageError(f"action_spec needs finite bounds, but has {low[0]} to {high[0]}")
    return (high + low) / 2, (high - low) / 2


def action_size(action_spec: Tree) -> int:
    """The length of a bounded, continuous action; any other kind is refused."""
    return centre_and_reach(action_spec)[0].shape[1]
