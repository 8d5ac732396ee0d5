"""A learned AND/OR graph as arrays: plans in it, and its export."""

import graphlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.task_graphs.declared import TaskGraph, all_of, any_of
from intrinsic_control.task_graphs.plans import NO_TASK, Plan
from intrinsic_control.types import Array, ArrayLike, Tree

SURE = 0.9
Alternatives = list[list[str]] | None
"""Any one list will do, and needs all its tasks. `[[]]` has no prerequisite that is established,
and None is not known to be possible."""


class Prerequisites(NamedTuple):
    """Each task can be done after all the members of any one of its alternatives."""

    members: Array
    """[K, A, K]: all that an alternative needs, directly or not."""
    support: Array
    """[K, A]: the probability that an alternative is more than a fluke; 0 for an unused one."""
    confidence: Array
    """[K, A, K]: the probability that a member is needed; 0.5 without a test, 0 off the edges."""
    joint: Array
    """[K, A]: the probability that one of the members with a confidence below 0.9 is needed."""

    @classmethod
    def of(cls, named: Mapping[str, Alternatives]) -> Self:
        """A graph that is certain, from the form of `named` and of a run's summary."""
        names, most = list(named), max([1, *(len(ways or ()) for ways in named.values())])
        members = np.zeros((len(names), most, len(names)), bool)
        support = np.zeros(members.shape[:2], np.float32)
        for task, name in enumerate(names):
            for number, way in enumerate(named[name] or ()):
                if isinstance(way, str):
                    raise checks.UsageError(f"each alternative of {name!r} must be a list of names")
                needed = [checks.choice(f"what {name!r} needs", x, names) for x in way]
                support[task, number], members[task, number, needed] = 1, True
        members |= members @ _needs(members, support > 0)
        return cls(*map(jnp.asarray, (members, support, members.astype(np.float32), support)))

    @property
    def believed(self) -> Array:
        """[K, A]"""
        return self.support > 0.5

    @property
    def known(self) -> Array:
        """[K]: whether there is evidence that a task can be done."""
        return self.believed.any(axis=1)

    @property
    def necessary(self) -> Array:
        """[K, K]: the row's task needs the column's, whichever alternative it takes."""
        return _shared(self.members, self.believed)

    @property
    def direct(self) -> Array:
        """[K, A, K]: the members that no other member needs."""
        implied = self.members.astype(jnp.float32) @ self.necessary.astype(jnp.float32)
        return self.members & (implied == 0)

    def available(self, done: ArrayLike) -> Array:
        """The known tasks that are not done, and for which all of an alternative is."""
        done = self._as_mask(done)
        met = jnp.all(done[None, None] | ~self.members, axis=2)
        return jnp.any(met & self.believed, axis=1) & ~done

    def plan(self, task: ArrayLike, done: ArrayLike | None = None) -> Plan:
        """What remains to be done for `task`, ending with it; empty if it is done. It takes short
        alternatives, and keeps untested edges. An unknown task is planned alone."""
        if isinstance(task, str):
            raise checks.UsageError(f"task must be a number; `to_graph` gives plans for {task!r}")
        checks.shape((), task=task)
        checks.in_range(0, len(self.support) - 1, task=task)
        return _short_plan(self, task, self._as_mask(done))

    def named(self, names: Sequence[str], *, confidence: float = SURE) -> dict[str, Alternatives]:
        """Each task's direct prerequisites, where they have that `confidence`, alone or jointly.
        Not for use under `jit`."""
        if not len(set(names)) == len(names) == len(self.support):
            raise checks.UsageError(f"names must be {len(self.support)} distinct names: {names}")
        checks.in_range(0, 1, confidence=confidence)
        members, support, sure, joint = jax.device_get(self)
        members = members & (
            (sure >= confidence) | (sure < SURE) & (joint >= confidence)[..., None]
        )
        real = (support > 0.5) & (support >= np.minimum(confidence, support.max(1, keepdims=True)))
        needs = _needs(members, real)
        needs &= ~needs.T

        def alternatives(sets: np.ndarray) -> Alternatives:
            whole = {frozenset(np.flatnonzero(x | needs[x].any(0)).tolist()) for x in sets}
            least = (sorted(x) for x in whole if not any(other < x for other in whole))
            direct = sorted([j for j in x if not needs[x, j].any()] for x in least)
            return [[names[j] for j in x] for x in direct] or None

        return {name: alternatives(members[task, real[task]]) for task, name in enumerate(names)}

    def to_graph(self, names: Sequence[str], *, confidence: float = SURE) -> TaskGraph:
        """`named` as a `TaskGraph`, in which an unknown task needs nothing. An alternative that
        would close a cycle is left out."""
        named = self.named(names, confidence=confidence)
        waiting = [(name, members) for name, found in named.items() for members in found or [[]]]
        kept: dict[str, list[list[str]]] = {}
        while ready := [x for x in waiting if kept.keys() >= set(x[1])]:
            waiting = [x for x in waiting if x not in ready]
            for name, members in ready:
                tried = {**kept, name: [*kept.get(name, ()), members]}
                kept = tried if name not in kept or _is_acyclic(tried) else kept
        needs = {name: any_of(*(all_of(*x) for x in found)) for name, found in kept.items()}
        return TaskGraph({name: needs.get(name) for name in names})

    def _as_mask(self, done: ArrayLike | None) -> Array:
        done = jnp.zeros(len(self.support), bool) if done is None else jnp.asarray(done, bool)
        checks.shape((len(self.support),), done=done)
        return done


