"""Gives a Stable-Baselines3 agent a bonus. It needs `pip install stable-baselines3`."""

from typing import Any

import numpy as np
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from intrinsic_control.interop import NumpyBonus


class Curiosity(BaseCallback):
    def __init__(self, bonus: NumpyBonus, weight: float) -> None:
        super().__init__()
        self.bonus, self.weight = bonus, weight

    def _on_step(self) -> bool:
        now: dict[str, Any] = self.locals
        results = zip(now["infos"], now["new_obs"], strict=True)
        produced = np.stack([info.get("terminal_observation", obs) for info, obs in results])
        step = self.model._last_obs, now["clipped_actions"], produced, now["dones"]
        now["rewards"] += self.weight * self.bonus.score_and_update(*step)
        return True


def main(
    env: str = "Acrobot-v1",
    bonus: str = "rnd",
    weight: float = 0.01,
    steps: int = 50_000,
    seed: int = 0,
) -> PPO:
    """Trains PPO with a bonus, and prints its mean return without one."""
    envs = make_vec_env(env, n_envs=8, seed=seed)
    module = NumpyBonus(bonus, envs.observation_space, envs.action_space, num_envs=8, seed=seed)
    model = PPO("MlpPolicy", envs, n_steps=128, seed=seed).learn(steps, Curiosity(module, weight))
    print(evaluate_policy(model, make_vec_env(env, n_envs=8, seed=seed + 8))[0])
    return model


if __name__ == "__main__":
    tyro.cli(main)
