"""Running mean and variance."""

from typing import NamedTuple

import jax.numpy as jnp

from intrinsic_control import checks
from intrinsic_control.types import Array, ArrayLike, Scalar


class Moments(NamedTuple):
    weight: Array
    """How many samples the moments stand for."""
    mean: Array
    variance: Array


def init(shape: tuple[int, ...] = ()) -> Moments:
    """Moments of no samples, under which `standardize` changes nothing."""
    return Moments(jnp.float32(0), jnp.zeros(shape), jnp.ones(shape))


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
    batch = checks.floats(batch)
    checks.shape((None, *moments.mean.shape), batch=batch)
    if mask is None:
        count, mean, spread = jnp.float32(len(batch)), batch.mean(0), batch.var(0)
    else:
        checks.shape((len(batch),), mask=mask)
        rows = jnp.expand_dims(jnp.asarray(mask, bool), range(1, batch.ndim))
        count = rows.sum(dtype=jnp.float32)
        mean = jnp.where(rows, batch, 0.0).sum(0) / jnp.maximum(count, 1)
        spread = jnp.where(rows, (batch - mean[None]) ** 2, 0.0).sum(0) / jnp.maximum(count, 1)
    weight = jnp.minimum(moments.weight, memory) + each * count
    share = each * count / jnp.maximum(weight, 1)
    shift = mean - moments.mean
    variance = (1 - share) * (moments.variance + share * shift**2) + share * spread
    return Moments(weight, moments.mean + share * shift, variance)


def deviation(moments: Moments, *, floor: Scalar = 0.01) -> Array:
    """The standard deviation, and `floor` where that is smaller."""
    return jnp.maximum(jnp.sqrt(moments.variance), floor)


def standardize(moments: Moments, x: ArrayLike, *, floor: Scalar = 0.01) -> Array:
    """(x − mean) / deviation, for `x` with any leading axes."""
    x = checks.floats(x)
    leading = x.shape[: x.ndim - moments.mean.ndim]
    checks.shape((*leading, *moments.mean.shape), x=x)
    mean, scale = moments.mean, deviation(moments, floor=floor)
    return (x - jnp.broadcast_to(mean, x.shape)) / jnp.broadcast_to(scale, x.shape)
