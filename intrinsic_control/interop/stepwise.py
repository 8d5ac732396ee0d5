"""Scores each step as it comes, and lets the bonus learn from many at once."""

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.types import Tree

_BATCH = 64  # Transitions in an update, by default.


class Stepwise:
    """An update costs ten times a score, and little more for 64 steps than for one. A bonus that
    remembers episodes must still see each step before it scores the next."""

    def __init__(self, bonus: NumpyBonus, num_envs: int, update_every: int | None) -> None:
        per_env = bonus._compiled.per_env
        if update_every is None:
            update_every = 1 if per_env else max(_BATCH // num_envs, 1)
        checks.count(update_every=update_every)
        if per_env and update_every > 1:
            raise checks.UsageError("this bonus remembers episodes, so update_every must be 1")
        self.bonus, self._period, self._filled = bonus, update_every, 0
        self._everywhere = np.ones(num_envs, bool)
        self._rows: list[np.ndarray] = []

    def score(self, obs: Tree, action: Tree, next_obs: Tree, done: np.ndarray) -> np.ndarray:
        """Of one step of each environment."""
        bonus, view = self.bonus, self.bonus._compiled.view
        if bonus._loaded.any():  # The episodes in a file are not those that are under way.
            bonus.end_episodes(bonus._loaded)
        steps = view.steps(obs, action, next_obs, done, self._everywhere)
        score = np.array(bonus._compiled.score(bonus._state, steps))
        leaves, structure = jax.tree.flatten(steps)
        if [x.dtype for x in leaves] != [x.dtype for x in self._rows]:
            self._filled = 0
            self._rows = [np.empty((self._period, *x.shape), x.dtype) for x in leaves]
        for rows, leaf in zip(self._rows, leaves, strict=True):
            rows[self._filled] = leaf
        self._filled = (self._filled + 1) % self._period
        if not self._filled:
            kept = jax.tree.unflatten(structure, self._rows)
            bonus.update(kept.obs, kept.action, kept.next_obs, kept.terminated)
        return score
