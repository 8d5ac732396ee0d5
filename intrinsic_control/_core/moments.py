"""Running mean and variance, whatever the data's offset, scale and amount."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike, Scalar

_RESOLUTION = float(np.finfo(np.float32).eps)
_TINY = 1e-30
_SMALL_SHARE = 1e-3  # Below it, one update's rounding error matters beside its effect.


class Moments(NamedTuple):
    weight: Array
    """How many samples the moments stand for."""
    mean: Array
    variance: Array
    floor: Array
    """The least deviation, shaped as `mean`."""
    lost: tuple[Array, Array, Array]
    """What rounding has taken from the weight, the mean and the variance (Kahan summation)."""


def init(shape: tuple[int, ...] = (), *, floor: Scalar = 0.0) -> Moments:
    """Moments of no samples, under which `standardize` changes nothing."""

    def full(shape: tuple[int, ...], value: Scalar = 0.0) -> Array:
        return jnp.full(shape, value, jnp.float32)

    lost = full(()), full(shape), full(shape)
    return Moments(full(()), full(shape), full(shape, 1.0), full(shape, floor), lost)


def provisional(batch: ArrayLike, *, floor: Scalar = 0.0) -> Moments:
    """The moments of `batch`, which the first update replaces."""
    blank = init(np.shape(batch)[1:], floor=floor)
    seen = update(blank, batch)
    return blank._replace(mean=seen.mean, variance=seen.variance)


def update(
    moments: Moments,
    batch: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    memory: Scalar = jnp.inf,
    each: Scalar = 1.0,
) -> Moments:
    """Adds the rows of `batch` [N, ...] for which `mask` holds, as `each` samples apiece. The past
    counts for `memory` samples at most, and so fades."""
    batch = jnp.asarray(batch).astype(jnp.float32)
    checks.shape((None, *moments.mean.shape), batch=batch)
    if mask is None:
        count, example, rows = jnp.float32(len(batch)), batch[0], None
    else:
        checks.shape((len(batch),), mask=mask)
        mask = jnp.asarray(mask, bool)
        count, example = mask.sum(dtype=jnp.float32), batch[mask.argmax()]
        rows = jnp.expand_dims(mask, range(1, batch.ndim))

    def mean(values: Array) -> Array:
        return jnp.sum(values, 0, where=rows) / jnp.maximum(count, 1)

    # Measured from a nearby point, an offset costs no digits and a constant has no variance.
    origin = jnp.where((moments.weight == 0) & (count > 0), example, moments.mean)
    shift = mean(batch - origin[None])
    batch_variance = mean(jnp.square(batch - origin[None] - shift[None]))
    shift -= moments.lost[1]

    added = jnp.asarray(each * count, jnp.float32)
    past = jnp.minimum(moments.weight, jnp.asarray(memory, jnp.float32))
    weight, lost_weight = _add(past, added + moments.lost[0])
    share = added / jnp.maximum(weight, 1)
    new_mean, lost_mean = _add(origin, share * shift + moments.lost[1])
    news = (1 - share) * shift**2 + batch_variance
    small = share < _SMALL_SHARE
    variance, lost_variance = _add(
        jnp.where(small, 1.0, 1 - share) * moments.variance,
        share * (news - small * moments.variance) + small * moments.lost[2],
    )
    lost = lost_weight, lost_mean, lost_variance
    return Moments(weight, new_mean, variance, moments.floor, lost)


def deviation(moments: Moments, *, floor: Scalar = 0.0) -> Array:
    """The standard deviation, but at least `floor`, the moments' own, and what float32 resolves
    near the mean."""
    least = jnp.maximum(moments.floor, _RESOLUTION * jnp.abs(moments.mean) + _TINY)
    return jnp.maximum(jnp.sqrt(moments.variance), jnp.maximum(least, floor))


def standardize(
    moments: Moments, x: ArrayLike, *, floor: Scalar = 0.0, clip: Scalar = jnp.inf
) -> Array:
    """(x − mean) / deviation within ±`clip`, for `x` with any leading axes. It is NaN where `x`
    is not finite."""
    given = jnp.asarray(x)
    x, leading = given.astype(jnp.float32), given.shape[: given.ndim - moments.mean.ndim]
    checks.shape((*leading, *moments.mean.shape), x=x)
    mean, scale = moments.mean, deviation(moments, floor=floor)
    scaled = (x - jnp.broadcast_to(mean, x.shape)) / jnp.broadcast_to(scale, x.shape)
    scaled = jnp.clip(scaled, -clip, clip).astype(jnp.float32)
    inexact = jnp.issubdtype(given.dtype, jnp.inexact)
    return jnp.where(jnp.isfinite(x), scaled, jnp.nan) if inexact else scaled


@dataclass(frozen=True)
class Standardized:
    """`standardize` of `uint8` frames, yet to be computed. An encoder that first rearranges its
    input moves a quarter of the bytes if it scales afterwards."""

    moments: Moments
    frames: Array
    clip: float

    def __len__(self) -> int:
        return len(self.frames)

    def __jax_array__(self) -> Array:
        return standardize(self.moments, self.frames, clip=self.clip)

    def rearranged(self, moved: Array, move: Callable[[Array], Array]) -> Array:
        """The result for frames that have been `moved` as `move` does to one; it may add zeros."""
        mean, factor = move(self.moments.mean), move(1 / deviation(self.moments))
        return jnp.clip((moved.astype(jnp.float32) - mean) * factor, -self.clip, self.clip)


def _add(total: Array, term: Array) -> tuple[Array, Array]:
    """The rounded sum, and what the rounding lost."""
    rounded = total + term
    return rounded, term - (rounded - total)
