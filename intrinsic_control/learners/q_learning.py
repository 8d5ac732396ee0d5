"""Deep Q-learning (Mnih et al., 2015), with the double estimate of van Hasselt et al. (2016)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control._core import action_values, checks, masks, observations, trees
from intrinsic_control.learners.replay_learning import OffPolicy, memoryless, on_features, td_target
from intrinsic_control.types import (
    Array,
    Discrete,
    Learner,
    Metrics,
    Network,
    Scalar,
    TimeStep,
    Transition,
    Tree,
)


class QState(NamedTuple):
    target: Tree
    optimizer: optax.OptState


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Start:
    number: int


def dqn(
    network: Network,
    optimizer: optax.GradientTransformation,
    *,
    features: Callable[[Tree], Array] = trees.flatten,
    discount: Scalar = 0.99,
    target_step: Scalar = 0.01,
    epsilon: Scalar = 0.1,
    anneal: int = 1000,
) -> OffPolicy:
    """`network` maps features [N, F] to a value for each action, [N, A].

    The share of random actions falls from 1 to `epsilon` over the first `anneal` updates. The
    parameters are a dict of "network" and "updates". Actions count from the `start` of the task's.
    """
    checks.in_range(0, 1, discount=discount, target_step=target_step, epsilon=epsilon)
    checks.count(anneal=anneal)
    chooser = action_values.value_policy(network, features=lambda inputs: inputs)

    def init_params(key: Array, timestep: TimeStep) -> Tree:
        params = {"network": chooser.init(key, timestep), "updates": jnp.int32(0)}
        first = observations.specs(timestep).first_action
        return {**params, "first_action": _Start(first)} if first else params

    def start(params: Tree) -> int:
        return params.get("first_action", _Start(0)).number

    def explore(key: Array, params: Tree, obs: Tree) -> Array:
        share = epsilon + (1 - epsilon) * (1 - params["updates"] / anneal)
        values = chooser.values(params["network"], obs)
        return start(params) + action_values.epsilon_greedy(key, values, epsilon=share)

    def best_action(params: Tree, obs: Tree) -> Array:
        return start(params) + chooser.values(params["network"], obs).argmax(1).astype(jnp.int32)

    def action_spec(params: Tree, timestep: TimeStep) -> Discrete:
        return replace(chooser.action_spec(params["network"], timestep), start=start(params))

    def init(key: Array, params: Tree, batch: Transition) -> QState:
        return QState(jax.tree.map(jnp.copy, params["network"]), optimizer.init(params["network"]))

    def update(
        key: Array, state: QState, params: Tree, batch: Transition
    ) -> tuple[QState, Tree, Metrics]:
        def value_of(weights: Tree, obs: Tree, action: Array) -> Array:
            found = network.apply(weights, masks.inputs(obs))
            checks.shape((len(found),), action=action)
            return jnp.take_along_axis(found, action[:, None] - start(params), axis=1)[:, 0]

        next_value = value_of(state.target, batch.next_obs, best_action(params, batch.next_obs))
        target = td_target(batch, next_value, discount=discount)
        loss, gradient = jax.value_and_grad(
            lambda weights: jnp.mean((value_of(weights, batch.obs, batch.action) - target) ** 2)
        )(params["network"])
        steps, optimizer_state = optimizer.update(gradient, state.optimizer, params["network"])
        weights = optax.apply_updates(params["network"], steps)
        state = QState(
            optax.incremental_update(weights, state.target, target_step), optimizer_state
        )
        params = params | {
            "network": weights,
            "updates": jnp.minimum(params["updates"] + 1, anneal),
        }
        return state, params, {"loss": loss, "target_value": target.mean()}

    policy = memoryless(network.init, explore, None, best_action)
    policy = replace(policy, init=init_params, action_spec=action_spec)
    return on_features(OffPolicy("dqn", policy, Learner(init, update), best_action, True), features)
