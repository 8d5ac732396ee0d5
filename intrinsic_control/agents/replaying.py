"""Agents that learn from replay."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from intrinsic_control import checks, replay
from intrinsic_control.envs.batching import zeros
from intrinsic_control.learners.soft_actor_critic import OffPolicy
from intrinsic_control.types import (
    Agent,
    Array,
    Env,
    Metrics,
    TimeStep,
    Trajectory,
    Transition,
    Tree,
)

Sampler = Callable[[Array, replay.Buffer, int], Transition]
"""(key, buffer, size) -> transitions [size, ...]"""


class ReplayingState(NamedTuple):
    learner: Tree
    buffer: replay.Buffer


def uniformly(key: Array, buffer: replay.Buffer, size: int) -> Tree:
    """Stored items as they are."""
    slots = replay.sample(key, buffer, size)
    return replay.read(buffer, slots.step, slots.env)


def rehearse(
    key: Array,
    update: Callable[..., tuple[Tree, ...]],
    learned: tuple[Tree, ...],
    batch: Tree,
    *,
    updates: int,
    name: str,
) -> tuple[tuple[Tree, ...], Metrics]:
    """Calls `update(key, *learned, part) -> (*learned, metrics)` on each of `updates` parts of
    `batch`, which is cheaper to sample at once. The metrics are averaged, and named `name/...`."""

    def once(learned: tuple[Tree, ...], step: tuple[Array, Tree]) -> tuple[Tree, Metrics]:
        *after, metrics = update(step[0], *learned, step[1])
        return tuple(after), metrics

    parts = jax.tree.map(lambda leaf: leaf.reshape(updates, -1, *leaf.shape[1:]), batch)
    learned, metrics = jax.lax.scan(once, learned, (jax.random.split(key, updates), parts))
    return learned, {f"{name}/{metric}": values.mean() for metric, values in metrics.items()}


def blank_transition(env: Env, timestep: TimeStep) -> Transition:
    """A transition with the shapes of `env`'s, to build buffers and networks from."""
    action = zeros(env.action_spec, env.num_envs)
    return Transition(
        timestep.obs, action, timestep.reward, timestep.obs, timestep.done, timestep.done
    )


def off_policy(
    env: Env,
    algorithm: OffPolicy,
    *,
    sample: Sampler = uniformly,
    unroll_length: int = 1,
    updates: int = 1,
    batch_size: int = 256,
    capacity: int = 1_000_000,
) -> Agent:
    """A flat agent: `updates` steps of `algorithm` after every `unroll_length` actions in each
    environment."""
    checks.count(unroll_length=unroll_length, updates=updates, batch_size=batch_size)

    def init(key: Array, params: Tree, timestep: TimeStep) -> ReplayingState:
        example = blank_transition(env, timestep)
        learner = algorithm.learner.init(key, params, example)
        return ReplayingState(learner, replay.init(example, capacity=capacity))

    def learn(
        key: Array, state: ReplayingState, params: Tree, trajectory: Trajectory
    ) -> tuple[ReplayingState, Tree, Metrics]:
        sample_key, update_key = jax.random.split(key)
        buffer = replay.extend(state.buffer, trajectory.transitions, trajectory.transitions.done)
        (learner, params), metrics = rehearse(
            update_key,
            algorithm.learner.update,
            (state.learner, params),
            sample(sample_key, buffer, updates * batch_size),
            updates=updates,
            name=algorithm.name,
        )
        return ReplayingState(learner, buffer), params, metrics

    return Agent(algorithm.policy, init, learn, unroll_length)
