"""Training speed on Montezuma's Revenge: the two-level agent, the emulator alone, and PyTorch.

Each contender runs in a process of its own. They take turns, so that a machine whose speed drifts
treats all alike. PyTorch is tried in four settings, and its best one counts.
"""

import dataclasses
import importlib.util
import itertools
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import envpool
import jax
import numpy as np
import tyro

from examples import feature_control
from intrinsic_control import envs, experiment

Work = Iterator[int]
"""Trains for a while at each `next`, and gives the environment steps that it took."""
_work: Work


@dataclasses.dataclass(frozen=True)
class Settings:
    num_envs: int = 32
    bptt: int = 20
    learner: str = "a2c"
    control: str = "feature"
    rounds: int = 5
    seconds: float = 3.0
    """Of each contender's turn."""
    torch: bool = True
    overlap: bool = False
    """Also time the agent acting for half of the games while the other half is emulated."""


def two_level(config: feature_control.Config, *, overlap: bool) -> Work:
    env = envs.from_envpool(
        config.env, num_envs=config.num_envs, seed=0, overlap=overlap, **envs.FEATURE_CONTROL_ATARI
    )
    trainer = experiment.trainer(env, feature_control.make_agent(config, env))
    key, advance = jax.random.key(0), jax.jit(trainer.advance, donate_argnums=1)
    state, stride = jax.jit(trainer.init)(key), max(2000 // trainer.steps_per_iteration, 1)
    for until in itertools.count(stride, stride):
        state = jax.block_until_ready(advance(key, state, until))
        yield stride * trainer.steps_per_iteration


def bare_pool(config: feature_control.Config) -> Any:
    seeds = envs.simulator_seeds(0, config.num_envs)
    return envpool.make_gymnasium(
        config.env, num_envs=config.num_envs, env_seed=seeds, **envs.FEATURE_CONTROL_ATARI
    )


def emulator(config: feature_control.Config) -> Work:
    pool, random = bare_pool(config), np.random.default_rng(0)
    pool.reset()
    while True:
        pool.step(random.integers(pool.action_space.n, size=config.num_envs))
        yield config.num_envs


def pytorch(config: feature_control.Config, **settings: Any) -> Work:
    from benchmarks import torch_atari

    settings |= {"bptt": config.bptt, "ppo_epochs": config.epochs * (config.learner == "ppo")}
    for _ in torch_atari.iterations(bare_pool(config), **settings):
        yield config.num_envs * config.bptt


def warm_up(make: Callable[[], Work]) -> None:
    global _work
    _work = make()
    next(_work)


def take_turn(seconds: float) -> tuple[float, float]:
    """Steps per second, and the process's peak memory in GB."""
    steps, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        steps += next(_work)
    return steps / elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(settings: Settings) -> None:
    config = feature_control.Config(
        num_envs=settings.num_envs,
        bptt=settings.bptt,
        learner=settings.learner,
        control=settings.control,
        network="paper",
    )
    contenders = {
        "emulator": partial(emulator, config),
        "two-level": partial(two_level, config, overlap=False),
    }
    if settings.overlap:
        contenders["two-level, overlap"] = partial(two_level, config, overlap=True)
    if settings.torch and not importlib.util.find_spec("torch"):
        raise SystemExit("error: the peer needs `pip install torch`; or give --no-torch")
    if settings.torch:
        for threads, last in itertools.product({1, len(os.sched_getaffinity(0))}, (False, True)):
            name = f"pytorch threads={threads} channels_last={last}"
            contenders[name] = partial(pytorch, config, threads=threads, channels_last=last)

    spawn = multiprocessing.get_context("spawn")
    processes = {name: ProcessPoolExecutor(1, spawn) for name in contenders}
    for started in [processes[name].submit(warm_up, make) for name, make in contenders.items()]:
        started.result()
    turns: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    for _, name in itertools.product(range(settings.rounds), contenders):
        turns[name].append(processes[name].submit(take_turn, settings.seconds).result())

    print(settings)
    speeds = {name: statistics.median(speed for speed, _ in turns[name]) for name in turns}
    for name, speed in speeds.items():
        share, memory = speed / speeds["emulator"], turns[name][-1][1]
        print(f"{name:40} {speed:7,.0f} steps/s  {share:4.0%} of emulator  {memory:.1f} GB")
    if settings.torch:
        peer = max(speed for name, speed in speeds.items() if name.startswith("pytorch"))
        for name in (name for name in speeds if name.startswith("two-level")):
            print(f"{name} / best PyTorch: {speeds[name] / peer:.2f}")


if __name__ == "__main__":
    main(tyro.cli(Settings))
