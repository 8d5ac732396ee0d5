"""Task graphs that users write down, with AND and OR prerequisites."""

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.task_graphs.plans import NO_TASK, Plan
from intrinsic_control.types import Array, ArrayLike


@dataclass(frozen=True)
class _Combination:
    parts: tuple["Prerequisite", ...]
    needs_all: bool


Prerequisite: TypeAlias = str | _Combination | None


def all_of(*parts: Prerequisite) -> Prerequisite:
    """Met when every part is."""
    return _Combination(parts, needs_all=True) if parts else None


def any_of(*parts: Prerequisite) -> Prerequisite:
    """Met when at least one part is."""
    if not parts:
        raise checks.UsageError("any_of() can never be met; give it at least one part")
    return _Combination(parts, needs_all=False)


class TaskGraph:
    """Maps each task to its prerequisite: None, a task's name, `all_of(...)` or `any_of(...)`.

    Tasks are numbered in the order of `names`, or else of `prerequisites`. Masks are [K].

    >>> graph = TaskGraph({
    ...     "key": None, "crowbar": None, "torch": None,
    ...     "door": any_of("key", "crowbar"),
    ...     "treasure": all_of("door", "torch"),
    ... })
    >>> graph.plan("treasure", done=graph.mask("crowbar")).names(graph.names)
    ['torch', 'door', 'treasure']
    """

    def __init__(
        self, prerequisites: Mapping[str, Prerequisite], *, names: Sequence[str] | None = None
    ) -> None:
        self.names = tuple(prerequisites if names is None else names)
        if not self.names:
            raise checks.UsageError("prerequisites is empty; name at least one task")
        if len(set(self.names)) < len(self.names):
            raise checks.UsageError(f"names repeats a task: {self.names}")
        self._needs: list[Prerequisite] = [None] * len(self.names)
        for name, prerequisite in prerequisites.items():
            self._needs[self.index(name)] = prerequisite
        edges = {task: list(self._mentions(task, need)) for task, need in enumerate(self._needs)}
        try:
            self._order = np.array(list(graphlib.TopologicalSorter(edges).static_order()))
        except graphlib.CycleError as error:
            cycle = " → ".join(self.names[task] for task in error.args[1])
            raise checks.UsageError(f"prerequisites has a cycle: {cycle}") from None
        # Eagerly, each would take several operations for every task.
        self._available, self._plan = jax.jit(self._find_available), jax.jit(self._find_plan)

    def __len__(self) -> int:
        return len(self.names)

    def index(self, name: str) -> int:
        """The number of the task called `name`."""
        return checks.choice("task", name, self.names)

    def mask(self, *names: str) -> np.ndarray:
        """True for the named tasks."""
        return np.isin(np.arange(len(self)), [self.index(name) for name in names])

    def available(self, done: ArrayLike) -> Array:
        """The tasks that are not done, and whose prerequisites are."""
        done = self._as_mask(done=done)
        return self._available(done)

    def step(self, done: ArrayLike, achieved: ArrayLike) -> tuple[Array, Array]:
        """Marks the available tasks among `achieved` as done. Returns the new mask, and a reward
        [K] of 1 for each of them; a task that is achieved too early or again pays nothing."""
        completed = self.available(done) & self._as_mask(achieved=achieved)
        return self._as_mask(done=done) | completed, completed.astype(jnp.float32)

    def plan(self, task: str | ArrayLike, done: ArrayLike | None = None) -> Plan:
        """What remains to be done for `task`, ending with it; empty if it is done.

        Of the parts of an `any_of`, it takes the first with the fewest tasks left.
        """
        task = self.index(task) if isinstance(task, str) else task
        checks.shape((), task=task)
        checks.in_range(0, len(self) - 1, task=task)
        done = self._as_mask(done=self.mask() if done is None else done)
        return self._plan(jnp.asarray(task), done)

    def _find_available(self, done: Array) -> Array:
        def met(need: Prerequisite) -> Array:
            if not isinstance(need, _Combination):
                return jnp.bool(True) if need is None else done[self.index(need)]
            parts = jnp.array([met(part) for part in need.parts])
            return parts.all() if need.needs_all else parts.any()

        return jnp.array([met(need) for need in self._needs]) & ~done

    def _find_plan(self, task: Array, done: Array) -> Plan:
        remaining: dict[int, Array] = {}

        def left_for(need: Prerequisite) -> Array:
            if not isinstance(need, _Combination):
                return jnp.zeros(len(self), bool) if need is None else remaining[self.index(need)]
            parts = jnp.stack([left_for(part) for part in need.parts])
            return parts.any(axis=0) if need.needs_all else parts[parts.sum(axis=1).argmin()]

        for each in self._order.tolist():
            remaining[each] = left_for(self._needs[each]).at[each].set(True) & ~done[each]
        needed = jnp.stack([remaining[each] for each in range(len(self))])[task][self._order]
        tasks = jnp.where(needed, self._order.astype(np.int32), NO_TASK)
        return Plan(tasks[jnp.argsort(~needed, stable=True)])

    def _mentions(self, task: int, need: Prerequisite) -> Iterator[int]:
        argument = f"a prerequisite of {self.names[task]!r}"
        if isinstance(need, _Combination):
            for part in need.parts:
                yield from self._mentions(task, part)
        elif isinstance(need, str):
            yield checks.choice(argument, need, self.names)
        elif need is not None:
            raise checks.UsageError(
                f"{argument} is {need!r}; write None, a name, all_of(...) or any_of(...)"
            )

    def _as_mask(self, **named: ArrayLike) -> Array:
        checks.shape((len(self),), **named)
        (mask,) = named.values()
        return jnp.asarray(mask, bool)
