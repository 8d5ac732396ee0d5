"""Transitions per second through score and update, beside RLeXplore at equal work.

Both sides get rollouts of 128 steps of 8 environments, embeddings of 128 numbers (32 for the
pseudo-counts and NGU, as RLeXplore has it), hidden layers of 256, and one pass in minibatches of
256. On frames, RLeXplore's encoders are given the layers of ours. They take turns in one process.

It needs `pip install torch termcolor nvidia-ml-py` and `pip install --no-deps rllte-core`.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import jax
import numpy as np
import tyro

from benchmarks import launch, rlexplore
from intrinsic_control import bonuses, networks, trees
from intrinsic_control.interop import NumpyBonus
from intrinsic_control.types import Bonus, Discrete, Transition

ACTIONS = Discrete(6)
OURS: dict[str, Callable[..., Bonus]] = {
    "RND": partial(bonuses.rnd, newest_frame=False),
    "ICM": partial(bonuses.icm, ACTIONS),
    "RIDE": partial(bonuses.ride, ACTIONS),
    "E3B": partial(bonuses.e3b, ACTIONS),
    "PseudoCounts": partial(bonuses.pseudo_counts, ACTIONS),
    "NGU": partial(bonuses.ngu, ACTIONS),
    "Disagreement": partial(bonuses.disagreement, ACTIONS),
    "RE3": partial(bonuses.re3, neighbours=5),
}
SPACES = {
    "vectors": gymnasium.spaces.Box(-np.inf, np.inf, (17,), np.float32),
    "frames": gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8),
}


def rollout(space: Any, steps: int, num_envs: int) -> Transition:
    """Random observations, in episodes of about 500 steps."""
    random = np.random.default_rng(0)
    obs = random.uniform(0, 255, (steps + 1, num_envs, *space.shape)).astype(space.dtype)
    done: Any = random.random((steps, num_envs)) < 1 / 500
    action = random.integers(ACTIONS.num_values, size=done.shape)
    return Transition(obs[:-1], action, done.astype(np.float32), obs[1:], done, done & False)


def in_jax(bonus: Bonus, steps: Transition) -> Callable[[], Any]:
    if steps.obs.ndim == 5:
        obs, next_obs = (np.moveaxis(x, 2, -1) for x in (steps.obs, steps.next_obs))
        steps = steps._replace(obs=obs, next_obs=next_obs)
    key, steps = jax.random.key(0), jax.device_put(steps)
    state = jax.jit(bonus.init)(key, trees.index(steps, 0))

    @partial(jax.jit, donate_argnums=0)
    def both(state: Any, steps: Transition) -> Any:
        return bonus.update(key, state, steps)[0], bonus.score(state, steps)

    def call() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(both(state, steps))

    return call


def in_numpy(bonus: Bonus, space: Any, steps: Transition) -> Callable[[], Any]:
    module = NumpyBonus(bonus, space, ACTIONS, num_envs=steps.reward.shape[1], channels="first")
    data = steps.obs, steps.action, steps.next_obs, steps.done
    return lambda: module.score_and_update(*data)


def seconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def row(kind: str, name: str, steps: int, num_envs: int) -> list[str]:
    data, rounds = rollout(SPACES[kind], steps, num_envs), 7 if kind == "vectors" else 3
    size = 32 if name in ("PseudoCounts", "NGU") else 128
    bonus = bonuses.normalized(OURS[name](encoder=networks.observation_encoder(size)))
    calls = [
        rlexplore.score_and_update(name, SPACES[kind], ACTIONS.num_values, size, data),
        in_jax(bonus, data),
        in_numpy(bonus, SPACES[kind], data),
    ]
    first, *later = [[seconds(call) for call in calls] for _ in range(1 + rounds)]
    peer, *ours = (data.reward.size / statistics.median(x) for x in zip(*later, strict=True))
    cells = [f"{rate:,.0f} ({rate / peer:.1f}×)" for rate in ours]
    return [kind, name, f"{peer:,.0f}", *cells, f"{first[2]:.1f} s"]


def main(
    kinds: tuple[str, ...] = tuple(SPACES),
    names: tuple[str, ...] = tuple(OURS),
    steps: int = 128,
    num_envs: int = 8,
) -> None:
    header = ["Input", "Bonus", "RLeXplore", "JAX", "NumPy", "First NumPy call"]
    launch.print_table(header, (row(x, name, steps, num_envs) for x in kinds for name in names))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
