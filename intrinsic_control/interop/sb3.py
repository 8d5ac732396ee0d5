"""Bonuses for Stable-Baselines3: on its `VecEnv`, and on what its replay buffers sample."""

from typing import Any

import jax
import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack
from stable_baselines3.common.vec_env import unwrap_vec_wrapper as find_wrapper

from intrinsic_control._core import checks
from intrinsic_control.envs import spaces
from intrinsic_control.envs.host_arrays import Conformer, to_numpy
from intrinsic_control.interop import vector_envs
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.packing import pack
from intrinsic_control.interop.stepwise import Stepwise
from intrinsic_control.types import Bonus


class VecBonus(VecEnvWrapper):
    """What `AddBonus` makes of a `VecEnv`."""

    def __init__(
        self,
        env: VecEnv,
        bonus: str | Bonus,
        *,
        weight: float,
        update_every: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(env)
        checks.in_range(-np.inf, np.inf, weight=weight)
        self._specs = spaces.to_spec((env.observation_space, env.action_space))
        stacker: Any = find_wrapper(env, VecFrameStack)
        framed = any(len(leaf.shape) == 3 for leaf in jax.tree.leaves(self._specs[0]))
        if stacker and framed and settings.get("stack") is None:
            settings["stack"] = stacker.stacked_obs.n_stack
        self.weight = weight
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
        return obs, rewards + self.weight * scores, dones, infos


def rescore_replay(
    model: Any, bonus: str | Bonus, *, weight: float, update_every: int = 4, **settings: Any
) -> NumpyBonus:
    """Makes an off-policy `model` of Stable-Baselines3 add the bonus to each batch that it samples,
    so that no reward in replay is stale. The bonus learns from every `update_every`-th batch.

    `bonus` and `settings` are as for `NumpyBonus`, which this returns.
    """
    checks.count(update_every=update_every)
    checks.in_range(-np.inf, np.inf, weight=weight)
    buffer = getattr(model, "replay_buffer", None)
    if buffer is None:
        raise checks.UsageError("model has no replay buffer; for PPO or A2C, use AddBonus")
    if getattr(buffer, "n_steps", 1) > 1:
        raise checks.UsageError("n-step replay skips the steps to be scored; use AddBonus")
    seen, actions = model.observation_space, model.action_space
    if any(map(is_image_space, getattr(seen, "spaces", {"": seen}).values())):
        settings.setdefault("channels", "first")  # It has transposed them.
    scorer = NumpyBonus(bonus, seen, actions, num_envs=1, **settings)
    if scorer._compiled.per_env:
        raise checks.UsageError("this bonus remembers episodes, which replay has not; use AddBonus")
    buffer.sample = _Rescoring(buffer, scorer, weight, update_every)
    return scorer


class _Rescoring:
    def __init__(self, buffer: Any, bonus: NumpyBonus, weight: float, period: int) -> None:
        self._buffer, self._bonus, self._weight, self._period = buffer, bonus, weight, period
        self._calls, view = 0, bonus._compiled.view
        self._seen = Conformer(view.layout.source, "a sampled observation")
        self._actions = Conformer(view.action_spec, "a sampled action")

    def __call__(self, *given: Any, **named: Any) -> Any:
        batch, bonus = type(self._buffer).sample(self._buffer, *given, **named), self._bonus
        rows = (len(batch.dones),)
        row = [
            *self._seen.leaves(batch.observations, rows, reshape=np.reshape),
            *self._actions.leaves(batch.actions, rows, reshape=np.reshape),
            *self._seen.leaves(batch.next_observations, rows, reshape=np.reshape),
            to_numpy(batch.dones).ravel() > 0,
        ]
        if self._calls % self._period:
            scores = bonus._compiled.score_packed(bonus._state, pack(row))
        else:
            bonus._state, scores = bonus._compiled.score_and_update(bonus._state, pack(row))
        self._calls += 1
        paid = batch.rewards.new_tensor(self._weight * np.asarray(scores)[:, None])
        return batch._replace(rewards=batch.rewards + paid)
