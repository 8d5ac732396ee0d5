"""What the values of options are trained towards, for one step or one option; `vmap` them.

After Sutton, Precup and Singh (1999), Bacon, Harb and Precup (2017), and Harb et al. (2018).
"""

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike, Scalar


def staying_advantage(
    values: ArrayLike,
    option: ArrayLike,
    *,
    deliberation_cost: Scalar = 0.0,
    probabilities: ArrayLike | None = None,
) -> Array:
    """Q(s, ω) − V(s) + cost, for `values` [K], without gradient. V is max Q(s, ·), or the mean
    under the `probabilities` of a policy over options.

    Descending on β(s, ω) times this is the termination gradient.
    """
    values = checks.floats(values)
    checks.shape((None,), values=values)
    checks.shape((), option=option)
    checks.in_range(0, len(values) - 1, option=option)
    checks.in_range(deliberation_cost=deliberation_cost)
    baseline = values.max()
    if probabilities is not None:
        checks.same_shape(values=values, probabilities=probabilities)
        baseline = jnp.sum(checks.floats(probabilities) * values)
    return jax.lax.stop_gradient(values[option] - baseline + deliberation_cost)


def arrival_value(
    next_values: ArrayLike,
    option: ArrayLike,
    termination: ArrayLike,
    *,
    deliberation_cost: Scalar = 0.0,
    probabilities: ArrayLike | None = None,
) -> Array:
    """U(s′, ω) = (1 − β) Q(s′, ω) + β (V(s′) − cost), where `termination` is β(s′, ω), and V is as
    in `staying_advantage`."""
    checks.shape((), termination=termination)
    checks.in_range(0, 1, termination=termination)
    advantage = staying_advantage(
        next_values, option, deliberation_cost=deliberation_cost, probabilities=probabilities
    )
    return jax.lax.stop_gradient(checks.floats(next_values)[option] - termination * advantage)


def intra_option_target(
    reward: ArrayLike,
    next_values: ArrayLike,
    option: ArrayLike,
    termination: ArrayLike,
    *,
    discount: Scalar,
    terminated: ArrayLike = False,
    deliberation_cost: Scalar = 0.0,
) -> Array:
    """r + γ U(s′, ω): one step's target for Q(s, ω). See `arrival_value`.

    >>> round(float(intra_option_target(0, [1, 3], 0, 0.25, discount=0.9)), 4)
    1.35
    """
    value = arrival_value(next_values, option, termination, deliberation_cost=deliberation_cost)
    return option_target(
        checks.floats(reward)[None], value, discount=discount, terminated=terminated
    )


def option_target(
    rewards: ArrayLike,
    next_value: ArrayLike,
    *,
    discount: Scalar,
    terminated: ArrayLike = False,
    length: ArrayLike | None = None,
) -> Array:
    """Σ γᵗ r_t + γⁿ V′: the target of a whole option, whose steps are the first n = `length` of
    `rewards` [T], or else all. V′ counts as 0 if the episode `terminated`.

    >>> round(float(option_target([1, 1, 1], 10, discount=0.9)), 4)
    10.0
    """
    rewards, next_value, discount = map(checks.floats, (rewards, next_value, discount))
    checks.shape((None,), rewards=rewards)
    length = len(rewards) if length is None else length
    checks.shape((), next_value=next_value, terminated=terminated, length=length)
    checks.in_range(0, 1, discount=discount)
    checks.in_range(0, len(rewards), length=length)
    steps = jnp.arange(len(rewards))
    earned = jnp.sum(discount**steps * rewards, where=steps < length)
    return jax.lax.stop_gradient(earned + jnp.where(terminated, 0.0, discount**length * next_value))
