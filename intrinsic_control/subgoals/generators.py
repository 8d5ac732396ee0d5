"""Subgoal generators: where one task should end, so that the next can start."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, devices, trees
from intrinsic_control.subgoals import relations
from intrinsic_control.task_graphs import TaskSpace
from intrinsic_control.types import Array, ArrayLike, Scalar, Tree


class Request(NamedTuple):
    """Asks for one environment's subgoal."""

    observation: Array
    """[D]"""
    task: Array
    """The task under way, which gets the subgoal."""
    next_task: Array
    controlled: Array
    """[K]: the tasks whose coordinates now follow the agent: `task` and the earlier stages."""
    goals: Array | None = None
    """[K, G]: the episode's own."""


class Generator(NamedTuple):
    """Proposes subgoals, and learns from the states in which tasks came under control."""

    init: Callable[[], Tree]
    """() -> state"""
    propose: Callable[[Array, Tree, Request], Array]
    """(key, state, request) -> goal. Callers keep the key for as long as the stage lasts."""
    update: Callable[[Tree, Array, Array], Tree]
    """(state, observations [K, D], positive [K]) -> state. Row i, if positive, is a state from
    which task i came under control."""
    contrast: Callable[[Tree, Array], Tree] | None = None
    """(state, observations [K, D]) -> state, for a generator that also learns from negatives. Row i
    is a state from before task i came under control, if it did."""


class RelationalState(NamedTuple):
    """Every leaf is [K, ...], by the task that a subgoal prepares."""

    relations: relations.Relations
    positives: Array
    """[K, memory, D]: a ring of the newest."""
    seen: Array


def scripted(rule: Callable[[Request], ArrayLike]) -> Generator:
    """Subgoals from a rule of the user's, such as an oracle."""
    return _stateless(lambda key, request: rule(request))


def random(sample_goal: Callable[[Array, Array], ArrayLike]) -> Generator:
    """Subgoals from `sample_goal(key, task)`, whatever comes next."""
    return _stateless(lambda key, request: sample_goal(key, request.task))


def visiting(space: TaskSpace, *, goal_share: Scalar = 0.2) -> Generator:
    """Explores the places that the observation shows: where any other task's coordinates are now
    or, with probability `goal_share`, any task's goal. It takes no notice of what comes next.

    Only tasks with equally many coordinates share places.
    """
    checks.in_range(0, 1, goal_share=goal_share)
    alike = (space.sizes[:, None] == space.sizes[None]) & ~space.is_predicate[None]

    def propose(key: Array, request: Request) -> Array:
        if request.goals is None:
            raise checks.UsageError("visiting needs the goals of the request")
        fitting = jnp.asarray(alike)[request.task]
        both = jnp.array([fitting & ~jnp.asarray(request.controlled, bool), fitting])
        shares = jnp.array([[1 - goal_share], [goal_share]]) / both.sum(1, keepdims=True).clip(1)
        places = jnp.concatenate([space.achieved(request.observation), request.goals])
        return places[jax.random.categorical(key, jnp.log(both * shares).ravel())]

    return _stateless(jax.jit(propose))


def relational(
    space: TaskSpace,
    *,
    fallback: Generator,
    tasks_only: bool = False,
    min_positives: int = 5,
    memory: int = 48,
    significance: Scalar = 1e-3,
    period: int = 1,
) -> Generator:
    """Learns which relations between coordinates hold when a task comes under control, and
    proposes the goal that brings them about.

    Until a task has `min_positives` examples, `fallback`, which must keep no state, proposes. From
    2 · `period` examples on, only one in `period` causes a new fit, which saves time.

    `tasks_only` ignores the coordinates that belong to no task. It is needed where some of them
    are computed from the tasks' own, as relative positions are: such a relation always holds, and
    would pin the goal to where the task is now.
    """
    checks.count(3, min_positives=min_positives)
    checks.count(min_positives, memory=memory)
    checks.count(period=period)
    checks.in_range(0, 1, significance=significance)
    tasks, size = len(space), space.observation_size
    require_room(space, copies=8)
    # An object that merely happened to be carried must not pull the subgoal towards itself, so
    # relations with the next task's own coordinates outweigh the others.
    emphasis = np.where(space.masks[:, :, None] | space.masks[:, None], 10, 1).astype(np.float32)
    if tasks_only:
        emphasis *= np.logical_and.outer(*[space.masks.any(axis=0)] * 2)[None]

    def init() -> RelationalState:
        blank = relations.Relations(*jnp.zeros((3, tasks, size, size)))
        return RelationalState(blank, jnp.zeros((tasks, memory, size)), jnp.zeros(tasks, jnp.int32))

    def propose(key: Array, state: RelationalState, request: Request) -> Array:
        weighted = jax.tree.map(lambda weights: weights * emphasis, state.relations)
        return by_relations(key, space, weighted, state.seen >= min_positives, fallback, request)

    def update(state: RelationalState, observations: Array, positive: Array) -> RelationalState:
        checks.shape((tasks, size), observations=observations)
        checks.shape((tasks,), positive=positive)

        def learn(positive: Array, observation: Array, one: RelationalState) -> RelationalState:
            positives, seen = remembered(one.positives, one.seen, observation)

            def fit(_: Tree) -> relations.Relations:
                valid = jnp.arange(memory) < seen
                return relations.fit_relations(positives, valid, significance=significance)

            due = (seen <= max(2 * period, min_positives)) | (seen % period == 0)
            return RelationalState(
                trees.changed_if(positive & due, fit, one.relations), positives, seen
            )

        return jax.lax.map(
            lambda task: trees.changed_if(task[0], partial(learn, *task[:2]), task[2]),
            (jnp.asarray(positive, bool), jnp.asarray(observations, jnp.float32), state),
        )

    return Generator(init, jax.jit(propose), jax.jit(update))


def by_relations(
    key: Array,
    space: TaskSpace,
    fitted: relations.Relations,
    taught: Array,
    fallback: Generator,
    request: Request,
) -> Array:
    """The argmax of G for the next task if that is `taught` [K], and else the fallback's goal."""
    checks.shape((len(space),), controlled=request.controlled)
    free = jnp.any(jnp.asarray(request.controlled, bool)[:, None] & space.masks, axis=0)
    # Formed for all tasks before one is picked, so that a batch of requests shares the work.
    forms = jax.vmap(relations.quadratic_form)(fitted)
    curvature, slope = (form[request.next_task] for form in forms)
    best = relations.minimize(curvature, slope, request.observation, free)
    untaught = fallback.propose(key, fallback.init(), request)
    checks.shape((space.goal_size,), **{"the fallback's goal": untaught})
    return jnp.where(taught[request.next_task], space.achieved(best)[request.task], untaught)


def require_room(space: TaskSpace, *, copies: int) -> None:
    """For `copies` of an array that has a number for each task and pair of coordinates."""
    size = space.observation_size
    devices.require_memory(
        4 * copies * len(space) * size**2,
        what=f"relating {size:,} coordinates in pairs",
        mend="observe fewer, as with observe= of with_tasks",
    )


def remembered(ring: Array, seen: Array, row: Array) -> tuple[Array, Array]:
    """`ring` with one more row, and the count of all that it has been given."""
    falls = len(ring) * (seen >= 2**30)  # Only the place in the ring matters by then.
    return ring.at[seen % len(ring)].set(row), seen + 1 - falls


def _stateless(propose: Callable[[Array, Request], ArrayLike]) -> Generator:
    return Generator(
        init=tuple,
        propose=lambda key, state, request: checks.floats(propose(key, request)),
        update=lambda state, observations, positive: state,
    )
