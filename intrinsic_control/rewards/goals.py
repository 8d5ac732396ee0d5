"""Rewards for being near a goal. Points lie along the last axis; other axes are a batch."""

import jax.numpy as jnp

from intrinsic_control._core import checks, vectors
from intrinsic_control.types import Array, ArrayLike, Scalar


def goal_distance(achieved: ArrayLike, goal: ArrayLike) -> Array:
    """‖achieved − goal‖, with gradient 0 at the goal. `goal` is [G], or shaped as `achieved`.

    >>> goal_distance([[0, 0], [3, 4]], [0, 0]).tolist()
    [0.0, 5.0]
    """
    achieved, goal = checks.floats(achieved), checks.floats(goal)
    if achieved.ndim == 0:
        raise checks.UsageError("achieved has shape (); expected (..., coordinates)")
    checks.shape(achieved.shape[-1:] if goal.ndim == 1 else achieved.shape, goal=goal)
    squared = jnp.sum((achieved - jnp.broadcast_to(goal, achieved.shape)) ** 2, axis=-1)
    at_goal = squared == 0
    return jnp.where(at_goal, 0.0, jnp.sqrt(jnp.where(at_goal, 1.0, squared)))


def negative_distance(achieved: ArrayLike, goal: ArrayLike) -> Array:
    """The dense goal reward, −‖achieved − goal‖."""
    return -goal_distance(achieved, goal)


def goal_reached(achieved: ArrayLike, goal: ArrayLike, *, radius: Scalar) -> Array:
    """The sparse goal reward: 1 within `radius` of the goal, else 0."""
    checks.in_range(radius=radius)
    distance = goal_distance(achieved, goal)
    return jnp.where(jnp.isnan(distance), distance, distance <= radius)


def goal_progress(achieved: ArrayLike, next_achieved: ArrayLike, goal: ArrayLike) -> Array:
    """How much nearer the goal one step came; 0 for coordinates that did not move."""
    checks.same_shape(achieved=achieved, next_achieved=next_achieved)
    return goal_distance(achieved, goal) - goal_distance(next_achieved, goal)


def direction_following(next_state: ArrayLike, origins: ArrayLike, directions: ArrayLike) -> Array:
    """The worker's reward in FeUdal Networks: the mean over i of cos(s′ − s_i, g_i).

    Args:
        next_state: [D], s′.
        origins, directions: [c, D], the last c states s_i and the direction g_i given in each.

    >>> float(direction_following([2, 0], [[0, 0], [2, 0]], [[1, 0], [0, 1]]))
    0.5
    """
    next_state, origins, directions = map(checks.floats, (next_state, origins, directions))
    checks.shape((None,), next_state=next_state)
    checks.shape((None, len(next_state)), origins=origins)
    checks.same_shape(origins=origins, directions=directions)
    return vectors.cosine(next_state[None] - origins, directions).mean()
