"""What JAX adds to envpool: `env.step` in a `scan` beside envpool's own loop, and an evaluation
beside the steps that its games have. They take turns, and the median counts."""

import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import envpool
import jax
import numpy as np
import tyro

from benchmarks import launch
from examples import feature_control
from intrinsic_control import envs, experiment

TASKS = "HalfCheetah-v4", "MiniGrid-DoorKey-8x8-v0", "PointMaze_UMaze-v3"


def seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - began


def stepping(task: str, num_envs: int, turns: int, steps: int = 200) -> list[str]:
    """Both keep each step's observation and reward."""
    pool, key = envpool.make_gymnasium(task, num_envs=num_envs), jax.random.key(0)
    draws = [pool.action_space.sample() for _ in range(steps * num_envs)]
    actions = np.reshape(draws, (steps, num_envs, *pool.action_space.shape))

    state: Any = None

    def once(state: Any, action: jax.Array) -> Any:
        state, timestep = env.step(key, state, action)
        return state, (timestep.obs, timestep.reward)

    def ours() -> Any:
        nonlocal state
        state, found = play(state, actions)
        return found

    def alone() -> None:
        [pool.step(action)[:2] for action in actions]

    with closing(envs.from_envpool(task, num_envs=num_envs, seed=0)) as env:
        play, state = jax.jit(partial(jax.lax.scan, once)), env.reset(key)[0]
        pool.reset()
        times = [(seconds(alone), seconds(ours)) for _ in range(turns + 1)][1:]
    rates = [steps * num_envs / statistics.median(x) for x in zip(*times, strict=True)]
    return [task, str(num_envs), *(f"{x:,.0f}" for x in rates), f"{rates[1] / rates[0]:.0%}"]


def evaluation(game: str, games: int) -> list[str]:
    """The untrained two-level agent, with the paper's network."""
    config, key = feature_control.Config(env=game, network="paper"), jax.random.key(0)
    with closing(config.make_fresh_env(games)) as env:
        policy = feature_control.make_agent(config, env).policy
        params = jax.jit(policy.init)(key, env.reset(key)[1])
        play = partial(experiment.evaluate, key, env, policy)
        whole, start = (
            jax.jit(partial(play, **x)).lower(params).compile()
            for x in ({"compact": True}, {"max_steps": 50})
        )
        began = time.perf_counter()
        lengths = np.asarray(whole(params).length)
        took = time.perf_counter() - began
        a_step = seconds(partial(start, params)) / 50 / games
    spent = took, a_step * lengths.sum(), a_step * games * lengths.max()
    return [game, f"{lengths.mean():.0f}", str(lengths.max()), *(f"{x:.1f} s" for x in spent)]


def main(
    parts: tuple[str, ...] = ("stepping", "evaluation"),
    sizes: tuple[int, ...] = (8, 32, 320),
    turns: int = 3,
    games: tuple[str, ...] = ("Breakout-v5",),
) -> None:
    if "stepping" in parts:
        header = ["Task", "Environments", "envpool, steps/s", "In `scan`", "Share"]
        launch.print_table(header, (stepping(x, n, turns) for x in TASKS for n in sizes))
    if "evaluation" in parts:
        header = ["100 games", "Mean length", "Longest", "Took", "Their steps", "All to the end"]
        launch.print_table(header, (evaluation(game, 100) for game in games))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
