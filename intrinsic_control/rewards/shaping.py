"""Potential-based shaping (Ng, Harada and Russell, 1999)."""

import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike, Scalar


def potential_shaping(
    potential: ArrayLike, next_potential: ArrayLike, *, discount: Scalar, terminated: ArrayLike
) -> Array:
    """γΦ′ − Φ, with Φ′ = 0 on termination, so that the best policy does not change.

    The potentials have one shape; `terminated` has that shape too, or is one flag for all.
    A truncated episode is not terminated.

    >>> potential_shaping([1, 2], [2, 5], discount=0.5, terminated=[False, True]).tolist()
    [0.0, -2.0]
    """
    potential, next_potential = checks.floats(potential), checks.floats(next_potential)
    terminated = jnp.asarray(terminated, bool)
    checks.same_shape(potential=potential, next_potential=next_potential)
    if terminated.ndim:
        checks.same_shape(potential=potential, terminated=terminated)
    checks.in_range(0, 1, discount=discount)
    return discount * jnp.where(terminated, 0.0, next_potential) - potential
