"""Uses trained agents and bonuses with Gymnasium, PyTorch and Stable-Baselines3, and times that.

It needs `pip install stable-baselines3`. Finished runs are kept in --out. Each part prints a table.
"""

import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
import torch
import tyro
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from benchmarks import launch
from intrinsic_control import checks, envs, experiment, interop

Rows = Iterator[list[str]]
AGENTS = {
    "sac": ("examples.sac", "Pendulum-v1", 20_000),
    "feudal": ("examples.feudal --env=CartPole-v1", "CartPole-v1", 200_000),
    "skills": ("examples.skills --manager-steps=0", "PointMass", 200_000),
    "planning": ("examples.control_what_you_can --evaluation-episodes=20", "arena", 250_000),
}


def trained(out: Path, name: str, seeds: tuple[int, ...]) -> list[experiment.RunFolder]:
    command, _, steps = AGENTS[name]
    return launch.train_all({name: command}, out=out, seeds=seeds, steps=steps, jobs=1)[name]


def microseconds(call: Callable[[], Any]) -> str:
    call()
    return f"{1e6 * statistics.median(timeit.repeat(call, number=50, repeat=9)) / 50:,.0f} µs"


def acting(out: Path, seeds: tuple[int, ...]) -> Rows:
    """Loaded policies in a Gymnasium loop; the planning agent is told to move the heavy object."""
    yield ["Agent", "Load and first action", "An action", "Each of 64", "In training", "Loaded"]
    for name, (_, task, _) in AGENTS.items():
        (folder,), plans = trained(out, name, seeds[:1]), name == "planning"
        world = envs.arena(num_envs=1, action_repeat=16) if plans else task
        env = gymnasium.make(task) if "-v" in task else interop.to_gymnasium(world)
        obs, began = env.reset(seed=0)[0], time.perf_counter()
        policy = interop.load_policy(folder.path)
        policy.act(obs)
        loading, returns = f"{time.perf_counter() - began:.1f} s", []
        batch = interop.load_policy(folder.path, num_envs=64)
        many = jax.tree.map(lambda x: np.repeat(x[None], 64, 0), obs)
        each = float(microseconds(partial(batch.act, many))[:-3].replace(",", "")) / 64
        times = microseconds(partial(policy.act, obs)), f"{each:.0f} µs"
        for seed in range(40):
            obs, reward, done, total = env.reset(seed=seed)[0], 0.0, False, 0.0
            policy.reset("heavy" if plans else None)
            while not done:
                obs, paid, terminated, truncated, info = env.step(policy.act(obs, reward))
                reward, done = float(paid), terminated or truncated
                total += reward
            returns.append(info["success"] if plans else total)
        summary = folder.summary()
        own = summary["success"]["heavy"] if plans else summary["episode_return"]
        yield [name, loading, *times, f"{own:.4g}", f"{np.mean(returns):.4g}"]


def warm_start(out: Path, seeds: tuple[int, ...]) -> Rows:
    """SAC from gravity 10 on gravity 14: the return after 2,000, 4,000 and 6,000 steps."""
    trained(out, "sac", seeds)
    heavy = "examples.sac --env-options g=14 --report-every=2000 --evaluation-episodes=50"
    commands = {"scratch": heavy, "warm": f"{heavy} --init-from={out.resolve()}/sac-{{seed}}"}
    yield ["Start", *(f"Seed {seed}" for seed in seeds)]
    for name, runs in launch.train_all(commands, out=out, seeds=seeds, steps=6000, jobs=1).items():
        yield [name, *(" ".join(f"{x['episode_return']:.0f}" for x in y.metrics()) for y in runs)]


