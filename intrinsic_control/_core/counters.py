"""Counts that outgrow 32 bits, held as `laps` · `LAP` + `rest`."""

import jax.numpy as jnp
import numpy as np

from intrinsic_control.types import Array, ArrayLike

LAP = 2**30


def add(laps: Array, rest: Array, number: ArrayLike, *, lap: int = LAP) -> tuple[Array, Array]:
    """The count after `number` more, which must be below 2³¹."""
    more, rest = jnp.divmod(rest.astype(jnp.uint32) + jnp.asarray(number, jnp.uint32), lap)
    return laps + more.astype(laps.dtype), rest.astype(laps.dtype)


def total(laps: ArrayLike, rest: ArrayLike) -> np.ndarray:
    """The exact count, on the host."""
    return np.asarray(laps, np.int64) * LAP + np.asarray(rest)
