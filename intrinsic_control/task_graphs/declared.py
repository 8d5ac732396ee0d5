"""Task graphs that users write down, with AND and OR prerequisites."""

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.task_graphs.plans import NO_TASK, Plan
from intrinsic_control.types import Array, ArrayLike, Tree


@dataclass(frozen=True)
class _Combination:
    parts: tuple[Prerequisite, ...]
    needs_all: bool


type Prerequisite = str | _Combination | None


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
        self._number_nodes()
        self._compile()

    def _compile(self) -> None:
        # Eagerly, each would take several operations, or compile its loop anew.
        self._available, self._plan = jax.jit(self._find_available), jax.jit(self._find_plan)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_available": None, "_plan": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile()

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

    def _number_nodes(self) -> None:
        """Lists the edges (parent, child, is the first) from the leaves up. The nodes are the tasks
        and then the combinations, so that a compiled program does not grow with the graph."""
        edges: list[tuple[int, int, bool]] = []
        quorums, heights, needs_all = [0] * len(self), [0] * len(self), [True] * len(self)

        def node(need: Prerequisite) -> int:
            if isinstance(need, str):
                return self.index(need)
            need = need or _Combination((), needs_all=True)
            parts = [node(part) for part in need.parts]
            edges.extend((len(quorums), part, place == 0) for place, part in enumerate(parts))
            quorums.append(len(parts) if need.needs_all else 1)
            needs_all.append(need.needs_all)
            heights.append(1 + max((heights[part] for part in parts), default=0))
            return len(quorums) - 1

        self._roots = np.zeros(len(self), np.int32)
        for task in self._order.tolist():
            self._roots[task] = root = node(self._needs[task])
            edges.append((task, root, True))
        self._edges, self._quorums = np.array(edges, np.int32), np.array(quorums, np.int32)
        self._needs_all, self._height = np.array(needs_all), max(heights)

    def _find_available(self, done: Array) -> Array:
        (parents, children, _), nodes = self._edges.T, len(self._quorums)
        met = jnp.pad(done, (0, nodes - len(self)))
        for _ in range(self._height):
            parts = jax.ops.segment_sum(met[children].astype(jnp.int32), parents, nodes)
            met = (parts >= self._quorums).at[: len(self)].set(done)
        return met[self._roots] & ~done

    def _find_plan(self, task: Array, done: Array) -> Plan:
        nodes = len(self._quorums)
        done = jnp.pad(done, (0, nodes - len(self)))

        def join(left: Array, edge: Tree) -> tuple[Array, None]:
            (parent, child, first), needs_all = edge
            own, part = left[parent], left[child] & ~done[child]
            shorter = jnp.where((first == 1) | (part.sum() < own.sum()), part, own)
            return left.at[parent].set(jnp.where(needs_all, own | part, shorter)), None

        edges = self._edges, self._needs_all[self._edges[:, 0]]
        left = jax.lax.scan(join, jnp.eye(nodes, len(self), dtype=bool), edges)[0]
        needed = (left[task] & ~done[task])[self._order]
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
