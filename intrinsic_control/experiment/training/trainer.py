"""Acting and learning as two pure functions, which may be jitted and vmapped whole."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import devices, specs
from intrinsic_control.experiment.training import episodes, rollout
from intrinsic_control.types import Agent, Array, ArrayLike, Env, Metrics, Specs, Tree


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
    """The pure functions of a whole run."""

    init: Callable[[Array], TrainState]
    """(key) -> state"""
    advance: Callable[[Array, TrainState, ArrayLike], TrainState]
    """(key, state, iteration) -> state. It stops early when a metric is not finite.

    Under `vmap` with one `iteration` for all, the runs must stand at the same iteration. They then
    move in step, until none is finite."""
    steps_per_iteration: int
    step: Callable[[Array, TrainState], TrainState]
    """(key, state) -> state, one iteration on."""
    restart: Callable[[Array, TrainState], TrainState]
    """(key, state) -> state, with every episode cut off and begun anew."""


def trainer(env: Env, agent: Agent) -> Trainer:
    """An iteration is `agent.unroll_length` steps of every environment, then `agent.learn`.

    Its randomness comes from the key and the iteration's number alone, so the result does not
    depend on how a run is cut into calls of `advance`.
    """

    steps = agent.unroll_length * env.num_envs * env.steps_per_action

    @jax.jit  # Traced once for both `init`, which needs the metrics' names, and `advance`.
    def iterate(key: Array, state: TrainState) -> tuple[TrainState, Metrics]:
        act_key, learn_key = jax.random.split(jax.random.fold_in(key, state.iteration))
        actor = devices.shard(state.actor)
        actor, trajectory = rollout.unroll(
            act_key, env, agent.policy, state.params, actor, length=agent.unroll_length
        )
        clock = jnp.full(trajectory.transitions.reward.shape, steps, jnp.float32) * state.iteration
        timed = trajectory._replace(info={**trajectory.info, "env_steps": clock})
        agent_state, params, metrics = agent.learn(
            learn_key, state.agent_state, state.params, timed
        )
        finished = episodes.update(state.episodes, trajectory)
        metrics = {**metrics, **episodes.info_sums(env, trajectory)}
        return TrainState(state.iteration + 1, params, agent_state, actor, finished, {}), metrics

    def init(key: Array) -> TrainState:
        reset_key, params_key, carry_key, agent_key = jax.random.split(key, 4)
        env_state, timestep = env.reset(reset_key)
        params = agent.policy.init(params_key, timestep)
        specs.require_playable(agent.policy.action_spec(params, timestep), env.action_spec)
        carry = agent.policy.initial_carry(carry_key, params, timestep)
        described = timestep.described(Specs.of(env.observation_spec, env.action_spec))
        state = TrainState(
            iteration=jnp.int32(0),
            params=params,
            agent_state=agent.init(agent_key, params, described),
            actor=rollout.Actor(env_state, timestep, carry),
            episodes=episodes.init(env.num_envs),
            metric_sums={},
        )
        # A weakly typed leaf would turn strong in the first iteration, and compile all again.
        state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)
        names = jax.eval_shape(iterate, key, state)[1]
        return state._replace(metric_sums={name: jnp.float32(0) for name in names})

    def step(key: Array, state: TrainState) -> TrainState:
        sums = state.metric_sums
        state, metrics = iterate(key, state._replace(metric_sums={}))
        return state._replace(
            metric_sums=jax.tree.map(lambda x, y: (x + y).astype(x.dtype), sums, metrics)
        )

    def advance(key: Array, state: TrainState, until: ArrayLike) -> TrainState:
        def unfinished(state: TrainState) -> Array:
            # On several devices, an empty array would crash the compiler of jax 0.11.
            sums = jnp.array([0.0, *state.metric_sums.values()])
            return _in_step((state.iteration < until) & jnp.isfinite(sums).all(), until)

        return jax.lax.while_loop(unfinished, partial(step, key), state)

    def restart(key: Array, state: TrainState) -> TrainState:
        env.reseed(key)
        (env_state, first), last = env.reset(key), state.actor.timestep
        # To the policy it is a truncation, so it keeps what outlasts an episode in its carry.
        cut = last._replace(obs=first.obs, truncated=last.truncated | ~last.terminated)
        return state._replace(
            agent_state=agent.restart(state.agent_state, state.params, state.actor.timestep),
            actor=rollout.Actor(env_state, cut, state.actor.carry),
            episodes=state.episodes._replace(running=jnp.zeros(env.num_envs, jnp.float32)),
        )

    return Trainer(init, advance, steps, step, restart)


@jax.custom_batching.custom_vmap
def _in_step(go_on: Array, until: Array) -> Array:
    return go_on


@_in_step.def_vmap
def _all_in_step(size: int, batched: list[bool], go_on: Array, until: Array) -> tuple[Array, bool]:
    # A loop that ends for each run apart would copy all replay buffers in each iteration.
    return (go_on, batched[0]) if batched[1] else (_in_step(go_on.any(), until), False)
