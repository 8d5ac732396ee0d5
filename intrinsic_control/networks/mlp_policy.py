"""An actor-critic without memory."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, exploration, masks, observations, trees
from intrinsic_control._core.actor_critic import ActorCritic, Choice
from intrinsic_control._core.distributions import Distribution
from intrinsic_control.networks.action_heads import (
    ActionHead,
    ActionSpec,
    one_or_more,
    require_goals,
)
from intrinsic_control.networks.mlp import mlp
from intrinsic_control.types import Array, TimeStep, Tree


def mlp_policy(
    action_spec: ActionSpec,
    hidden_sizes: Sequence[int] = (64, 64),
    *,
    activation: Callable[[Array], Array] = jnp.tanh,
    num_values: int = 1,
    num_goals: int | None = None,
) -> ActorCritic:
    """Separate networks for the policy and the value, over all leaves of the observation.

    `action_spec` and `num_values` are as for `lstm_policy`. With `num_goals`, it is a worker whose
    networks read all but `obs["goal"]`, and have a last layer for each goal.
    """
    head = ActionHead(action_spec)
    checks.count(num_values=num_values, num_goals=1 if num_goals is None else num_goals)
    actor = mlp(hidden_sizes, (num_goals or 1) * head.size, activation=activation)
    critic = mlp(hidden_sizes, (num_goals or 1) * num_values, activation=activation)

    def seen(obs: Tree) -> Tree:
        return {**obs, "goal": None} if num_goals else obs

    def inputs(params: Tree, obs: Tree) -> Array:
        return observations.read(params, seen(obs))

    def predict(params: Tree, obs: Tree) -> tuple[Distribution, Array]:
        x = inputs(params, obs)
        outputs = actor.apply(params["policy"], x), critic.apply(params["value"], x)
        if num_goals:
            # A goal beyond `num_goals` gives NaN, and so stops the run.
            rows = jnp.arange(len(x)), obs["goal"]
            outputs = jax.tree.map(
                lambda y: y.reshape(len(x), num_goals, -1).at[rows].get(mode="fill"), outputs
            )
        mask = masks.available(obs)
        return head.distribution(params, outputs[0], mask), one_or_more(outputs[1])

    def init(key: Array, timestep: TimeStep) -> Tree:
        spec = masks.inputs(observations.spec_of(timestep))
        if num_goals:
            require_goals(spec.get("goal") if isinstance(spec, dict) else None, num_goals)
        held = observations.attach({}, reader=observations.reader(seen(spec)))
        (actor_key, critic_key), x = jax.random.split(key), inputs(held, timestep.obs)
        return {
            "policy": actor.init(actor_key, x),
            "value": critic.init(critic_key, x),
            **head.init(),
            **held,
        }

    @jax.jit  # An eager call would otherwise compile its branches anew each time.
    def act(key: Array, params: Tree, started: Array, timestep: TimeStep) -> Tree:
        x, final_x = trees.flatten(timestep.obs), trees.flatten(timestep.final_obs)
        distribution, value = predict(params, timestep.obs)
        sample = exploration.draw(key, distribution, timestep)
        apart = trees.anywhere(~timestep.terminated & (final_x != x).any(axis=1))
        choice = Choice(
            sample=sample,
            log_prob=distribution.log_prob(sample),
            value=value,
            context=(),
            first=timestep.done | ~started,
            reward=timestep.reward.astype(jnp.float32),
            terminated=timestep.terminated,
            final_value=jax.lax.cond(
                apart, lambda: predict(params, timestep.final_obs)[1], lambda: value
            ),
        )
        return jnp.ones_like(started), head.action(params, sample)[0], choice

    def replay(params: Tree, obs: Tree, choices: Choice) -> tuple[Distribution, Array]:
        flat = predict(params, trees.merge(obs))
        return jax.tree.map(lambda x: x.reshape(*choices.reward.shape, *x.shape[1:]), flat)

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Array:
        return jnp.zeros_like(timestep.done)

    return ActorCritic(init, initial_carry, act, replay, action_spec=lambda *_: head.spec)
