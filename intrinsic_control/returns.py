"""Returns and advantages of one stream of experience; `vmap` them over environments."""

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike, Scalar


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    discount: Scalar,
    gae_lambda: Scalar,
) -> Array:
    """Generalised advantage estimates, [T], which carry no gradient.

    A_t = δ_t + γ λ A_{t+1}, with δ_t = r_t + γ V'_t − V_t. A terminated step drops V'_t, and
    either kind of end drops A_{t+1}. Add `values` to get the targets of the value function.

    Args:
        rewards, values, terminated, truncated: [T] each.
        next_values: [T], the value of what each action produced, in the same episode.
        discount: one number, or [T] where steps differ in length, as options do.

    >>> gae([1, 1], [0, 0], [0, 10], [0, 0], [0, 1], discount=0.5, gae_lambda=1.0).tolist()
    [4.0, 6.0]
    """
    rewards, values, next_values = map(checks.floats, (rewards, values, next_values))
    terminated, truncated = jnp.asarray(terminated, bool), jnp.asarray(truncated, bool)
    checks.shape((None,), rewards=rewards)
    checks.same_shape(
        rewards=rewards,
        values=values,
        next_values=next_values,
        terminated=terminated,
        truncated=truncated,
    )
    checks.in_range(0, 1, discount=discount, gae_lambda=gae_lambda)
    discount = checks.floats(discount)
    if discount.ndim:
        checks.same_shape(rewards=rewards, discount=discount)

    errors = rewards + jnp.where(terminated, 0.0, discount * next_values) - values
    decays = jnp.where(terminated | truncated, 0.0, discount * gae_lambda)
    last = jnp.zeros((), jnp.result_type(errors, decays))
    return jax.lax.stop_gradient(jax.lax.scan(_accumulate, last, (errors, decays), reverse=True)[1])


# Not a closure, which an eager `scan` would compile anew on each call.
def _accumulate(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
    error, decay = step
    advantage = error + decay * later
    return advantage, advantage


def standardize(x: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """`x` with mean 0 and deviation 1 where `mask` holds; 0 elsewhere, and if nothing varies.

    >>> standardize([1, 3, 100], [True, True, False]).tolist()
    [-1.0, 1.0, 0.0]
    """
    x = checks.floats(x)
    mask = jnp.ones(x.shape, bool) if mask is None else jnp.asarray(mask, bool)
    checks.same_shape(x=x, mask=mask)
    # The mean of equal numbers can round to another number; their differences are exactly 0.
    x = x - jnp.max(x, where=mask, initial=jnp.finfo(x.dtype).min)
    centred = jnp.where(mask, x - masked_mean(x, mask), 0.0)
    variance = masked_mean(centred**2, mask)
    return centred / jnp.sqrt(jnp.where(variance > 0, variance, 1.0))


def masked_mean(x: Array, mask: Array) -> Array:
    """The mean of `x` where `mask` holds; 0 if that is nowhere."""
    return jnp.sum(x, where=mask) / jnp.maximum(mask.sum(), 1)
