"""Adds a bonus to the rewards of one Gymnasium environment."""

from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs import spaces
from intrinsic_control.interop import vector_envs
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.stepwise import Stepwise
from intrinsic_control.types import Bonus, Tree

checks.extra("gymnasium")
from gymnasium import Env, Wrapper  # noqa: E402


class BonusWrapper(Wrapper):
    """What `AddBonus` makes of a single environment."""

    def __init__(
        self,
        env: Env,
        bonus: str | Bonus,
        *,
        weight: float,
        update_every: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(env)
        checks.in_range(-np.inf, np.inf, weight=weight)
        self._specs = spaces.to_spec((env.observation_space, env.action_space))
        size = env.get_wrapper_attr("stack_size") if env.has_wrapper_attr("stack_size") else 1
        settings = vector_envs.with_stack(settings, self._specs[0], size)
        self.weight, self.bonus = weight, NumpyBonus(bonus, *self._specs, num_envs=1, **settings)
        self._stepwise = Stepwise(self.bonus, 1, update_every)
        self._obs: Tree = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs = _batch(self._specs[0], obs)
        self.bonus.end_episodes()
        return obs, info

    def step(self, action: Any) -> Any:
        if self._obs is None:
            raise checks.UsageError("call reset before the first step")
        played = _batch(self._specs[1], action)  # A copy, since it may be clipped in place.
        obs, reward, terminated, truncated, info = self.env.step(action)
        before, self._obs = self._obs, _batch(self._specs[0], obs)
        done = np.array([bool(terminated or truncated)])
        score = float(self._stepwise.score(before, played, self._obs, done)[0])
        info = {"raw_reward": reward, **info, "bonus": score}
        return obs, float(reward) + self.weight * score, terminated, truncated, info


def _batch(spec: Tree, value: Any) -> Tree:
    return jax.tree.map(lambda leaf: leaf[None], vector_envs.copied(spec, value))
