"""Directions of vectors along the last axis, which are safe at zero."""

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike


def unit(x: ArrayLike) -> Array:
    """x / ‖x‖; 0 for the zero vector, with gradient 0."""
    x = checks.floats(x)
    squared = jnp.sum(x**2, axis=-1, keepdims=True)
    zero = squared <= 1e-24
    return jnp.where(zero, 0, x * jax.lax.rsqrt(jnp.where(zero, 1, squared)))


def cosine(x: ArrayLike, y: ArrayLike) -> Array:
    """The cosine of the angle between `x` and `y`; 0 if either is the zero vector."""
    x, y = unit(x), unit(y)
    checks.same_shape(x=x, y=y)
    return jnp.sum(x * y, axis=-1)
