"""Task planners: which task should come before which."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.task_graphs.declared import TaskGraph
from intrinsic_control.task_graphs.plans import NO_TASK, Plan, backchain
from intrinsic_control.task_graphs.prerequisites import Prerequisites
from intrinsic_control.task_graphs.selectors import Attempt, proportional
from intrinsic_control.types import Array, ArrayLike, Scalar, Tree


class Planner(NamedTuple):
    """Says what to do before a task, and learns from attempts."""

    init: Callable[[], Tree]
    """() -> state"""
    plan: Callable[[Array, Tree, ArrayLike], Plan]
    """(key, state, task) -> the best plan known"""
    explore: Callable[[Array, Tree, Array], Plan]
    """(key, state, task) -> a plan to practise"""
    matrix: Callable[[Tree], Array]
    """(state) -> B, [K, K + 1]; the last column stands for "start"."""
    update: Callable[[Tree, Attempt], Tree]
    """(state, attempt) -> state"""
    prerequisites: Callable[[Tree], Prerequisites] | None = None
    """(state) -> the graph that it has learned, if it learns one"""


class PlannerState(NamedTuple):
    """Both are [K, K + 1], and fade with each attempt at the row's task."""

    reward_sums: Array
    attempts: Array


def planner_reward(
    duration: ArrayLike, surprise: ArrayLike, *, beta: Scalar, impatience: Scalar = 1.0
) -> Array:
    """1 − T/T_max + β·max_t surprise_i(t), whose mean is Q_ij. `duration` is T/T_max.

    The time term is raised to the power `impatience`; the paper's is 1.
    """
    duration, surprise = checks.floats(duration), checks.floats(surprise)
    checks.same_shape(duration=duration, surprise=surprise)
    checks.in_range(0, 1, duration=duration)
    checks.in_range(beta=beta)
    checks.positive(impatience=impatience)
    return (1 - duration) ** impatience + beta * surprise


def planner_matrix(values: ArrayLike) -> Array:
    """B_ij = Q_ij / Σ_k Q_ik, for `values` [K, K + 1]; a row of zeros becomes uniform."""
    values = checks.floats(values)
    checks.shape((None, None), values=values)
    checks.shape((len(values), len(values) + 1), values=values)
    return jax.vmap(proportional)(values)


def learned_planner(
    num_tasks: int,
    *,
    beta: Scalar = 0.01,
    impatience: Scalar = 4.0,
    retention: Scalar = 0.98,
    doubt: Scalar = 0.08,
    stage_cost: Scalar = 0.0,
) -> Planner:
    """Learns, from the attempts at each task, which predecessor gets it solved soonest.

    `explore` gives each edge into the final task a random exploration bonus of about `doubt`. That
    shrinks with the edge's attempts, and is no larger than the predecessor's own best value,
    since a task that cannot be done prepares nothing. Each attempt keeps a share `retention` of
    its row's evidence, so an edge that failed early is tried again.

    With `impatience` 1, a needless detour costs less than the luck of a task that works half
    of the time, and telling the two plans apart takes hundreds of attempts.

    A plan loses a share `stage_cost` of its reward for each stage before the last. Without it, a
    stage whose subgoal already holds is free, and may stay in a plan for ever.
    """
    checks.count(num_tasks=num_tasks)
    checks.in_range(beta=beta, doubt=doubt)
    checks.in_range(0, 1, retention=retention, stage_cost=stage_cost)
    checks.positive(impatience=impatience)
    shape = num_tasks, num_tasks + 1

    @jax.jit
    def values(state: PlannerState) -> Array:
        # Two imagined failures keep one lucky attempt from outranking a proven edge.
        return state.reward_sums / (state.attempts + 2)

    @jax.jit
    def explore(key: Array, state: PlannerState, task: Array) -> Plan:
        noise_key, tie_key = jax.random.split(key)
        known = values(state)
        scale = jnp.append(jnp.minimum(known.max(axis=1), doubt), doubt)
        std = scale / jnp.sqrt(state.attempts[task] + 1)
        noise = std * jnp.abs(jax.random.normal(noise_key, (num_tasks + 1,)))
        return backchain(tie_key, known.at[task].add(noise), task)

    @jax.jit
    def update(state: PlannerState, attempt: Attempt) -> PlannerState:
        task, before = attempt.plan.final_task, attempt.plan.task_at(attempt.plan.length - 2)
        edge = task, jnp.where(before == NO_TASK, num_tasks, before)
        duration = jnp.where(attempt.success, attempt.duration, 1.0)
        reward = planner_reward(duration, attempt.surprised[task], beta=beta, impatience=impatience)
        reward *= (1 - stage_cost) ** (attempt.plan.length - 1)
        return PlannerState(
            state.reward_sums.at[task].multiply(retention).at[edge].add(reward),
            state.attempts.at[task].multiply(retention).at[edge].add(1.0),
        )

    return Planner(
        init=lambda: PlannerState(jnp.zeros(shape), jnp.zeros(shape)),
        plan=lambda key, state, task: backchain(key, values(state), task),
        explore=explore,
        matrix=lambda state: planner_matrix(values(state)),
        update=update,
    )


def fixed_planner(graph: TaskGraph) -> Planner:
    """Follows a declared graph, and learns nothing."""

    def plan(key: Array, state: Tree, task: Array) -> Plan:
        return graph.plan(task)

    return Planner(
        init=tuple,
        plan=plan,
        explore=plan,
        matrix=lambda state: last_steps(graph.plan, len(graph)),
        update=lambda state, attempt: state,
    )


def last_steps(plan: Callable[[Array], Plan], num_tasks: int) -> Array:
    """The matrix B that marks what each task's `plan` does just before it."""

    def row(task: Array) -> Array:
        steps = plan(task)
        return jax.nn.one_hot(steps.task_at(steps.length - 2) % (num_tasks + 1), num_tasks + 1)

    return jax.vmap(row)(jnp.arange(num_tasks))