def route(members: Array, lengths: Array, done: Array) -> tuple[Array, Array]:
    """Each task's depth [K], infinite if it is out of reach, and the members [K, K] of the
    alternative that gives it. That lies its own length [K, A] beyond its deepest member."""

    def through(depths: Array) -> Array:
        return lengths + jnp.max(jnp.where(members, depths[None, None], 0.0), axis=2)

    def relax(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        return jnp.where(done, 0.0, through(loop[0]).min(axis=1)), loop[0]

    unreached = jnp.full(len(done), jnp.inf, lengths.dtype)
    depths = jax.lax.while_loop(lambda x: (x[0] != x[1]).any(), relax, (unreached, -unreached))[0]
    chosen = members[jnp.arange(len(done)), through(depths).argmin(axis=1)]
    return depths, chosen & ~done[:, None] & jnp.isfinite(depths)[:, None]


def in_order(depths: Array, needs: Array, wanted: Array, task: ArrayLike) -> Plan:
    """The tasks `wanted` [K] and all that they need by a `route`, and then `task`."""

    def widen(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        return loop[0] | jnp.any(needs & loop[0][:, None], axis=0), loop[0]

    wanted = jax.lax.while_loop(lambda x: (x[0] != x[1]).any(), widen, (wanted, ~wanted))[0]
    tasks = jnp.arange(len(depths), dtype=jnp.int32)
    wanted &= (depths > 0) & jnp.isfinite(depths)
    order = jnp.lexsort((depths, jnp.where(tasks == task, 1, jnp.where(wanted, 0, 2))))
    return Plan(jnp.where(wanted | (tasks == task), tasks, NO_TASK)[order])


@jax.jit
def _short_plan(graph: Prerequisites, task: ArrayLike, done: Array) -> Plan:
    left = jnp.sum(graph.members & ~done[None, None], axis=2, dtype=jnp.float32)
    usable = graph.believed | ~graph.known[:, None]  # An unknown task has no members.
    depths, needs = route(graph.members, jnp.where(usable, 1 + left, jnp.inf), done)
    plan = in_order(depths, needs, jnp.arange(len(done)) == task, task)
    return Plan(jnp.where(done[task], NO_TASK, plan.tasks))


def _needs(members: np.ndarray, real: np.ndarray) -> np.ndarray:
    """[K, K]: what each task needs by all of its `real` alternatives, directly or not."""
    needs, before = np.zeros((len(real),) * 2, bool), None
    while not np.array_equal(needs, before):  # type: ignore[arg-type]
        whole = members | (members.astype(np.float32) @ needs.astype(np.float32) > 0)
        needs, before = _shared(whole, real), needs
    return needs


def _shared(members: Tree, real: Tree) -> Tree:
    return real.any(axis=1)[:, None] & (members | ~real[..., None]).all(axis=1)


def _is_acyclic(alternatives: dict[str, list[list[str]]]) -> bool:
    edges = {
        name: {x for members in found for x in members} for name, found in alternatives.items()
    }
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError:
        return False
    return True
