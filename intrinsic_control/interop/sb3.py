"""Adds a bonus to the rewards of a `VecEnv` of Stable-Baselines3."""

from typing import Any

import jax
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize
from stable_baselines3.common.vec_env import unwrap_vec_wrapper as find_wrapper

from intrinsic_control._core import checks
from intrinsic_control.envs import spaces
from intrinsic_control.interop import vector_envs
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.stepwise import RELABELLING, Stepwise
from intrinsic_control.interop.weighting import Weight, Weighted
from intrinsic_control.types import Bonus


class VecBonus(Weighted, VecEnvWrapper):
    """What `AddBonus` makes of a `VecEnv`."""

    def __init__(
        self,
        env: VecEnv,
        bonus: str | Bonus,
        *,
        weight: Weight = "auto",
        update_every: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(env)
        self.weight = weight
        self._specs = spaces.to_spec((env.observation_space, env.action_space))
        stacker: Any = find_wrapper(env, VecFrameStack)
        framed = any(len(leaf.shape) == 3 for leaf in jax.tree.leaves(self._specs[0]))
        if stacker and framed and settings.get("stack") is None:
            settings["stack"] = stacker.stacked_obs.n_stack
        self._raw = Weighted()  # It follows the rewards from before a normalizer.
        self._raw.weight = "auto"
        self._normalizer = find_wrapper(env, VecNormalize)
        self.bonus = NumpyBonus(bonus, *self._specs, num_envs=env.num_envs, **settings)
        self._stepwise = Stepwise(self.bonus, (env.num_envs,), update_every)

    def reset(self) -> Any:
        obs = self.venv.reset()
        self._stepwise.see(obs)
        self.bonus.end_episodes()
        return obs

    def step_async(self, actions: Any) -> None:
        self._stepwise.play(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        if np.count_nonzero(dones):
            last = {"final_obs": [info.get("terminal_observation") for info in infos]}
            produced = vector_envs.final_obs(self._specs[0], obs, dones, last)
            scores = self._stepwise.score(produced, dones)
            self._stepwise.see(obs)
        else:
            scores = self._stepwise.score(obs, dones)
        for info, reward, score in zip(infos, rewards.tolist(), scores.tolist(), strict=True):
            info.setdefault("raw_reward", reward)
            info["bonus"] = score
        if self._normalizer:  # An off-policy agent stores these, and not what `step` returns.
            raw = self._normalizer.old_reward
            weight = self._raw._weight_for(raw) if self._pay else self.weight
            self._normalizer.old_reward = raw + weight * scores
        return obs, rewards + self._weight_for(rewards) * scores, dones, infos

    def env_method(self, method_name: str, *given: Any, **named: Any) -> Any:
        if method_name == "compute_reward":
            raise checks.UsageError(RELABELLING)
        return super().env_method(method_name, *given, **named)
