"""Goal spaces: what a step achieves, what that earns, and when a goal counts as reached."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import rewards
from intrinsic_control._core import checks, goals, trees
from intrinsic_control.task_graphs import TaskSpace
from intrinsic_control.types import Array, ArrayLike, Scalar, Tree


@dataclass(frozen=True)
class GoalSpace:
    """Its functions are for one environment, and get observations without any goal."""

    achieved: Callable[[Tree, Tree], tuple[Tree, Array]]
    """(obs, later_obs) -> candidate goals [K, ...], and which of them the way between achieved"""
    earned: Callable[[Tree, Tree, Tree], Array]
    """(obs, next_obs, goal) -> the intrinsic reward"""
    is_reached: Callable[[Tree, Tree, Tree], Array]
    """(obs, next_obs, goal) -> whether the step reached the goal"""

    def reward(self, step: Tree) -> Array:
        """What a goal-conditioned transition or an `options.OptionStep` earns: a level's `reward`,
        or the `worker_reward` of its manager."""
        return jnp.asarray(self.earned(*_parts(step)), jnp.float32)

    def reached(self, key: Array, step: Tree) -> Array:
        """The same for reaching the goal: an option's `succeed` or `terminate`."""
        return jnp.asarray(self.is_reached(*_parts(step)), bool)


class TaskGoal(NamedTuple):
    """The goal that a planner sets: bring one task's coordinates to a place."""

    task: Array
    place: Array
    entered: Array
    """[K]: the tasks that the plan has come to so far."""


def coordinates(
    position: Callable[[Tree], Tree] = lambda obs: obs, *, radius: Scalar, dense: bool = False
) -> GoalSpace:
    """A goal is a `position(obs)`, and is reached within `radius`. A step earns −1 until then and 0
    there or, if `dense`, its progress in multiples of `radius`."""
    checks.positive(radius=radius) if dense else checks.in_range(radius=radius)

    def distance(obs: Tree, goal: Tree) -> Array:
        return rewards.goal_distance(trees.vector(position(obs)), trees.vector(goal))

    def earned(obs: Tree, next_obs: Tree, goal: Tree) -> Array:
        if dense:
            return (distance(obs, goal) - distance(next_obs, goal)) / radius
        return rewards.goal_reached(distance(next_obs, goal)[None], [0], radius=radius) - 1

    return GoalSpace(
        lambda obs, later: (trees.index(position(later), None), jnp.ones(1, bool)),
        earned,
        lambda obs, next_obs, goal: distance(next_obs, goal) <= radius,
    )


def scored(scores: Callable[[Tree, Tree], ArrayLike], *, threshold: Scalar) -> GoalSpace:
    """Goal k earns `scores(obs, next_obs)[k]`, and is reached where that is at least `threshold`.

    `rewards.pixel_control` makes patches a goal space, `rewards.feature_control` features, and a
    discriminator's probabilities skills.
    """

    def all_scores(obs: Tree, next_obs: Tree) -> Array:
        found = checks.floats(scores(obs, next_obs))
        checks.shape((None,), **{"the scores of the goals": found})
        return found

    def achieved(obs: Tree, later: Tree) -> tuple[Array, Array]:
        found = all_scores(obs, later)
        return jnp.arange(len(found), dtype=jnp.int32), found >= threshold

    def earned(obs: Tree, next_obs: Tree, goal: Array) -> Array:
        return all_scores(obs, next_obs).at[goal].get(mode="fill")  # NaN for an unknown goal.

    return GoalSpace(achieved, earned, lambda *step: earned(*step) >= threshold)


def predicates(holds: Callable[[Tree], ArrayLike]) -> GoalSpace:
    """Goal k is that `holds(obs)[k]` is true, which earns 1."""
    return scored(lambda obs, next_obs: holds(next_obs), threshold=1.0)


def tasks(space: TaskSpace, *, radius: Scalar, min_move: Scalar = 0.0) -> GoalSpace:
    """Goals are `TaskGoal`s, and a step earns its progress in multiples of `radius`. Only a task
    that has moved by `min_move` has achieved its place: any other is there whatever one does."""

    def places(obs: Tree) -> Array:
        return space.achieved(obs["observation"])

    def achieved(obs: Tree, later: Tree) -> tuple[TaskGoal, Array]:
        numbers, moved = jnp.arange(len(space)), rewards.goal_distance(places(obs), places(later))
        moved = jnp.where(space.is_predicate & (places(later)[:, 0] == 0), -jnp.inf, moved)
        # The plan's progress is no part of what was achieved, so it stays as it was.
        return TaskGoal(numbers, places(later), None), moved >= min_move  # type: ignore[arg-type]

    def earned(obs: Tree, next_obs: Tree, goal: TaskGoal) -> Array:
        before, after = places(obs)[goal.task], places(next_obs)[goal.task]
        return rewards.goal_progress(before, after, goal.place) / radius

    def is_reached(obs: Tree, next_obs: Tree, goal: TaskGoal) -> Array:
        return rewards.goal_distance(places(next_obs)[goal.task], goal.place) <= radius

    return GoalSpace(achieved, earned, is_reached)


def task_view(space: TaskSpace, obs: Tree) -> Tree:
    """A batch under `TaskGoal`s as a Gymnasium goal environment would show it: the observation's
    own entries, "achieved_goal", "desired_goal", the "task", and the tasks "entered"."""
    state, (task, place, entered) = goals.state(obs), goals.desired(obs)
    own = jax.vmap(lambda x, task: space.achieved(x)[task])(state["observation"], task)
    entered = entered | (jnp.arange(len(space))[None] == task[:, None])
    return {**state, "entered": entered, "task": task, "achieved_goal": own, "desired_goal": place}


def _parts(step: Tree) -> tuple[Tree, Tree, Tree]:
    goal = step.goal if hasattr(step, "goal") else goals.desired(step.obs)
    return goals.state(step.obs), goals.state(step.next_obs), goal
