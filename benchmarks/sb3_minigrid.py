"""Stable-Baselines3's PPO on a MiniGrid task: alone, with `interop.AddBonus`, and with RLeXplore.

Each seed's result is kept in --out, so the command resumes. It needs `pip install
stable-baselines3 termcolor nvidia-ml-py` and `pip install --no-deps rllte-core`.
"""

import json
from collections import deque
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
import torch
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv

from benchmarks import launch, rlexplore
from intrinsic_control import envs, interop

NUM_ENVS, ROLLOUT, KINDS = 32, 64, (11, 6, 3)
VIEW = gymnasium.spaces.Box(0, 10, (7, 7, 3), np.int64)


class MiniGrid(VecEnv):
    """envpool's task, with only its view. It keeps the last 100 episodes' successes."""

    def __init__(self, name: str, seed: int) -> None:
        self.env, self.key = envs.make(name, num_envs=NUM_ENVS, seed=seed), jax.random.key(0)
        self.successes = deque([False] * 100, 100)
        super().__init__(NUM_ENVS, VIEW, gymnasium.spaces.Discrete(7))

    def reset(self) -> np.ndarray:
        self.state, first = self.env.reset(self.key)
        return np.array(first.obs["image"], np.int64)

    def step_async(self, actions: np.ndarray) -> None:
        self.state, self.result = self.env.step(self.key, self.state, actions)

    def step_wait(self) -> Any:
        step = jax.device_get(self.result)
        infos: list[dict[str, Any]] = [{} for _ in range(NUM_ENVS)]
        for n in np.flatnonzero(step.done):
            infos[n]["terminal_observation"] = step.final_obs["image"][n].astype(np.int64)
            infos[n]["TimeLimit.truncated"] = not step.terminated[n]
            self.successes.append(step.reward[n] > 0)
        return step.obs["image"].astype(np.int64), step.reward.copy(), step.done, infos

    def close(self) -> None:
        self.env.close()

    def get_attr(self, *_: Any, **__: Any) -> list[Any]:
        return [None] * NUM_ENVS

    set_attr = env_method = env_is_wrapped = get_attr


class OneHot(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        super().__init__(space, 49 * sum(KINDS))
        self.offsets = torch.tensor(np.cumsum(KINDS) - KINDS)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        blank = torch.zeros((*obs.shape[:-1], sum(KINDS)))
        return blank.scatter_(-1, obs.long() + self.offsets, 1.0).flatten(1)


class UntilSolved(BaseCallback):
    def __init__(self, task: MiniGrid) -> None:
        super().__init__()
        self.task = task

    def _on_step(self) -> bool:
        return sum(self.task.successes) < 90


class Peer(BaseCallback):
    """RLeXplore scores a whole rollout, whose advantages are then computed again."""

    def __init__(self, name: str, weight: float) -> None:
        super().__init__()
        self.bonus = rlexplore.for_training(name, VIEW, 7, NUM_ENVS, weight)
        self.steps: list[dict[str, torch.Tensor]] = []

    def _on_step(self) -> bool:
        now = self.locals
        results = zip(now["infos"], now["new_obs"], strict=True)
        produced = np.stack([info.get("terminal_observation", obs) for info, obs in results])
        step = {
            "observations": np.reshape(self.model._last_obs, (NUM_ENVS, -1)),
            "actions": now["actions"],
            "rewards": now["rewards"],
            "terminateds": now["dones"],
            "truncateds": now["dones"] & False,
            "next_observations": produced.reshape(NUM_ENVS, -1),
        }
        self.steps.append({name: torch.tensor(x).float() for name, x in step.items()})
        self.bonus.watch(**self.steps[-1])
        return True

    def _on_rollout_end(self) -> None:
        steps, self.steps, buffer = self.steps, [], self.locals["rollout_buffer"]
        samples = {name: torch.stack([step[name] for step in steps]) for name in steps[0]}
        buffer.rewards += self.bonus.compute(samples).numpy()
        buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])


def train(name: str, method: str, seed: int, steps: int) -> dict[str, float]:
    torch.manual_seed(seed)
    task = MiniGrid(name, seed)
    env, callbacks = task, [UntilSolved(task)]
    if method.startswith("rlexplore:"):
        _, bonus, weight = method.split(":")
        callbacks.append(Peer(bonus, float(weight)))
    elif method != "none":
        bonus, _, weight = method.partition(":")
        env = interop.AddBonus(
            task, bonus, weight=float(weight) if weight else "auto", channels="last", seed=seed
        )
    settings = {"n_steps": ROLLOUT, "batch_size": 512, "n_epochs": 4, "learning_rate": 1e-3}
    features = {"features_extractor_class": OneHot}
    model = PPO("MlpPolicy", env, ent_coef=0.02, policy_kwargs=features, seed=seed, **settings)
    model.learn(steps, callbacks)
    task.close()
    return {"steps": model.num_timesteps, "success": float(np.mean(task.successes))}


def main(
    out: Path = Path("runs/sb3_minigrid"),
    env: str = "MiniGrid-KeyCorridorS3R3-v0",
    methods: tuple[str, ...] = ("none", "novel-atoms", "e3b:0.003", "rlexplore:E3B:0.003"),
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    steps: int = 500_000,
) -> None:
    """A method is none, our NAME[:WEIGHT], or rlexplore:NAME:WEIGHT. Runs stop at 90% success."""
    torch.set_num_threads(1)
    out.mkdir(parents=True, exist_ok=True)
    table = []
    for method in methods:
        table.append([method])
        for seed in seeds:
            file = out / f"{env}-{method.replace(':', '-')}-{steps}-{seed}.json"
            if not file.exists():
                file.write_text(json.dumps(train(env, method, seed, steps)))
            table[-1].append("{success:.2f} at {steps:,}".format(**json.loads(file.read_text())))
    launch.print_table(["Bonus", *(f"seed {seed}" for seed in seeds)], table)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
