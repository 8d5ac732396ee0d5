"""Adds a bonus to the rewards of a Gymnasium vector environment."""

from typing import Any

import jax
import numpy as np

from intrinsic_control import checks
from intrinsic_control.envs import spaces
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.types import Bonus, Tree

checks.extra("gymnasium")
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper  # noqa: E402


class AddBonus(VectorWrapper):
    """Each reward gains `weight` times the bonus, which learns as the steps go by.

    `info["bonus"]` is its score, and `info["raw_reward"]` the environment's own reward. Under
    next-step autoreset, the step that only resets earns nothing and teaches nothing. `bonus` and
    `settings` are as for `NumpyBonus`, which is kept as `self.bonus`.
    """

    def __init__(
        self, env: VectorEnv, bonus: str | Bonus, *, weight: float, **settings: Any
    ) -> None:
        super().__init__(env)
        checks.in_range(-np.inf, np.inf, weight=weight)
        # The metadata can be shared with another vector environment, which then overwrites it.
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        if mode is None:
            raise checks.UsageError('env.metadata has no "autoreset_mode"; say how env resets')
        self.weight, self._mode = weight, AutoresetMode(mode)
        own = env.single_observation_space, env.single_action_space
        self.bonus = NumpyBonus(bonus, *own, num_envs=env.num_envs, **settings)
        self._obs: Tree = None
        self._action: Tree = None
        self._ended = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        # Gymnasium takes the mask out of the options.
        restarted = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs = jax.tree.map(np.array, obs)
        if self._action is not None and (restarted & ~self._ended).any():
            self.bonus.update(obs, self._action, obs, restarted, mask=np.zeros_like(restarted))
        self._ended &= ~restarted
        return obs, info

    def step(self, actions: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        done = np.logical_or(terminated, truncated)
        real = ~self._ended | (self._mode != AutoresetMode.NEXT_STEP)
        produced = spaces.final_obs(obs, info) if self._mode == AutoresetMode.SAME_STEP else obs
        score = real * self.bonus.score(self._obs, actions, produced, done)
        self.bonus.update(self._obs, actions, produced, done, mask=real)
        # Copies, since an environment may write its next observation into the same arrays.
        self._obs, self._action = jax.tree.map(np.array, obs), actions
        self._ended = done & (self._mode != AutoresetMode.SAME_STEP)
        everywhere = np.ones_like(done)
        raw = {"raw_reward": reward, "_raw_reward": everywhere}
        info = raw | info | {"bonus": score, "_bonus": everywhere}
        return obs, reward + self.weight * score, terminated, truncated, info
