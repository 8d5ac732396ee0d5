"""Hindsight relabelling (Andrychowicz et al., 2017): what was reached becomes the goal.

A strategy maps sampled `replay.Slots` to the steps whose *next* observations give the goals.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.replay import Slots
from intrinsic_control.types import Array, ArrayLike, Transition


def future_step(key: Array, slots: Slots, *, horizon: int | None = None) -> Array:
    """The step itself or a later one of its episode, fewer than `horizon` steps ahead."""
    end = slots.last + 1
    if horizon is not None:
        checks.count(horizon=horizon)
        end = jnp.minimum(end, slots.step + horizon)
    return jax.random.randint(key, slots.step.shape, slots.step, end)


def final_step(key: Array, slots: Slots) -> Array:
    """The episode's last step, or its latest while it goes on."""
    return slots.last


def episode_step(key: Array, slots: Slots) -> Array:
    """Any step of the same episode."""
    return jax.random.randint(key, slots.step.shape, slots.first, slots.last + 1)


def balanced(draws: Array, member: Array, *, least: float) -> tuple[Array, Array]:
    """For each uniform draw, a row and a group of `member` [N, groups] that is true.

    Groups with `least` members or more are equally likely, and smaller ones in proportion.
    """
    weights = jnp.cumsum((member / jnp.maximum(member.sum(0, keepdims=True), least)).ravel())
    return jnp.divmod(jnp.searchsorted(weights, (1 - draws) * weights[-1]), member.shape[1])


def relabel(
    transition: Transition,
    goal: ArrayLike,
    *,
    reward: Callable[[Transition], ArrayLike],
    terminates: Callable[[Transition], ArrayLike] | None = None,
) -> Transition:
    """The transition as it would have been with `goal` as the observations' `desired_goal`.

    `reward` and `terminates` see the transition with its new goal. Without `terminates` the
    task is taken to go on at its goal. Either way, an end that the old goal caused becomes a
    truncation, so the learner bootstraps through it; `terminates` should therefore also report
    ends that no goal causes, such as a fall.
    """

    def as_desired(desired: Array, given: ArrayLike) -> Array:
        checks.same_shape(goal=given, desired_goal=desired)
        return checks.floats(given)

    goal = jax.tree.map(as_desired, transition.obs["desired_goal"], goal)
    moved = transition._replace(
        obs={**transition.obs, "desired_goal": goal},
        next_obs={**transition.next_obs, "desired_goal": goal},
    )
    done = jnp.logical_or(transition.terminated, transition.truncated)
    rewards = checks.floats(reward(moved))
    terminated = jnp.asarray(terminates(moved), bool) if terminates else jnp.zeros_like(done)
    checks.shape(done.shape, **{"reward's result": rewards, "terminates' result": terminated})
    return moved._replace(reward=rewards, terminated=terminated, truncated=done & ~terminated)
