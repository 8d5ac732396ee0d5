"""The weight of a bonus in another library's rewards."""

from typing import Any, Literal

import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.bonuses.auto_weight import Pay
from intrinsic_control.envs.host_arrays import to_numpy

Weight = float | Literal["auto"]


class Weighted:
    """Its `weight` is a number. One that was given as "auto" follows the task's rewards, as in
    `bonuses.auto_weighted`, until it is assigned."""

    _pay: Pay | None = None

    @property
    def weight(self) -> float:
        return float(self._pay.weight()) if self._pay else self._weight

    @weight.setter
    def weight(self, weight: Weight) -> None:
        if isinstance(weight, str):
            checks.choice("weight", weight, ["auto"])
            self._pay = Pay(*np.zeros(3))
        else:
            checks.in_range(-np.inf, np.inf, weight=weight)
            self._pay, self._weight = None, weight

    def _weight_for(self, rewards: Any, real: np.ndarray | None = None) -> float:
        """The weight of these steps' bonuses, once their own rewards have been taken in."""
        if self._pay:
            rewards = np.ravel(to_numpy(rewards)).astype(float)
            self._pay = self._pay.after(
                rewards, np.ones(rewards.shape, bool) if real is None else real
            )
        return self.weight
