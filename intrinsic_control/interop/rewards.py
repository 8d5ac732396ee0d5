"""The stateless rewards on batches in NumPy or PyTorch, each in one call.

Any leading axes are a batch. Results are float32: a tensor on the first argument's device if that
is one, and otherwise an array. They carry no gradient.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import rewards
from intrinsic_control._core import checks
from intrinsic_control.envs import host_arrays
from intrinsic_control.types import Array, ArrayLike, Discrete

__all__ = [
    "feature_control",
    "goal_distance",
    "goal_progress",
    "goal_reached",
    "pixel_control",
    "potential_shaping",
]

_LAYOUTS = "first", "last", "none"


def pixel_control(
    frames: ArrayLike,
    next_frames: ArrayLike,
    *,
    channels: str,
    patch_size: int = 14,
    goal: ArrayLike | None = None,
    done: ArrayLike = False,
) -> Any:
    """Each patch's share of the squared change, [..., patches]; with `goal` [...], that patch's.

    Args:
        channels: "first" for [..., C, H, W], "last" for [..., H, W, C], "none" for [..., H, W].
        done: where the episode ended between the two frames, which earns nothing.
    """
    layout = _LAYOUTS[checks.choice("channels", channels, _LAYOUTS)]
    checks.count(patch_size=patch_size)
    axes = 2 if layout == "none" else 3
    given = {"frames": (frames, axes), "next_frames": (next_frames, axes), "done": (done, 0)}
    return _like(frames, _chosen(_mapped(_pixel_shares(layout, patch_size), **given), goal))


def feature_control(
    features: ArrayLike,
    next_features: ArrayLike,
    *,
    goal: ArrayLike | None = None,
    done: ArrayLike = False,
) -> Any:
    """Each feature's share of the absolute change, [..., K]; with `goal` [...], that feature's.
    The paper's features are the means of its feature maps."""
    given = {"features": (features, 1), "next_features": (next_features, 1), "done": (done, 0)}
    return _like(features, _chosen(_mapped(_feature_shares, **given), goal))


def goal_distance(achieved: ArrayLike, goal: ArrayLike) -> Any:
    """‖achieved − goal‖ over the last axis. One `goal` [G] may serve the whole batch."""
    return _like(achieved, _mapped(rewards.goal_distance, achieved=(achieved, 1), goal=(goal, 1)))


def goal_reached(achieved: ArrayLike, goal: ArrayLike, *, radius: ArrayLike) -> Any:
    """1 within `radius` of the goal, else 0."""
    checks.in_range(radius=host_arrays.to_numpy(radius))
    given = {"achieved": (achieved, 1), "goal": (goal, 1), "radius": (radius, 0)}
    return _like(achieved, _mapped(rewards.goal_reached, **given))


def goal_progress(achieved: ArrayLike, next_achieved: ArrayLike, goal: ArrayLike) -> Any:
    """How much nearer the goal each step came."""
    given = {"achieved": (achieved, 1), "next_achieved": (next_achieved, 1), "goal": (goal, 1)}
    return _like(achieved, _mapped(rewards.goal_progress, **given))


def potential_shaping(
    potential: ArrayLike, next_potential: ArrayLike, *, discount: float, terminated: ArrayLike
) -> Any:
    """γΦ′ − Φ, with Φ′ = 0 where the episode has `terminated`."""
    checks.in_range(0, 1, discount=discount)
    given = {"potential": potential, "next_potential": next_potential}
    given |= {"discount": discount, "terminated": terminated}
    found = _mapped(rewards.potential_shaping, **{name: (x, 0) for name, x in given.items()})
    return _like(potential, found)


@cache
def _pixel_shares(layout: str, patch_size: int) -> Callable[..., Array]:
    def shares(frames: Array, next_frames: Array, done: Array) -> Array:
        checks.same_shape(frames=frames, next_frames=next_frames)
        pair = [x[..., None] if layout == "none" else x for x in (frames, next_frames)]
        pair = [jnp.moveaxis(x, 0, 2) if layout == "first" else x for x in pair]
        return rewards.pixel_control(*pair, patch_size=patch_size, done=done)

    return shares


def _feature_shares(features: Array, next_features: Array, done: Array) -> Array:
    return rewards.feature_control(features, next_features, done=done)


def _mapped(function: Callable[..., Array], **given: tuple[Any, int]) -> np.ndarray:
    """Each argument comes with the number of axes that one item has."""
    arrays = {name: host_arrays.to_numpy(value) for name, (value, _) in given.items()}
    (first, (_, axes)), *_ = given.items()
    if arrays[first].ndim < axes:
        raise checks.UsageError(
            f"{first} has shape {arrays[first].shape}; expected {axes} axes or more"
        )
    batch = arrays[first].shape[: arrays[first].ndim - axes]
    count = math.prod(batch)
    checks.count(**{f"the number of items in {first}": count})
    for name, (_, axes) in given.items():
        array = arrays[name]
        if array.ndim != axes:
            checks.shape((*batch, *[None] * axes), **{name: array})
        item = array.shape[array.ndim - axes :]
        arrays[name] = np.broadcast_to(array, (*batch, *item)).reshape(count, *item)
    # In parts whose sizes are powers of two, so that few shapes are ever compiled.
    ends = np.cumsum([0, *(1 << n for n in reversed(range(count.bit_length())) if count >> n & 1)])
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        parts = [
            _batched(function, {name: x[start:end] for name, x in arrays.items()})
            for start, end in pairwise(ends)
        ]
    return np.concatenate(parts, dtype=np.float32).reshape((*batch, *parts[0].shape[1:]))


@partial(jax.jit, static_argnums=0)
def _batched(function: Callable[..., Array], arrays: dict[str, Array]) -> Array:
    return jax.vmap(lambda own: function(**own))(arrays)


def _chosen(shares: np.ndarray, goal: ArrayLike | None) -> np.ndarray:
    if goal is None:
        return shares
    goal = host_arrays.to_numpy(goal)
    if goal.ndim:
        checks.shape(shares.shape[:-1], goal=goal)
    host_arrays.check_categories("goal", Discrete(shares.shape[-1]), goal)
    places = np.broadcast_to(goal, shares.shape[:-1]).astype(int)[..., None]
    return np.take_along_axis(shares, places, -1)[..., 0]


def _like(given: Any, result: np.ndarray) -> Any:
    return given.new_zeros(0).float().new_tensor(result) if hasattr(given, "detach") else result
