"""Adds a bonus to the rewards of a Gymnasium vector environment."""

from copy import deepcopy
from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs import host_arrays, spaces
from intrinsic_control.interop import vector_envs
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.single_wrapper import BonusWrapper
from intrinsic_control.interop.weighting import Weight, Weighted
from intrinsic_control.types import Bonus, Tree

checks.extra("gymnasium")
from gymnasium.vector import AutoresetMode, VectorWrapper  # noqa: E402


class AddBonus(Weighted, VectorWrapper):
    """Each reward gains `weight` times the bonus, which learns as the steps go by.
    By default the weight follows the task's rewards, as in `bonuses.auto_weighted`.

    `info["bonus"]` is its score, and `info["raw_reward"]` the environment's own reward. Under
    next-step autoreset, the step that only resets earns nothing and teaches nothing. `bonus` and
    `settings` are as for `NumpyBonus`, which is kept as `self.bonus`; `stack` is by default what
    `FrameStackObservation`, envpool or ale-py declares.

    `env` is a Gymnasium vector environment, a single one, or a `VecEnv` of Stable-Baselines3, and
    the result is of the same kind. The last two take `update_every`: the bonus learns from so many
    steps at once, by default from 64 transitions.
    """

    def __new__(cls, env: Any = None, *given: Any, **named: Any) -> Any:
        if vector_envs.is_single(env):
            return BonusWrapper(env, *given, **named)
        if any(x.__module__.startswith("stable_baselines3.") for x in type(env).__mro__):
            from intrinsic_control.interop.sb3 import VecBonus  # It imports PyTorch.

            return VecBonus(env, *given, **named)
        return super().__new__(cls)

    def __init__(
        self, env: Any, bonus: str | Bonus, *, weight: Weight = "auto", **settings: Any
    ) -> None:
        self.weight, self._mode = weight, vector_envs.autoreset_mode(env)
        super().__init__(env)
        if settings.pop("update_every", 1) not in (1, None):
            raise checks.UsageError("a Gymnasium vector environment has no update_every but 1")
        specs = spaces.to_spec((env.single_observation_space, env.single_action_space))
        self._obs_spec, self._actions = specs[0], host_arrays.Conformer(specs[1], "action")
        settings = vector_envs.with_stack(settings, self._obs_spec, vector_envs.declared_stack(env))
        self.bonus = NumpyBonus(bonus, *specs, num_envs=env.num_envs, **settings)
        self._obs: Tree = None
        self._ended = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        # Gymnasium takes the mask out of the options.
        restarted = np.array((options or {}).get("reset_mask", np.ones(self.num_envs)), bool)
        if self._obs is None and not restarted.all():
            raise checks.UsageError("the first reset must be of all environments")
        obs, info = self.env.reset(seed=seed, options=options)
        first = vector_envs.copied(self._obs_spec, obs)
        if restarted.all():
            self._obs = first
        else:
            for leaf, rows in zip(jax.tree.leaves(self._obs), jax.tree.leaves(first), strict=True):
                # envpool returns only the environments that it has reset.
                leaf[restarted] = rows[restarted] if len(rows) == len(leaf) else rows
        self.bonus.end_episodes(restarted)
        self._ended &= ~restarted
        return obs, info

    def step(self, actions: Any) -> Any:
        if self._obs is None:
            raise checks.UsageError("call reset before the first step")
        real = ~self._ended | (self._mode != AutoresetMode.NEXT_STEP)
        # A copy, since an environment may clip its action in place.
        played = deepcopy(self._actions(actions, real))
        if self.bonus._loaded.any():  # The episodes in a file are not those that are under way.
            self.bonus.end_episodes(self.bonus._loaded)
        with vector_envs.keeping_final_obs(self.env):
            obs, reward, terminated, truncated, info = self.env.step(actions)
        done = np.logical_or(*map(host_arrays.to_numpy, (terminated, truncated)))
        before, self._obs = self._obs, vector_envs.copied(self._obs_spec, obs)
        self._ended, produced = done & (self._mode != AutoresetMode.SAME_STEP), self._obs
        if self._mode == AutoresetMode.SAME_STEP:
            produced = vector_envs.final_obs(self._obs_spec, self._obs, done, info)
        score = np.where(real, self.bonus.score_and_update(before, played, produced, done, real), 0)
        raw = {"raw_reward": deepcopy(reward), "_raw_reward": np.ones_like(done)}
        info = raw | info | {"bonus": score, "_bonus": np.ones_like(done)}
        return obs, reward + self._weight_for(reward, real) * score, terminated, truncated, info
