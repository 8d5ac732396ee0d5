"""Follows each episode of a planning agent, to tell selector, planner and generator about it."""

from typing import NamedTuple

import jax.numpy as jnp

from intrinsic_control.task_graphs.plans import Plan
from intrinsic_control.task_graphs.selectors import Attempt
from intrinsic_control.task_graphs.spaces import TaskSpace
from intrinsic_control.types import Array


class Tracker(NamedTuple):
    """One environment's episode so far."""

    decisions: Array
    unsolved: Array
    """The decisions before the one that first solved the final task."""
    surprised: Array
    """[K]"""
    turning_points: Array
    """[K, D]: the state that each task's first surprise led to, or else its stage began in."""


def init(space: TaskSpace) -> Tracker:
    blank = jnp.zeros((len(space), space.observation_size))
    return Tracker(jnp.int32(0), jnp.int32(0), jnp.zeros(len(space), bool), blank)


def observe(
    tracker: Tracker,
    begun: Array,
    observation: Array,
    next_observation: Array,
    surprise: Array,
    success: Array,
) -> Tracker:
    """Accounts for one step; `surprise` is [K], and `begun` the task whose stage it begins."""
    entered = (jnp.arange(len(surprise)) == begun) & ~tracker.surprised
    points = jnp.where(entered[:, None], observation[None], tracker.turning_points)
    first_surprise = (surprise > 0) & ~tracker.surprised
    points = jnp.where(first_surprise[:, None], next_observation[None], points)
    unsolved = tracker.unsolved + jnp.where(success, 0, tracker.unsolved == tracker.decisions)
    return Tracker(tracker.decisions + 1, unsolved, tracker.surprised | first_surprise, points)


def conclude(
    tracker: Tracker, plan: Plan, stage: Array, failed: Array, *, decision_limit: float
) -> tuple[Attempt, Array]:
    """The finished episode as an attempt, and which of its turning points [K] are positives.

    These are the paper's: a surprise, or a switch to a task that then succeeded. A task counts
    as solved if it ever was, since the noise of exploration may well undo it later.
    """
    success = tracker.unsolved < tracker.decisions
    duration = jnp.minimum((tracker.unsolved + success) / decision_limit, 1.0)
    solved = plan.tasks_until(stage - 1 + (success & ~failed))
    positive = tracker.surprised | (solved & ~plan.tasks_until(0))
    return Attempt(plan, success, duration, tracker.surprised), positive
