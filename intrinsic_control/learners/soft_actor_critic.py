"""Soft Actor-Critic (Haarnoja et al., 2018), with two critics and a learned temperature."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control import checks
from intrinsic_control.learners import squashed_gaussian
from intrinsic_control.types import (
    Array,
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
    """A policy, with a learner that improves it from any transitions [N, ...]."""

    name: str
    policy: Policy
    learner: Learner


class SACState(NamedTuple):
    critics: tuple[Tree, Tree]
    target_critics: tuple[Tree, Tree]
    log_temperature: Array
    optimizer: optax.OptState


def flatten(obs: Tree) -> Array:
    """All leaves of a batch of observations, side by side as floats: [N, features]."""
    leaves = [jnp.asarray(leaf, jnp.float32) for leaf in jax.tree.leaves(obs)]
    return jnp.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves], axis=1)


def td_target(transitions: Transition, next_value: Array, *, discount: Scalar) -> Array:
    """r + γV′, with V′ = 0 after termination but not after truncation. It has no gradient."""
    reward, terminated = transitions.reward, transitions.terminated
    checks.same_shape(reward=reward, terminated=terminated, next_value=next_value)
    return jax.lax.stop_gradient(reward + discount * jnp.where(terminated, 0.0, next_value))


def sac(
    actor: Network,
    critic: Network,
    optimizer: optax.GradientTransformation,
    *,
    action_spec: Tree,
    features: Callable[[Tree], Array] = flatten,
    discount: Scalar = 0.99,
    target_step: Scalar = 0.005,
    initial_temperature: Scalar = 1.0,
    entropy_per_dimension: Scalar = -1.0,
) -> OffPolicy:
    """`actor` maps features [N, F] to means and log deviations [N, 2A]; `critic` maps features
    and an action in [−1, 1] to [N, 1]. The policy always samples.

    The temperature moves so that the entropy of the action, rescaled to [−1, 1], approaches
    A·`entropy_per_dimension`. Actor, critics and temperature take one step together.
    """
    checks.in_range(0, 1, discount=discount, target_step=target_step)
    checks.positive(initial_temperature=initial_temperature)
    centre, reach = squashed_gaussian.centre_and_reach(action_spec)
    size = centre.shape[1]

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Array, Tree]:
        outputs = actor.apply(params, features(timestep.obs))
        action, _ = squashed_gaussian.squash(outputs, jax.random.normal(key, (len(outputs), size)))
        return carry, centre + reach * action, ()

    def values(critics: tuple[Tree, Tree], inputs: Array, action: Array) -> tuple[Array, Array]:
        first, second = (critic.apply(params, inputs, action) for params in critics)
        checks.shape((len(inputs), 1), **{"the critic's output": first})
        return first[:, 0], second[:, 0]

    def init(key: Array, params: Tree, batch: Transition) -> SACState:
        inputs = features(batch.obs)
        first, second = (
            critic.init(key, inputs, jnp.zeros((len(inputs), size)))
            for key in jax.random.split(key)
        )
        critics, log_temperature = (first, second), jnp.log(jnp.float32(initial_temperature))
        optimizer_state = optimizer.init((params, critics, log_temperature))
        return SACState(critics, jax.tree.map(jnp.copy, critics), log_temperature, optimizer_state)

    def update(
        key: Array, state: SACState, params: Tree, batch: Transition
    ) -> tuple[SACState, Tree, Metrics]:
        inputs, next_inputs = features(batch.obs), features(batch.next_obs)
        checks.shape((len(inputs), size), action=batch.action)
        noise, next_noise = jax.random.normal(key, (2, len(inputs), size))
        temperature = jnp.exp(state.log_temperature)
        next_action, next_log_density = squashed_gaussian.squash(
            actor.apply(params, next_inputs), next_noise
        )
        next_value = jnp.minimum(*values(state.target_critics, next_inputs, next_action))
        target = td_target(batch, next_value - temperature * next_log_density, discount=discount)

        def loss(learned: Tree) -> tuple[Array, Metrics]:
            params, critics, log_temperature = learned
            first, second = values(critics, inputs, (batch.action - centre) / reach)
            critic_loss = jnp.mean((first - target) ** 2 + (second - target) ** 2) / 2
            action, log_density = squashed_gaussian.squash(actor.apply(params, inputs), noise)
            value = jnp.minimum(*values(state.critics, inputs, action))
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

    policy = Policy(
        init=lambda key, timestep: actor.init(key, features(timestep.obs)),
        initial_carry=lambda key, params, timestep: (),
        act=act,
    )
    return OffPolicy("sac", policy, Learner(init, update))
