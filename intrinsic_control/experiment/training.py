"""Acting and learning as two pure functions, which may be jitted and vmapped whole."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control.experiment import episodes, rollout
from intrinsic_control.types import Agent, Array, ArrayLike, Env, Metrics, Tree


class TrainState(NamedTuple):
    """Everything that a run needs in order to go on."""

    iteration: Array
    params: Tree
    agent_state: Tree
    actor: rollout.Actor
    episodes: episodes.Episodes
    metric_sums: Metrics
    """The agent's metrics, summed over iterations until the caller clears them."""


class Trainer(NamedTuple):
    init: Callable[[Array], TrainState]
    """(key) -> state"""
    advance: Callable[[Array, TrainState, ArrayLike], TrainState]
    """(key, state, iteration) -> state. It stops early when a metric is not finite."""
    steps_per_iteration: int


def trainer(env: Env, agent: Agent) -> Trainer:
    """An iteration is `agent.unroll_length` steps of every environment, then `agent.learn`.

    Its randomness comes from the key and the iteration's number alone, so the result does not
    depend on how a run is cut into calls of `advance`.
    """

    @jax.jit  # Traced once for both `init`, which needs the metrics' names, and `advance`.
    def iterate(key: Array, state: TrainState) -> tuple[TrainState, Metrics]:
        act_key, learn_key = jax.random.split(jax.random.fold_in(key, state.iteration))
        actor, trajectory = rollout.unroll(
            act_key, env, agent.policy, state.params, state.actor, length=agent.unroll_length
        )
        agent_state, params, metrics = agent.learn(
            learn_key, state.agent_state, state.params, trajectory
        )
        finished = episodes.update(state.episodes, trajectory)
        return TrainState(state.iteration + 1, params, agent_state, actor, finished, {}), metrics

    def init(key: Array) -> TrainState:
        reset_key, params_key, carry_key, agent_key = jax.random.split(key, 4)
        env_state, timestep = env.reset(reset_key)
        params = agent.policy.init(params_key, timestep)
        carry = agent.policy.initial_carry(carry_key, params, timestep)
        state = TrainState(
            iteration=jnp.int32(0),
            params=params,
            agent_state=agent.init(agent_key, params, timestep),
            actor=rollout.Actor(env_state, timestep, carry),
            episodes=episodes.init(env.num_envs),
            metric_sums={},
        )
        # A weakly typed leaf would turn strong in the first iteration, and compile all again.
        state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)
        names = jax.eval_shape(iterate, key, state)[1]
        return state._replace(metric_sums={name: jnp.float32(0) for name in names})

    def advance(key: Array, state: TrainState, until: ArrayLike) -> TrainState:
        def unfinished(state: TrainState) -> Array:
            sums = jnp.array(list(state.metric_sums.values()))
            return (state.iteration < until) & jnp.isfinite(sums).all()

        def once(state: TrainState) -> TrainState:
            sums = state.metric_sums
            state, metrics = iterate(key, state._replace(metric_sums={}))
            return state._replace(metric_sums=jax.tree.map(jnp.add, sums, metrics))

        return jax.lax.while_loop(unfinished, once, state)

    return Trainer(init, advance, agent.unroll_length * env.num_envs * env.steps_per_action)
