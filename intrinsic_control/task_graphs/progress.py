"""Success rates over a window of attempts, and learning progress."""

from typing import NamedTuple

import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike


class Outcomes(NamedTuple):
    """The latest attempts at each task."""

    recent: Array
    """[K, window], newest first. Attempts not yet made count as failures."""


def no_outcomes(num_tasks: int, *, window: int = 10) -> Outcomes:
    """The record of an agent that has tried nothing."""
    checks.count(num_tasks=num_tasks, window=window)
    return Outcomes(jnp.zeros((num_tasks, window), bool))


def record_outcome(outcomes: Outcomes, task: ArrayLike, success: ArrayLike) -> Outcomes:
    """Adds one attempt at `task`."""
    checks.shape((), task=task, success=success)
    checks.in_range(0, len(outcomes.recent) - 1, task=task)
    shifted = jnp.roll(outcomes.recent, 1, axis=1).at[:, 0].set(jnp.asarray(success, bool))
    attempted = jnp.arange(len(shifted)) == task
    return Outcomes(jnp.where(attempted[:, None], shifted, outcomes.recent))


def success_rates(outcomes: Outcomes) -> Array:
    """sr_i: the share of each task's window that succeeded, [K]."""
    return outcomes.recent.mean(axis=1, dtype=jnp.float32)


def learning_progress(outcomes: Outcomes, next_outcomes: Outcomes) -> Array:
    """ρ_i: the change in each task's success rate, [K]."""
    return success_rates(next_outcomes) - success_rates(outcomes)
