"""Follows each episode of a planning agent, to tell selector, planner and generator about it."""

from typing import NamedTuple

import jax.numpy as jnp

from intrinsic_control.task_graphs.evidence import NEVER
from intrinsic_control.task_graphs.plans import Plan
from intrinsic_control.task_graphs.selectors import Attempt, History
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
    history: History | None = None
    """In decisions. With it, the turning points are the states in which tasks came about."""
    negatives: Array | None = None
    """[K, D]: a state from before each turning point."""


def init(space: TaskSpace, *, with_history: bool = False, with_negatives: bool = False) -> Tracker:
    blank, zero = jnp.zeros((len(space), space.observation_size)), jnp.int32(0)
    never = jnp.full((4, len(space)), NEVER, jnp.int32)
    history = History._make([*never, zero]) if with_history else None
    return Tracker(
        zero,
        zero,
        jnp.zeros(len(space), bool),
        blank,
        history,
        blank.copy() if with_negatives else None,
    )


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
    points = points if tracker.history is None else tracker.turning_points
    negatives, time = tracker.negatives, tracker.decisions
    if negatives is not None:
        turned = tracker.history.achieved_at >= 0 if tracker.history else tracker.surprised
        # At steps 0, 1, 2, 4 and so on: a state from the second half of the time before.
        due = ~turned & (time & (time - 1) == 0)
        negatives = jnp.where(due[:, None], observation[None], negatives)
    surprised = tracker.surprised | first_surprise
    return Tracker(time + 1, unsolved, surprised, points, tracker.history, negatives)


def note(
    tracker: Tracker, pursued: Array, next_observation: Array, achieved: Array, solved: Array
) -> Tracker:
    """Adds a step to the history: the task `pursued`, and those `achieved` and `solved` [K]."""
    assert tracker.history
    achieved_at, since, until, solved_at, time = tracker.history
    pursuing = jnp.arange(len(achieved)) == pursued
    news = achieved & (achieved_at == NEVER)
    history = History(
        jnp.where(news, time + 1, achieved_at),
        jnp.where(pursuing & (since == NEVER), time, since),
        jnp.where(pursuing, time + 1, until),
        jnp.where(solved & (solved_at == NEVER), time + 1, solved_at),
        time + 1,
    )
    points = jnp.where(news[:, None], next_observation[None], tracker.turning_points)
    return tracker._replace(turning_points=points, history=history)


def conclude(
    tracker: Tracker, plan: Plan, stage: Array, failed: Array, *, decision_limit: float
) -> tuple[Attempt, Array]:
    """The finished episode as an attempt, and which of its turning points [K] are positives.

    Without a history these are the paper's: a surprise, or a switch to a task that then succeeded.
    A task counts as solved if it ever was, since the noise of exploration may well undo it later.
    """
    success = tracker.unsolved < tracker.decisions
    duration = jnp.minimum((tracker.unsolved + success) / decision_limit, 1.0)
    if tracker.history:
        history = History(*(jnp.where(x < 0, x, x / decision_limit) for x in tracker.history))
        return Attempt(
            plan, success, duration, tracker.surprised, history
        ), history.achieved_at >= 0
    solved = plan.tasks_until(stage - 1 + (success & ~failed))
    positive = tracker.surprised | (solved & ~plan.tasks_until(0))
    return Attempt(plan, success, duration, tracker.surprised), positive
