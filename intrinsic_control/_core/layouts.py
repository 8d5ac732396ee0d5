"""Reshuffles in the forms that XLA compiles well for a CPU. No value changes."""

import functools

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint

from intrinsic_control.types import Array

portable = jax.make_user_context(False)
"""Within `portable(True)` no layout is asked for, as `jax.export` refuses that."""


def stored(x: Array) -> Array:
    """Has `x` written out row-major. XLA would fuse reshuffles into one scalar loop."""
    return x if portable.value else with_layout_constraint(x, Layout(tuple(range(x.ndim))))


def interleaved(x: Array) -> Array:
    """[N, rows, L] -> [N, L, rows]. XLA transposes number by number, but shifts whole vectors, so
    short integers are joined into words."""
    count, rows, length = x.shape
    bits = 8 * x.dtype.itemsize
    if rows not in (2, 4) or rows * bits > 32 or not jnp.issubdtype(x.dtype, jnp.integer):
        return x.transpose(0, 2, 1)
    wide = stored(x).view(f"uint{bits}").astype(f"uint{rows * bits}")
    words = functools.reduce(jnp.bitwise_or, [wide[:, row] << row * bits for row in range(rows)])
    parts = jax.lax.bitcast_convert_type(stored(stored(words).ravel()), x.dtype)
    return stored(parts).reshape(count, length, rows)
