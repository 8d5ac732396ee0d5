"""Bonuses for Stable-Baselines3: on its `VecEnv`, and on what its replay buffers sample."""

from typing import Any

import jax
import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack
from stable_baselines3.common.vec_env import unwrap_vec_wrapper as find_wrapper

from intrinsic_control._core import checks
from intrinsic_control.envs import host_arrays, spaces
from intrinsic_control.interop import vector_envs
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.stepwise import Stepwise
from intrinsic_control.types import Bonus, Tree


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
        self._calls = 0

    def __call__(self, *given: Any, **named: Any) -> Any:
        batch = type(self._buffer).sample(self._buffer, *given, **named)
        view = self._bonus._compiled.view

        def shaped(spec: Tree, value: Any) -> Tree:
            parts = spaces.arranged(spec, value)
            return jax.tree.map(
                lambda like, x: host_arrays.to_numpy(x).reshape(-1, *like.shape), spec, parts
            )

        obs, next_obs = (
            shaped(view.layout.source, x) for x in (batch.observations, batch.next_observations)
        )
        steps = obs, shaped(view.action_spec, batch.actions), next_obs, batch.dones[:, 0]
        scores = batch.rewards.new_tensor(self._bonus.score(*steps))
        if self._calls % self._period == 0:
            self._bonus.update(*steps)
        self._calls += 1
        return batch._replace(rewards=batch.rewards + self._weight * scores[:, None])
