"""Soft Actor-Critic (Haarnoja et al., 2018), with two critics and a learned temperature."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control._core import checks, trees
from intrinsic_control.learners import squashed_gaussian
from intrinsic_control.learners.replay_learning import (
    Critics,
    OffPolicy,
    centre_and_reach,
    memoryless,
    on_features,
    td_target,
)
from intrinsic_control.types import (
    Array,
    Learner,
    Metrics,
    Network,
    Scalar,
    Transition,
    Tree,
)


class SACState(NamedTuple):
    critics: tuple[Tree, ...]
    target_critics: tuple[Tree, ...]
    log_temperature: Array
    optimizer: optax.OptState


def sac(
    actor: Network,
    critic: Network,
    optimizer: optax.GradientTransformation,
    *,
    action_spec: Tree,
    features: Callable[[Tree], Array] = trees.flatten,
    discount: Scalar = 0.99,
    target_step: Scalar = 0.005,
    initial_temperature: Scalar = 1.0,
    entropy_per_dimension: Scalar = -1.0,
) -> OffPolicy:
    """`actor` maps features [N, F] to the means and `log_std` [N, 2A]; `critic` maps features
    and an action in [−1, 1] to [N, 1].

    The temperature moves so that the entropy of the action, rescaled to [−1, 1], approaches
    A·`entropy_per_dimension`. Actor, critics and temperature take one step together.
    `target_step` is τ of the target critics' Polyak averaging.
    """
    checks.in_range(0, 1, discount=discount, target_step=target_step)
    checks.positive(initial_temperature=initial_temperature)
    checks.network(actor=actor, critic=critic)
    centre, reach = centre_and_reach(action_spec)
    size, ensemble = centre.shape[1], Critics(critic, 2)

    def explore(key: Array, params: Tree, obs: Tree) -> Array:
        outputs = actor.apply(params, obs)
        noise = jax.random.normal(key, (len(outputs), size), jnp.float32)
        return centre + reach * squashed_gaussian.squash(outputs, noise)[0]

    def best_action(params: Tree, obs: Tree) -> Array:
        return centre + reach * jnp.tanh(actor.apply(params, obs)[:, :size])

    def init(key: Array, params: Tree, batch: Transition) -> SACState:
        critics = ensemble.init(key, batch.obs, size)
        log_temperature = jnp.log(jnp.float32(initial_temperature))
        optimizer_state = optimizer.init((params, critics, log_temperature))
        return SACState(critics, jax.tree.map(jnp.copy, critics), log_temperature, optimizer_state)

    def update(
        key: Array, state: SACState, params: Tree, batch: Transition
    ) -> tuple[SACState, Tree, Metrics]:
        inputs, next_inputs = batch.obs, batch.next_obs
        checks.shape((len(inputs), size), action=batch.action)
        noise, next_noise = jax.random.normal(key, (2, len(inputs), size), jnp.float32)
        temperature = jnp.exp(state.log_temperature)
        next_action, next_log_density = squashed_gaussian.squash(
            actor.apply(params, next_inputs), next_noise
        )
        next_value = ensemble.lowest(state.target_critics, next_inputs, next_action)
        target = td_target(batch, next_value - temperature * next_log_density, discount=discount)

        def loss(learned: Tree) -> tuple[Array, Metrics]:
            params, critics, log_temperature = learned
            critic_loss = ensemble.loss(critics, inputs, (batch.action - centre) / reach, target)
            action, log_density = squashed_gaussian.squash(actor.apply(params, inputs), noise)
            value = ensemble.lowest(state.critics, inputs, action)
            actor_loss = jnp.mean(temperature * log_density - value)
            entropy = -jax.lax.stop_gradient(log_density.mean())
            temperature_loss = log_temperature * (entropy - entropy_per_dimension * size)
            return critic_loss + actor_loss + temperature_loss, {
                "critic_loss": critic_loss,
                "actor_loss": actor_loss,
                "entropy": entropy,
                "temperature": temperature,
            }

        learned = params, state.critics, state.log_temperature
        gradient, metrics = jax.grad(loss, has_aux=True)(learned)
        steps, optimizer_state = optimizer.update(gradient, state.optimizer, learned)
        params, critics, log_temperature = optax.apply_updates(learned, steps)
        targets = optax.incremental_update(critics, state.target_critics, target_step)
        return SACState(critics, targets, log_temperature, optimizer_state), params, metrics

    policy = memoryless(actor.init, explore, action_spec, best_action)
    return on_features(OffPolicy("sac", policy, Learner(init, update), best_action, True), features)
