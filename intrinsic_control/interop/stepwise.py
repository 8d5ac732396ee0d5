"""Scores each step as it comes, and lets the bonus learn from many at once."""

from typing import Any

import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.packing import pack
from intrinsic_control.types import Tree

RELABELLING = "HER would replace the rewards of AddBonus with plain ones; use rescore_replay"
_BATCH = 64  # Transitions in an update, by default.


class Stepwise:
    """An update costs ten times a score, and little more for 64 steps than for one. A bonus that
    remembers episodes must still see each step before it scores the next.

    What it is given has the leading axes `batch`: none, or one over environments.
    """

    def __init__(self, bonus: NumpyBonus, batch: tuple[int, ...], update_every: int | None) -> None:
        per_env, view = bonus._compiled.per_env, bonus._compiled.view
        if update_every is None:
            update_every = 1 if per_env else max(_BATCH // bonus._recipe.num_envs, 1)
        checks.count(update_every=update_every)
        if per_env and update_every > 1:
            raise checks.UsageError("this bonus remembers episodes, so update_every must be 1")
        self.bonus, self._batch, self._period = bonus, batch, update_every
        self._readers = view.conformers
        self._obs: list[np.ndarray] | None = None
        self._begun: list[np.ndarray] = []
        self._rows: list[list[np.ndarray]] = []

    def see(self, obs: Tree) -> None:
        """Takes the observation on which the next action is chosen, if the last `score` has not."""
        self._obs = self._copied(0, obs)

    def play(self, action: Tree) -> None:
        """Comes before the environment's step, which may clip the action in place."""
        if self._obs is None:
            raise checks.UsageError("call reset before the first step")
        self._begun = self._obs + self._copied(1, action)

    def score(self, next_obs: Tree, done: Any) -> np.ndarray:
        """Of the step that `play` began, for each environment."""
        bonus, self._obs = self.bonus, self._copied(0, next_obs)
        if np.count_nonzero(bonus._loaded):  # The episodes in a file are not those under way.
            bonus.end_episodes(bonus._loaded)
        row, compiled = [*self._begun, *self._obs, np.array(done, bool)], bonus._compiled
        if self._period == 1:
            bonus._state, scored = compiled.score_and_update_packed(bonus._state, pack(row))
            bonus._used = True
            return np.array(scored)
        score = np.array(compiled.score_packed(bonus._state, pack(row)))
        self._rows.append(row)
        if len(self._rows) == self._period:
            rows, self._rows = self._rows, []
            steps = pack([np.array(column) for column in zip(*rows, strict=True)])
            bonus._state, bonus._used = compiled.update_packed(bonus._state, steps), True
        return score

    def _copied(self, reader: int, value: Tree) -> list[np.ndarray]:
        """An environment may write its next observation into the same arrays."""
        leaves = self._readers[reader].leaves(value, self._batch)
        return [x.copy() if self._batch else x[None].copy() for x in leaves]
