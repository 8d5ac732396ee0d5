"""Deterministic policy gradients: TD3 (Fujimoto et al., 2018) and DDPG (Lillicrap et al., 2016)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control._core import checks, trees
from intrinsic_control.learners.replay_learning import (
    Critics,
    OffPolicy,
    centre_and_reach,
    memoryless,
    on_features,
    td_target,
)
from intrinsic_control.types import Array, Learner, Metrics, Network, Scalar, Transition, Tree


class DeterministicState(NamedTuple):
    critics: tuple[Tree, ...]
    targets: tuple[Tree, tuple[Tree, ...]]
    """Polyak averages of the actor and the critics."""
    actor_optimizer: optax.OptState
    critic_optimizer: optax.OptState
    updates: Array


def td3(
    actor: Network,
    critic: Network,
    optimizer: optax.GradientTransformation,
    *,
    action_spec: Tree,
    features: Callable[[Tree], Array] = trees.flatten,
    discount: Scalar = 0.99,
    target_step: Scalar = 0.005,
    noise: Scalar = 0.1,
    random_share: Scalar = 0.0,
    action_penalty: Scalar = 0.0,
    value_range: tuple[Scalar, Scalar] = (-jnp.inf, jnp.inf),
    num_critics: int = 2,
    target_noise: Scalar = 0.2,
    actor_delay: int = 2,
) -> OffPolicy:
    """`actor` maps features [N, F] to [N, A], before a tanh; `critic` maps features and an action
    in [−1, 1] to [N, 1]. Noises are deviations on that scale, whatever the action's bounds.

    Args:
        target_step: τ of the target networks' Polyak averaging.
        noise: added to each action while exploring.
        random_share: of the actions are drawn uniformly instead.
        action_penalty: weighs the action's mean square in the actor's loss.
        value_range: the critics' targets are clipped to it.
        target_noise: added to the next action in those targets, and cut at 2.5 deviations.
        actor_delay: the critics' updates for each of the actor and of the target networks.
    """
    checks.in_range(0, 1, discount=discount, target_step=target_step, random_share=random_share)
    checks.in_range(noise=noise, target_noise=target_noise, action_penalty=action_penalty)
    checks.count(num_critics=num_critics, actor_delay=actor_delay)
    checks.network(actor=actor, critic=critic)
    centre, reach = centre_and_reach(action_spec)
    size, ensemble = centre.shape[1], Critics(critic, num_critics)

    def intend(params: Tree, inputs: Array) -> Array:
        outputs = actor.apply(params, inputs)
        checks.shape((len(inputs), size), **{"the actor's output": outputs})
        return jnp.tanh(outputs)

    def explore(key: Array, params: Tree, obs: Tree) -> Array:
        noise_key, random_key = jax.random.split(key)
        action = intend(params, obs)
        action = jnp.clip(
            action + noise * jax.random.normal(noise_key, action.shape, action.dtype), -1, 1
        )
        draws = jax.random.uniform(random_key, (len(action), size + 1), action.dtype)
        action = trees.select(draws[:, 0] < random_share, 2 * draws[:, 1:] - 1, action)
        return centre + reach * action

    def init(key: Array, params: Tree, batch: Transition) -> DeterministicState:
        critics = ensemble.init(key, batch.obs, size)
        targets = jax.tree.map(jnp.copy, (params, critics))
        optimizers = optimizer.init(params), optimizer.init(critics)
        return DeterministicState(critics, targets, *optimizers, jnp.int32(0))

    def update(
        key: Array, state: DeterministicState, params: Tree, batch: Transition
    ) -> tuple[DeterministicState, Tree, Metrics]:
        inputs, next_inputs = batch.obs, batch.next_obs
        checks.shape((len(inputs), size), action=batch.action)
        target_actor, target_critics = state.targets
        smoothing = target_noise * jnp.clip(
            jax.random.normal(key, batch.action.shape, jnp.float32), -2.5, 2.5
        )
        next_action = jnp.clip(intend(target_actor, next_inputs) + smoothing, -1, 1)
        next_value = ensemble.lowest(target_critics, next_inputs, next_action)
        target = jnp.clip(td_target(batch, next_value, discount=discount), *value_range)
        critic_loss, gradient = jax.value_and_grad(ensemble.loss)(
            state.critics, inputs, (batch.action - centre) / reach, target
        )
        steps, critic_optimizer = optimizer.update(gradient, state.critic_optimizer, state.critics)
        critics = optax.apply_updates(state.critics, steps)

        def actor_loss(params: Tree) -> Array:
            action = intend(params, inputs)
            value = ensemble.lowest(critics[:1], inputs, action)
            return action_penalty * jnp.mean(action**2) - value.mean()

        def improve(params: Tree, targets: Tree, optimizer_state: Tree) -> Tree:
            gradient = jax.grad(actor_loss)(params)
            steps, optimizer_state = optimizer.update(gradient, optimizer_state, params)
            params = optax.apply_updates(params, steps)
            targets = optax.incremental_update((params, critics), targets, target_step)
            return params, targets, optimizer_state

        due = actor_delay == 1 or (state.updates + 1) % actor_delay == 0
        params, targets, actor_optimizer = jax.lax.cond(
            due, improve, lambda *same: same, params, state.targets, state.actor_optimizer
        )
        state = DeterministicState(
            critics, targets, actor_optimizer, critic_optimizer, state.updates + 1
        )
        return state, params, {"critic_loss": critic_loss, "target_value": target.mean()}

    def best_action(params: Tree, obs: Tree) -> Array:
        return centre + reach * intend(params, obs)

    policy = memoryless(actor.init, explore, action_spec, best_action)
    return on_features(OffPolicy("td3", policy, Learner(init, update), best_action, True), features)


def ddpg(
    actor: Network, critic: Network, optimizer: optax.GradientTransformation, **settings: Any
) -> OffPolicy:
    """`td3` with one critic, no noise in its targets and no delay; it takes the other settings."""
    plain = td3(
        actor, critic, optimizer, num_critics=1, target_noise=0.0, actor_delay=1, **settings
    )
    return plain._replace(name="ddpg")
