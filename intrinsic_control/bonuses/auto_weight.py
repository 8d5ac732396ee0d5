"""A bonus's weight that follows the scale of the task's rewards, and yields as the task pays."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from intrinsic_control import returns
from intrinsic_control._core import checks
from intrinsic_control.bonuses import combinators
from intrinsic_control.bonuses.assembly import as_mask
from intrinsic_control.types import Array, Bonus, Scalar, Transition, Tree

SHARE = 0.003
_MEMORY = 20_000  # Transitions over which the income is averaged.
_HALVING = 1e-3  # The income, in prizes a step, at which the weight has halved.
_LONG_AGO = 1e-15  # Below this frequency, only the largest reward is remembered.


class Pay(NamedTuple):
    """What the task has paid. Its methods work in NumPy and in JAX."""

    largest: Any
    """Of all rewards so far, or 0."""
    income: Any
    """The recent mean of max(reward, 0)."""
    frequency: Any
    """The recent share of rewards that are positive."""

    def after(self, reward: Any, mask: Any) -> Pay:
        xp, count = reward.__array_namespace__(), mask.sum().astype(reward.dtype)
        paid = xp.where(mask & (reward > 0) & (reward < xp.inf), reward, 0)

        def averaged(mean: Any, values: Any) -> Any:
            return mean + (values.sum() - count * mean) / (_MEMORY + count)

        means = averaged(self.income, paid), averaged(self.frequency, xp.sign(paid))
        return Pay(xp.maximum(self.largest, paid.max()), *means)

    def weight(self, share: Scalar = SHARE) -> Any:
        # One freak reward, such as the first of a normalizer, must not set the scale for ever.
        usual = (10 * self.income + _LONG_AGO * self.largest) / (self.frequency + _LONG_AGO)
        prize = usual.__array_namespace__().minimum(self.largest, usual) + (self.largest == 0)
        return share * prize / (1 + self.income / prize / _HALVING)


class AutoWeightedState(NamedTuple):
    bonus: Tree
    pay: Pay


def auto_weighted(bonus: Bonus, *, share: Scalar = SHARE, name: str = "") -> Bonus:
    """A `normalized` bonus times `share` · prize / (1 + 1000 · income / prize), logged as `weight`.

    The income is the mean of max(reward, 0) over the last 20,000 or so transitions. The prize is
    the largest reward so far, but at most ten times the mean of the recent positive ones; until one
    is positive, it is 1. So the weight has the task's own scale, halves once a prize comes every
    1,000 steps, and all but vanishes under dense rewards.
    With a `name`, the bonus is logged as a term of `weighted_sum` is.
    """
    checks.in_range(share=share)

    def init(key: Array, steps: Transition, observation_spec: Tree = None) -> AutoWeightedState:
        unpaid = Pay(*jnp.zeros(3, jnp.float32))
        return AutoWeightedState(bonus.init_for(key, steps, observation_spec), unpaid)

    def weight(state: AutoWeightedState) -> Array:
        return jnp.float32(state.pay.weight(share))

    def update(
        key: Array, state: AutoWeightedState, steps: Transition, mask: Array | None = None
    ) -> Tree:
        inner, metrics = bonus.update(key, state.bonus, steps, *combinators.given(mask))
        counted = as_mask(steps, mask)
        if name:
            metrics |= {"score": returns.masked_mean(bonus.score(state.bonus, steps), counted)}
            metrics = {f"{name}/{metric}": value for metric, value in metrics.items()}
        pay = state.pay.after(jnp.asarray(steps.reward, jnp.float32), counted)
        return AutoWeightedState(inner, pay), metrics | {"weight": weight(state)}

    def score(state: AutoWeightedState, steps: Transition) -> Array:
        return weight(state) * bonus.score(state.bonus, steps)

    return Bonus(init, score, update, per_env=bonus.per_env)
