"""Rewards for changing one part of the observation more than the rest.

From Dilokthanakul, Kaplanis, Pawlowski and Shanahan (2017), arXiv:1705.06769.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, observations
from intrinsic_control.types import Array, ArrayLike, Scalar

_MOST_STRIPS = 48  # Bounds the size of the program.


def pixel_control(
    frame: ArrayLike, next_frame: ArrayLike, *, patch_size: int = 14, done: ArrayLike = False
) -> Array:
    """Each patch's share of the squared change, [patches], row-major.

    r(k) = ‖Δ patch k‖² / ‖Δ frame‖²; all 0 if nothing changed.

    Args:
        frame, next_frame: [H, W, C], `uint8` or float.
        patch_size: the side of the square patches, which must divide H and W.
        done: whether the episode ended between the two frames, which earns nothing.

    >>> dark = jnp.zeros((2, 4, 1), jnp.uint8)
    >>> pixel_control(dark, dark.at[0, 3].set(255), patch_size=2).tolist()
    [0.0, 1.0]
    """
    frame, next_frame = jnp.asarray(frame), jnp.asarray(next_frame)
    checks.shape((None, None, None), frame=frame)
    checks.same_shape(frame=frame, next_frame=next_frame)
    patch_grid(frame.shape, patch_size)
    return _shares(_changes(frame, next_frame, int(patch_size)), done)


def feature_control(
    features: ArrayLike, next_features: ArrayLike, *, done: ArrayLike = False
) -> Array:
    """Each feature's share of the absolute change, [K].

    r(k) = |Δf_k| / Σ_j |Δf_j|; all 0 if nothing changed.

    Args:
        features, next_features: [K].
        done: whether the episode ended between the two, which earns nothing.

    >>> feature_control([1, 5], [2, 2]).tolist()
    [0.25, 0.75]
    """
    features, next_features = checks.floats(features), checks.floats(next_features)
    checks.shape((None,), features=features)
    checks.same_shape(features=features, next_features=next_features)
    return _shares(jnp.abs(next_features - features), done)


def mix(extrinsic: ArrayLike, intrinsic: ArrayLike, *, beta: Scalar) -> Array:
    """β · extrinsic + (1 − β) · intrinsic, for two arrays of one shape.

    >>> float(mix(1, 3, beta=0.75))
    1.5
    """
    checks.in_range(0, 1, beta=beta)
    extrinsic, intrinsic = checks.floats(extrinsic), checks.floats(intrinsic)
    checks.same_shape(extrinsic=extrinsic, intrinsic=intrinsic)
    return beta * extrinsic + (1 - beta) * intrinsic


def patch_grid(frame_shape: tuple[int, ...], patch_size: int) -> tuple[int, int]:
    """The rows and columns of patches that `pixel_control` cuts an [H, W, C] frame into."""
    checks.count(patch_size=patch_size)
    observations.is_frame(tuple(frame_shape))  # It refuses channels that come first.
    if len(frame_shape) != 3 or frame_shape[0] % patch_size or frame_shape[1] % patch_size:
        raise checks.UsageError(
            f"patch_size {patch_size} must divide the height and width of an [H, W, C] frame, "
            f"but the frame has shape {frame_shape}"
        )
    return frame_shape[0] // patch_size, frame_shape[1] // patch_size


def _shares(changes: Array, done: ArrayLike) -> Array:
    checks.shape((), done=done)
    total = changes.sum()
    shares = changes / jnp.where(total == 0, 1.0, total)
    return jax.lax.stop_gradient(jnp.where(done, 0.0, shares))


@partial(jax.jit, static_argnums=2)
def _changes(frame: Array, next_frame: Array, patch_size: int) -> Array:
    """Each patch's squared change."""
    rows, columns = patch_grid(frame.shape, patch_size)
    before, after = (x.reshape(rows, patch_size, -1) for x in (frame, next_frame))
    # Added row by row, the squares are never stored, as on a CPU they would be for a reduction.
    strips = np.array_split(np.arange(patch_size), min(patch_size, _MOST_STRIPS))
    bands = sum(
        jnp.square(checks.floats(after[:, x]) - checks.floats(before[:, x])).sum(1)
        for x in (slice(strip[0], strip[-1] + 1) for strip in strips)
    )
    return jnp.reshape(bands, (rows * columns, -1)).sum(1)
