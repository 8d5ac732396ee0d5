"""How one worker learns every task's goals from every episode."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import checks, replay, rewards, subgoals, trees
from intrinsic_control.agents.replaying import Sampler
from intrinsic_control.options.chain import goal_observation
from intrinsic_control.task_graphs import TaskSpace
from intrinsic_control.types import Array, Scalar, Transition, Tree

_SIGHT = 8.0


class AimedStep(NamedTuple):
    """What replay stores: a transition between plain observations, and what it was aiming for."""

    transition: Transition
    task: Array
    goal: Array


def goal_features(space: TaskSpace, *, unit: Scalar) -> Callable[[Tree], Array]:
    """Describes a worker's batch of goal observations, with lengths in multiples of `unit`.

    The worker gets the way to its goal; the way to whichever other tasks' coordinates are within
    a few units, summed; the coordinates that belong to no task; and the task's number. As
    positions are relative to the task's own, a skill learned on one task carries over to another
    as soon as that comes under control.
    """
    checks.positive(unit=unit)
    others = np.flatnonzero(~space.masks.any(axis=0))

    def describe(obs: Tree) -> Array:
        own = obs["achieved_goal"]
        to_goal = (obs["desired_goal"] - own) / unit
        to_tasks = (space.achieved(obs["observation"]) - own[None]) / unit
        nearness = jnp.exp(-jnp.sum(to_tasks**2, axis=1, keepdims=True) / _SIGHT)
        parts = [
            to_goal / _SIGHT,
            to_goal * jax.lax.rsqrt(1 + jnp.sum(to_goal**2)),
            2 * jnp.sum(nearness * to_tasks, axis=0),
            obs["observation"][others],
            jax.nn.one_hot(obs["task"], len(space)),
        ]
        return jnp.concatenate(parts)

    return jax.vmap(describe)


def across_tasks(
    space: TaskSpace,
    *,
    reward: Callable[[Transition], Array],
    min_move: Scalar,
    share: Scalar = 0.8,
    horizon: int | None = None,
) -> Sampler:
    """Makes `sample(key, buffer, size)`, which relabels a `share` of stored `AimedStep`s.

    A relabelled transition gets a task whose coordinates moved in it and ended up at least
    `min_move` away, within `horizon` steps, with that later place as its goal. Any other task
    would be at its goal whatever the worker did, which teaches nothing.
    """
    checks.in_range(0, 1, share=share)
    checks.in_range(min_move=min_move)

    def sample(key: Array, buffer: replay.Buffer, size: int) -> Transition:
        slot_key, step_key, choice_key = jax.random.split(key, 3)
        slots = replay.sample(slot_key, buffer, size)
        stored: AimedStep = replay.read(buffer, slots.step, slots.env)
        later_step = subgoals.future_step(step_key, slots, horizon=horizon)
        later = replay.read(buffer, later_step, slots.env).transition.next_obs
        transition = stored.transition
        before, after, reached = map(
            jax.vmap(space.achieved), (transition.obs, transition.next_obs, later)
        )
        moved = (before != after).any(-1) & (rewards.goal_distance(before, reached) >= min_move)
        draws = jax.random.uniform(choice_key, (size, len(space) + 1))
        task = jnp.argmax(jnp.where(moved, draws[:, 1:], -1.0), axis=1)
        task, goal = trees.select(
            moved.any(axis=1) & (draws[:, 0] < share),
            (task, reached[jnp.arange(size), task]),
            (stored.task, stored.goal),
        )
        view = jax.vmap(lambda observation, *aim: goal_observation(space, observation, *aim))
        transition = transition._replace(
            obs=view(transition.obs, task, goal), next_obs=view(transition.next_obs, task, goal)
        )
        return subgoals.relabel(transition, goal, reward=reward)

    return sample
