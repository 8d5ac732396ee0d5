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


class Pay(NamedTuple):
    """What the task has paid. Its methods work in NumPy and in JAX."""

    prize: Any
    """The largest reward so far, or 0."""
    income: Any
    """The recent mean of max(reward, 0)."""

    def after(self, reward: Any, mask: Any) -> Pay:
        xp, count = reward.__array_namespace__(), mask.sum().astype(reward.dtype)
        paid = xp.where(mask & (reward > 0) & (reward < xp.inf), reward, 0)
        step = (paid.sum() - count * self.income) / (_MEMORY + count)
        return Pay(xp.maximum(self.prize, paid.max()), self.income + step)

    def weight(self, share: Scalar = SHARE) -> Any:
        prize = self.prize + (self.prize == 0)
        return share * prize / (1 + self.income / prize / _HALVING)


class AutoWeightedState(NamedTuple):
    bonus: Tree
    pay: Pay


def auto_weighted(bonus: Bonus, *, share: Scalar = SHARE, name: str = "") -> Bonus:
    """A `normalized` bonus times `share` · prize / (1 + 1000 · income / prize), logged as `weight`.

    The prize is the task's largest reward so far, or 1 until one is positive. The income is the
    mean positive reward of the last 20,000 or so transitions. So the weight has the task's own
    scale, halves once a prize comes every 1,000 steps, and all but vanishes under dense rewards.
    With a `name`, the bonus is logged as a term of `weighted_sum` is.
    """
    checks.in_range(share=share)

    def init(key: Array, steps: Transition, observation_spec: Tree = None) -> AutoWeightedState:
        unpaid = Pay(jnp.float32(0), jnp.float32(0))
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
