"""Plans, and how backchaining builds one from a matrix of preferences."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike

NO_TASK = -1
"""Stands where there is no task."""


class Plan(NamedTuple):
    """Tasks in the order of execution, each at most once."""

    tasks: Array
    """[K], padded with `NO_TASK`."""

    @property
    def length(self) -> Array:
        return jnp.sum(self.tasks != NO_TASK)

    @property
    def final_task(self) -> Array:
        return self.task_at(self.length - 1)

    def task_at(self, stage: ArrayLike) -> Array:
        """The task of that stage; `NO_TASK` before the first and after the last."""
        return jnp.max(jnp.where(jnp.arange(len(self.tasks)) == stage, self.tasks, NO_TASK))

    def tasks_until(self, stage: ArrayLike) -> Array:
        """[K]: which tasks the plan has entered by that stage."""
        order = jnp.arange(len(self.tasks))
        return jnp.any((self.tasks[None] == order[:, None]) & (order <= stage)[None], axis=1)

    def names(self, names: Sequence[str]) -> list[str]:
        """The plan in words; not for use under `jit`."""
        return [names[task] for task in self.tasks.tolist() if task != NO_TASK]


def sample_task(key: Array, weights: ArrayLike, available: ArrayLike | None = None) -> Array:
    """Draws an available task in proportion to `weights` [K].

    Where the available tasks all weigh 0 the draw is uniform; where none is available the
    result is `NO_TASK`.
    """
    weights = checks.floats(weights)
    available = jnp.ones(weights.shape, bool) if available is None else jnp.asarray(available, bool)
    checks.shape((None,), weights=weights)
    checks.same_shape(weights=weights, available=available)
    checks.in_range(weights=weights)
    weights = jnp.where(available, weights, 0.0)
    weights = jnp.where(jnp.any(weights > 0), weights, available)
    return jnp.where(available.any(), jax.random.categorical(key, jnp.log(weights)), NO_TASK)


def backchain(key: Array, preferences: ArrayLike, task: ArrayLike) -> Plan:
    """Builds the plan for `task` backwards, taking each task's best predecessor.

    `preferences` is [K, K + 1]: entry (i, j) rates doing j just before i, and the last column
    rates starting with i. Tasks already in the plan are passed over, so it always ends. Ties
    are broken at random, so the order of the tasks gives nothing away.

    >>> preferences = [[0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]]
    >>> backchain(jax.random.key(0), preferences, 2).names(["walk", "tool", "heavy"])
    ['walk', 'tool', 'heavy']
    """
    preferences = checks.floats(preferences)
    checks.shape((None, None), preferences=preferences)
    start = len(preferences)
    checks.shape((start, start + 1), preferences=preferences)
    checks.shape((), task=task)
    checks.in_range(0, start - 1, task=task)
    return _backchain(key, preferences, task)


@jax.jit  # An eager call would otherwise compile its loop anew each time.
def _backchain(key: Array, preferences: Array, task: ArrayLike) -> Plan:
    start = len(preferences)
    columns = jnp.arange(start + 1)

    def earlier(chain: tuple[Array, Array], noise: Array) -> tuple[tuple[Array, Array], Array]:
        task, used = chain
        used = used | (columns == task)
        row = jnp.where(used, -jnp.inf, preferences[task])
        best = jnp.argmax(jnp.where(~used & (row == row.max()), noise, -1.0)).astype(jnp.int32)
        previous = jnp.where((task == NO_TASK) | (best == start), NO_TASK, best)
        return (previous, used), task

    first = jnp.asarray(task, jnp.int32), jnp.zeros(start + 1, bool)
    backwards = Plan(jax.lax.scan(earlier, first, jax.random.uniform(key, preferences.shape))[1])
    return Plan(jax.vmap(backwards.task_at)(backwards.length - 1 - jnp.arange(start)))
