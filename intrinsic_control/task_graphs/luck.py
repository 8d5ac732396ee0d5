"""Whether going for a task gets it solved more often than it would be anyway."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.special import xlogy

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike, Scalar

_PERIODS = 8
_IMAGINED_CONTROLS = 3.0


class Luck(NamedTuple):
    """Both are [2, K, periods of an episode]: where a task was left alone, and where pursued."""

    solved: Array
    exposure: Array
    """The periods spent unsolved."""


def no_luck(num_tasks: int) -> Luck:
    """The record of an agent that has played no episode."""
    checks.count(num_tasks=num_tasks)
    return Luck(*jnp.zeros((2, 2, num_tasks, _PERIODS), jnp.float32))


def record_luck(
    luck: Luck, *, solved_at: ArrayLike, length: ArrayLike, pursued: ArrayLike, ignored: ArrayLike
) -> Luck:
    """Adds one episode. Times are shares of the time limit; `solved_at` [K] is negative for never.
    Only the tasks `pursued` [K] or `ignored` [K] count."""
    checks.shape(luck.solved.shape[1:2], solved_at=solved_at, pursued=pursued, ignored=ignored)
    solved_at, periods = checks.floats(solved_at), jnp.arange(_PERIODS)[None]
    end = _PERIODS * jnp.minimum(jnp.where(solved_at >= 0, solved_at, length), 1.0)[:, None]
    solved = (solved_at >= 0)[:, None] & (periods == jnp.maximum(jnp.ceil(end) - 1, 0))
    group = jnp.array([ignored, pursued], bool)[..., None]
    return Luck(
        luck.solved + group * solved[None],
        luck.exposure + group * jnp.clip(end - periods, 0, 1)[None].astype(jnp.float32),
    )


def beats_luck(luck: Luck, *, threshold: Scalar = 7.0) -> Array:
    """[K]: whether the log-likelihood ratio for an effect of pursuit is above `threshold`.

    As in a log-rank test, like periods are compared. An object that drifts has more chances in a
    long episode, and the episodes that are spent on it are the long ones.
    """
    share = luck.exposure[1] / (luck.exposure.sum(axis=0) + _IMAGINED_CONTROLS)
    expected = jnp.sum(luck.solved.sum(axis=0) * share, axis=1)
    alone, pursued = luck.solved.sum(axis=2)
    ratio = xlogy(pursued, pursued / jnp.maximum(expected, 1e-6))
    ratio += xlogy(alone, alone / jnp.maximum(alone + pursued - expected, 1e-6))
    return (pursued > expected) & (ratio > threshold)
