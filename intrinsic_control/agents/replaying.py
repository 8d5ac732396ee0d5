"""Agents that learn from replay."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import replay
from intrinsic_control._core import checks, devices, observations, trees
from intrinsic_control.envs.batching import zeros
from intrinsic_control.learners import OffPolicy
from intrinsic_control.types import (
    Agent,
    Array,
    Bonus,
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
    bonus: Tree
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
        *after, metrics = update(step[0], *learned, devices.spread(step[1]))
        return tuple(after), metrics

    parts = jax.tree.map(lambda leaf: leaf.reshape(updates, -1, *leaf.shape[1:]), batch)
    learned, metrics = jax.lax.scan(once, learned, (jax.random.split(key, updates), parts))
    return learned, {f"{name}/{metric}": values.mean() for metric, values in metrics.items()}


def after_warmup(
    buffer: replay.Buffer,
    warmup: int,
    practise: Callable[[Tree], tuple[Tree, Metrics]],
    learned: Tree,
) -> tuple[Tree, Metrics]:
    """`practise(learned)` once `warmup` items have been stored; until then the metrics are 0."""
    practise = jax.jit(practise)  # Traced once, for its shapes and for the branch.
    idle = jax.tree.map(jnp.zeros_like, jax.eval_shape(practise, learned)[1])
    ready = buffer.steps >= -(-warmup // len(buffer.open_since))
    # Vmapped runs fill their buffers in step; a branch for each would copy them all.
    return jax.lax.cond(trees.anywhere(ready), practise, lambda learned: (learned, idle), learned)


def blank_transition(env: Env, timestep: TimeStep) -> Transition:
    """A transition with the shapes of `env`'s, to build buffers and networks from."""
    return Transition.blank(timestep.obs, zeros(env.action_spec, env.num_envs))


def off_policy(
    env: Env,
    algorithm: OffPolicy,
    *,
    sample: Sampler = uniformly,
    bonus: Bonus | None = None,
    unroll_length: int = 1,
    updates: int = 1,
    batch_size: int = 256,
    capacity: int = 1_000_000,
    warmup: int = 0,
) -> Agent:
    """A flat agent: `updates` steps of `algorithm` after every `unroll_length` actions in each
    environment, once `warmup` transitions have been collected.

    A `bonus` is added to the rewards as they are replayed, so it is never stale. It learns from
    one batch in each round.
    """
    checks.count(unroll_length=unroll_length, updates=updates, batch_size=batch_size)
    checks.count(0, warmup=warmup)
    if bonus and bonus.per_env:
        raise checks.UsageError("bonus needs its steps in order, but replay draws them at random")

    def init(key: Array, params: Tree, timestep: TimeStep) -> ReplayingState:
        learner_key, bonus_key = jax.random.split(key)
        example = blank_transition(env, timestep)
        return ReplayingState(
            algorithm.learner.init(learner_key, params, example),
            bonus.init_for(bonus_key, example, observations.spec_of(timestep)) if bonus else (),
            replay.init(example, capacity=capacity),
        )

    def practise(key: Array, buffer: replay.Buffer, learned: Tree) -> tuple[Tree, Metrics]:
        sample_key, update_key, bonus_key = jax.random.split(key, 3)
        (learner, params, model), bonus_metrics = learned, {}
        batch = sample(sample_key, buffer, updates * batch_size)
        if bonus:
            scores = bonus.score(model, batch)
            checks.same_shape(reward=batch.reward, **{"the bonus's score": scores})
            model, found = bonus.update(bonus_key, model, trees.index(batch, slice(batch_size)))
            bonus_metrics = {f"bonus/{name}": value for name, value in found.items()}
            batch = batch._replace(reward=batch.reward + scores)
        (learner, params), metrics = rehearse(
            update_key,
            algorithm.learner.update,
            (learner, params),
            batch,
            updates=updates,
            name=algorithm.name,
        )
        return (learner, params, model), metrics | bonus_metrics

    def learn(
        key: Array, state: ReplayingState, params: Tree, trajectory: Trajectory
    ) -> tuple[ReplayingState, Tree, Metrics]:
        buffer = replay.extend(state.buffer, trajectory.transitions, trajectory.transitions.done)
        (learner, params, model), metrics = after_warmup(
            buffer, warmup, partial(practise, key, buffer), (state.learner, params, state.bonus)
        )
        return ReplayingState(learner, model, buffer), params, metrics

    return Agent(
        algorithm.policy,
        init,
        learn,
        unroll_length,
        greedy=algorithm.greedy,
        restart=lambda state, *_: state._replace(buffer=replay.cut(state.buffer)),
    )