def wrapper_cost(out: Path, seeds: tuple[int, ...]) -> Rows:
    """DQN's steps per second on CartPole, at its default settings: the median of five turns."""

    def model(bonus: str, way: str) -> DQN:
        env: Any = make_vec_env("CartPole-v1") if way == "VecEnv" else gymnasium.make("CartPole-v1")
        wraps = bonus and way != "replay"
        made = DQN("MlpPolicy", interop.AddBonus(env, bonus, weight=0.01) if wraps else env, seed=0)
        if way == "replay":
            interop.rescore_replay(made, bonus, weight=0.01)
        return made.learn(1000)

    ways = [("", "single"), ("rnd", "single"), ("rnd", "VecEnv"), ("rnd", "replay")]
    ways += [("icm", "single"), ("re3", "single"), ("e3b", "single")]
    models, rates = [model(*way) for way in ways], np.zeros((5, len(ways)))
    for turn, column in np.ndindex(rates.shape):
        began = time.perf_counter()
        models[column].learn(2000, reset_num_timesteps=False)
        rates[turn, column] = 2000 / (time.perf_counter() - began)
    yield ["Bonus", "Through", "Steps/s", "Cost"]
    costs = 1 - np.median(rates / rates[:, :1], axis=0)
    for (bonus, way), rate, cost in zip(ways, np.median(rates, axis=0), costs, strict=True):
        yield [bonus or "none", way, f"{rate:,.0f}", f"{cost:.0%}"]


def manager(out: Path, seeds: tuple[int, ...]) -> Rows:
    """PPO over frozen skills on PointMass: the steps at the goal, of 50."""
    yield ["Seed", "Before", "After 30,000 options"]
    for seed, folder in zip(seeds, trained(out, "skills", seeds), strict=True):
        skills = interop.load_policy(folder.path)
        env = Monitor(interop.OptionEnv(interop.to_gymnasium("PointMass"), skills, steps=5))
        model = PPO("MultiInputPolicy", env, seed=seed)
        scores = (evaluate_policy(model.learn(x) if x else model, env, 100)[0] for x in (0, 30_000))
        yield [str(seed), *(f"{x:.1f}" for x in scores)]


def curious_sac(out: Path, seeds: tuple[int, ...]) -> Rows:
    """SAC on MountainCarContinuous: the training episodes that reach the flag in 15,000 steps."""
    yield ["Bonus", *(f"Seed {seed}" for seed in seeds)]
    for bonus in ("", "rnd"):
        wins = []
        for seed in seeds:
            env = Monitor(gymnasium.make("MountainCarContinuous-v0"))
            model = SAC("MlpPolicy", env, seed=seed, policy_kwargs={"net_arch": [64, 64]})
            if bonus:
                interop.rescore_replay(model, bonus, weight=0.1, seed=seed)
            model.learn(15_000)
            wins.append(sum(length < 999 for length in env.get_episode_lengths()))
        yield [bonus or "none", *map(str, wins)]


def pixel_control(out: Path, seeds: tuple[int, ...]) -> Rows:
    """On tensors of 84 × 84 colour frames, channels first, beside the same in PyTorch."""

    def in_torch(before: Any, after: Any) -> Any:
        squares = (after.float() - before.float()).square_()
        patches = torch.nn.functional.avg_pool2d(squares, 14).sum(1).flatten(1)
        return patches / patches.sum(1, keepdim=True)

    yield ["Frames", "Ours", "PyTorch"]
    for count in (32, 640):
        pair = torch.randint(256, (2, count, 3, 84, 84), dtype=torch.uint8)
        ours = partial(interop.rewards.pixel_control, *pair, channels="first")
        torch.testing.assert_close(ours(), in_torch(*pair))
        yield [str(count), microseconds(ours), microseconds(partial(in_torch, *pair))]


PARTS = {
    x.__name__: x for x in (acting, warm_start, wrapper_cost, manager, curious_sac, pixel_control)
}


def main(
    out: Path = Path("runs/other_tools"),
    parts: tuple[str, ...] = tuple(PARTS),
    seeds: tuple[int, ...] = (0, 1, 2),
) -> None:
    for name in parts:
        rows = [*PARTS.values()][checks.choice("parts", name, [*PARTS])](out, seeds)
        launch.print_table(next(rows), rows)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
