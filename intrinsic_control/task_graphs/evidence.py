"""What episodes show about prerequisites: what had been done when a task succeeded or failed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, devices
from intrinsic_control.types import Array, ArrayLike

NEVER = -1
"""Stands for the step of something that did not happen."""


class Evidence(NamedTuple):
    """The latest trials of each task. The second axis holds its failures, then its successes."""

    done: Array
    """[K, 2, memory, K]: a ring of the tasks that had been done at each trial."""
    counts: Array
    """[K, 2]"""
    earlier: Array
    """[K, K]: the episodes in which the row's task came strictly before the column's."""

    @property
    def stored(self) -> Array:
        """[K, 2, memory]: which places of the rings hold a trial."""
        return jnp.arange(self.done.shape[2])[None, None] < self.counts[..., None]


def no_evidence(num_tasks: int, *, memory: int = 1024) -> Evidence:
    """It will keep each task's last `memory` successes, and as many failures."""
    checks.count(num_tasks=num_tasks, memory=memory)
    devices.require_memory(
        2 * memory * num_tasks**2, what=f"evidence on {num_tasks:,} tasks", mend="lower the memory"
    )
    return Evidence(
        jnp.zeros((num_tasks, 2, memory, num_tasks), bool),
        jnp.zeros((num_tasks, 2), jnp.int32),
        jnp.zeros((num_tasks, num_tasks), jnp.float32),
    )


def record_trial(
    evidence: Evidence, task: ArrayLike, done: ArrayLike, success: ArrayLike
) -> Evidence:
    """Adds one attempt at `task`, which was made when the tasks `done` [K] were."""
    count = len(evidence.counts)
    checks.shape((), task=task, success=success)
    done = jnp.asarray(done, bool)
    checks.shape((count,), done=done)
    checks.in_range(0, count - 1, task=task)
    sets = jnp.broadcast_to(done[None], (count, count))
    return _add(evidence, sets, jnp.asarray(success, bool), jnp.arange(count) == task)


def record_episode(
    evidence: Evidence,
    achieved_at: ArrayLike,
    pursued_from: ArrayLike | None = None,
    pursued_until: ArrayLike | None = None,
) -> Evidence:
    """Adds one episode of any agent. Each argument is [K] steps, negative for `NEVER`.

    A task that came about has succeeded after those before it. One that was pursued in vain has
    failed after all that was done by then. One that did not come about until the agent had done
    more has also failed after what was done at first.

    Args:
        achieved_at: when each task first came about. Of two in one step, the one that is usually
            earlier counts as done for the other.
        pursued_from: when the agent first went for it. By default, every task that did not come
            about counts as pursued, and nothing is assumed of the others. Where an episode was cut
            short, give `NEVER` for the tasks for which there was no time.
        pursued_until: when it last did, by default at the episode's end.
    """
    given = {"achieved_at": achieved_at, "pursued_from": pursued_from}
    given["pursued_until"] = pursued_until
    return _record(evidence, {name: jnp.asarray(x) for name, x in given.items() if x is not None})


@jax.jit
def _record(evidence: Evidence, given: dict[str, Array]) -> Evidence:
    count = len(evidence.counts)
    steps = _steps(count, given)
    at = steps["achieved_at"]
    achieved = at < jnp.inf
    before = at[None] < at[:, None]  # Row i: what came before task i.
    earlier = evidence.earlier + before.T
    tied = achieved[None] & (at[None] == at[:, None]) & (earlier < earlier.T)
    evidence = _add(evidence._replace(earlier=earlier), before | tied, True, achieved)

    def done_by(step: Array) -> Array:
        return achieved[None] & (at[None] <= step[:, None])

    end = steps.get("pursued_until", jnp.full(count, jnp.inf))
    last = jnp.where(achieved[:, None], before | tied, done_by(end))
    if "pursued_from" not in steps:
        return _add(evidence, last, False, ~achieved)
    start = steps["pursued_from"]
    pursued, first = start < at, done_by(start)
    evidence = _add(evidence, first, False, pursued & (first != last).any(axis=1))
    return _add(evidence, last, False, pursued & ~achieved)


def _steps(count: int, named: dict[str, Array]) -> dict[str, Array]:
    """As floats, and infinite for never. Integers count from the last, lest large ones round."""
    checks.shape((count,), **named)
    if flags := [name for name, x in named.items() if x.dtype == bool]:
        raise checks.UsageError(f"{flags[0]} must hold a step for each task, or -1; not booleans")
    at = named["achieved_at"]
    last = at.max().astype(int) if at.dtype.kind in "iu" else 0
    return {name: jnp.where(x >= 0, checks.floats(x - last), jnp.inf) for name, x in named.items()}


@jax.jit
def _add(evidence: Evidence, sets: Array, success: Array | bool, which: Array) -> Evidence:
    """Row i of `sets` becomes a trial of task i, where `which` says so."""
    tasks, side, memory = jnp.arange(len(which)), jnp.int32(success), evidence.done.shape[2]
    counts = evidence.counts[tasks, side]
    place = jnp.where(which, counts % memory, memory)
    sets &= tasks[None] != tasks[:, None]
    counts += which - memory * (counts > 2**30)  # Only the place in the ring matters by then.
    return evidence._replace(
        done=evidence.done.at[tasks, side, place].set(sets, mode="drop"),
        counts=evidence.counts.at[tasks, side].set(counts),
    )
