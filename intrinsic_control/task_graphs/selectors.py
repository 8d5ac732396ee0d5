"""Task selectors, which make a curriculum: which task to practise next."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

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


class ProgressState(NamedTuple):
    sums: Array
    """[2, 3, K]: for a short and a long memory, the successes, their weights, and those squared."""
    optimism: Array
    counts: Array
    """[2, K]: the episodes in which a task came about or surprised, and those that solved it."""
    episodes: Array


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


def progress_selector(
    num_tasks: int,
    *,
    window: int = 10,
    significance: Scalar = 2.0,
    optimism: Scalar = 0.1,
    novelty: Scalar = 1.0,
    upkeep: Scalar = 0.05,
    epsilon: Scalar = 0.05,
) -> Selector:
    """Draws tasks in proportion to the learning progress that luck does not explain.

    Progress is the gap between a task's success rates over about `window` attempts and four times
    as many, less `significance` standard errors. A task that works half of the time has none.

    A task starts with some `optimism`, which each attempt wears down. Its n-th success adds
    `novelty` / n. So does the n-th episode in which it comes about or surprises, but after the
    first only as far as that is rare. A first success renews the optimism of all that have had
    none, as it may open the way to them.

    A task that comes about in most episodes is the agent's own body, is mastered, or drifts. Its
    successes count only by their recent rate, and any task's success wears its optimism down.

    A share `upkeep` of its success rate keeps a task in practice. `epsilon` of draws are uniform.
    """
    checks.count(num_tasks=num_tasks)
    checks.count(2, window=window)
    checks.in_range(significance=significance, optimism=optimism, novelty=novelty, upkeep=upkeep)
    checks.in_range(0, 1, epsilon=epsilon)
    short, long = 1 - 2 / (window + 1), 1 - 2 / (4 * window + 1)
    fading = np.array([[x, x, x**2] for x in (short, long)], np.float32)

    def init() -> ProgressState:
        sums, counts = (jnp.zeros((*x, num_tasks), jnp.float32) for x in [(2, 3), (2,)])
        return ProgressState(
            sums, jnp.full(num_tasks, optimism, jnp.float32), counts, jnp.float32(0)
        )

    def probabilities(state: ProgressState) -> Array:
        successes, weights, squares = jnp.moveaxis(state.sums, 1, 0)
        (recent, usual), shares = successes / weights.clip(1), squares / weights.clip(1) ** 2
        rate = (successes[1] + 1) / (weights[1] + 2)
        # The short memory lies within the long one, so their variances subtract.
        error = jnp.sqrt(rate * (1 - rate) * jnp.abs(shares[0] - shares[1]))
        progress = jnp.maximum(jnp.abs(recent - usual) - significance * error, 0.0)
        return proportional(progress + state.optimism + upkeep * usual, epsilon=epsilon)

    def update(state: ProgressState, attempt: Attempt) -> ProgressState:
        task, success = attempt.plan.final_task, jnp.asarray(attempt.success, bool)
        attempted, unsolved = jnp.arange(num_tasks) == task, state.counts[1] == 0
        sums = state.sums[..., task] * fading + jnp.array([[success, 1, 1]], jnp.float32)
        seen = jnp.asarray(attempt.surprised) > 0
        seen |= attempt.history.achieved_at >= 0 if attempt.history else False
        news = jnp.array([seen, attempted & success])
        counts, episodes = state.counts + news, state.episodes + 1
        rarity = jnp.where(counts[0] == 1, 1.0, jnp.maximum(1 - 1.25 * counts[0] / episodes, 0.0))
        restless = 2 * counts[0] > episodes
        hope = jnp.where(attempted | restless & success, short, 1.0) * state.optimism
        earned = jnp.where(restless, sums[0, 0] / sums[0, 1], 1.0) / counts[1].clip(1)
        hope += novelty * (news[0] * rarity / counts[0].clip(1) + news[1] * earned)
        hope = jnp.maximum(hope, optimism / 2 * (success & unsolved[task] & unsolved & ~restless))
        sums = state.sums.at[..., task].set(sums)
        return ProgressState(sums, hope.astype(jnp.float32), counts, episodes)

    return Selector(init, jax.jit(probabilities), jax.jit(update))


def uniform_selector(num_tasks: int) -> Selector:
    """Draws every task equally often."""
    checks.count(num_tasks=num_tasks)
    return Selector(tuple, lambda state: jnp.full(num_tasks, 1 / num_tasks), lambda state, _: state)
