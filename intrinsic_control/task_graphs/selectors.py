"""Task selectors, which make a curriculum: which task to practise next."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.task_graphs import progress
from intrinsic_control.task_graphs.plans import Plan
from intrinsic_control.types import Array, ArrayLike, Scalar, Tree


class History(NamedTuple):
    """When each task [K] was dealt with in an episode, as t / T_max, or `NEVER`."""

    achieved_at: Array
    """When it first came about: its predicate held, or its coordinates had moved."""
    pursued_from: Array
    pursued_until: Array
    solved_at: Array
    """When it was first at its goal, pursued or not."""
    length: Array
    """The episode's, one number."""


class Attempt(NamedTuple):
    """One finished episode, as selectors and planners learn from it."""

    plan: Plan
    success: Array
    """Whether the plan's final task was solved."""
    duration: Array
    """T / T_max"""
    surprised: Array
    """[K]: max_t surprise_i(t)"""
    history: History | None = None
    """Without it, the plan's earlier stages are taken to be all that was done."""


class Selector(NamedTuple):
    """Says which task to practise, and learns from attempts."""

    init: Callable[[], Tree]
    """() -> state"""
    probabilities: Callable[[Tree], Array]
    """(state) -> [K]"""
    update: Callable[[Tree, Attempt], Tree]
    """(state, attempt) -> state"""


class BanditState(NamedTuple):
    outcomes: progress.Outcomes
    values: Array
    optimism: Array


def selector_reward(rho: ArrayLike, surprise: ArrayLike, *, beta: Scalar) -> Array:
    """r_i = |ρ_i| + β·max_t surprise_i(t), where `surprise` is that maximum."""
    rho, surprise = checks.floats(rho), checks.floats(surprise)
    checks.same_shape(rho=rho, surprise=surprise)
    checks.in_range(beta=beta)
    return jnp.abs(rho) + beta * surprise


def bandit_update(values: ArrayLike, rewards: ArrayLike, *, step_size: Scalar) -> Array:
    """Q_i ← Q_i + α(r_i − Q_i)"""
    values, rewards = checks.floats(values), checks.floats(rewards)
    checks.same_shape(values=values, rewards=rewards)
    checks.in_range(0, 1, step_size=step_size)
    return values + step_size * (rewards - values)


def proportional(values: ArrayLike, *, epsilon: Scalar = 0.0) -> Array:
    """Q_i / Σ_k Q_k, mixed with a share `epsilon` of the uniform law; uniform if all Q are 0.

    >>> proportional([1, 3]).tolist()
    [0.25, 0.75]
    """
    values = checks.floats(values)
    checks.shape((None,), values=values)
    checks.in_range(values=values)
    checks.in_range(0, 1, epsilon=epsilon)
    weights = jnp.where(values.sum() == 0, 1.0, values)
    return (1 - epsilon) * weights / weights.sum() + epsilon / len(values)


def bandit_selector(
    num_tasks: int,
    *,
    beta: Scalar = 0.02,
    step_size: Scalar = 0.04,
    epsilon: Scalar = 0.1,
    optimism: Scalar = 0.04,
    window: int = 10,
) -> Selector:
    """Draws tasks in proportion to their recent learning progress and surprise.

    Progress is credited to the task that was attempted. Surprise is credited to the task whose
    coordinates showed it, whichever was attempted, as far as that task still fails.

    Each value is raised by `optimism`, which fades by `step_size` with each attempt at that task.
    Without it, the noise in an unreliable task's success rate starves tasks not yet understood.
    """
    checks.count(num_tasks=num_tasks, window=window)
    checks.in_range(beta=beta, optimism=optimism)
    checks.in_range(0, 1, step_size=step_size, epsilon=epsilon)

    def init() -> BanditState:
        outcomes = progress.no_outcomes(num_tasks, window=window)
        return BanditState(outcomes, jnp.zeros(num_tasks), jnp.full(num_tasks, optimism, float))

    def probabilities(state: BanditState) -> Array:
        return proportional(state.values + state.optimism, epsilon=epsilon)

    def update(state: BanditState, attempt: Attempt) -> BanditState:
        task = attempt.plan.final_task
        outcomes = progress.record_outcome(state.outcomes, task, attempt.success)
        rho = progress.learning_progress(state.outcomes, outcomes)
        surprise = attempt.surprised * (1 - progress.success_rates(outcomes))
        rewards = selector_reward(rho, surprise, beta=beta)
        values = bandit_update(state.values, rewards, step_size=step_size)
        return BanditState(outcomes, values, state.optimism.at[task].multiply(1 - step_size))

    return Selector(init, jax.jit(probabilities), jax.jit(update))


def uniform_selector(num_tasks: int) -> Selector:
    """Draws every task equally often."""
    checks.count(num_tasks=num_tasks)
    return Selector(tuple, lambda state: jnp.full(num_tasks, 1 / num_tasks), lambda state, _: state)
