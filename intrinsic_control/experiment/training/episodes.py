"""Raw returns of whole episodes, kept on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import counters
from intrinsic_control.types import Array, TimeStep, Trajectory, Transition

WINDOW = 100


class Episodes(NamedTuple):
    running: Array
    """[B]: the return so far of each unfinished episode."""
    recent: Array
    """[WINDOW]: a ring of finished episodes' returns."""
    finished: Array
    finished_laps: Array
    """With `finished`, a counter."""


def init(num_envs: int) -> Episodes:
    running, recent = (jnp.zeros(size, jnp.float32) for size in (num_envs, WINDOW))
    return Episodes(running, recent, jnp.int32(0), jnp.int32(0))


def count(episodes: Episodes) -> int:
    """How many have ended."""
    return int(counters.total(episodes.finished_laps, episodes.finished))


def raw(step: TimeStep | Transition, info: dict[str, Array]) -> tuple[Array, Array]:
    """The reward and the end that count for the score, where clipping or lives hide them."""
    return info.get("raw_reward", step.reward), info.get("game_over", step.done)


def update(episodes: Episodes, trajectory: Trajectory) -> Episodes:
    def once(episodes: Episodes, step: tuple[Array, Array]) -> tuple[Episodes, None]:
        reward, ended = step
        total = episodes.running + reward.astype(jnp.float32)
        order, number = jnp.cumsum(ended) - 1, ended.sum()
        first = episodes.finished_laps * (counters.LAP % WINDOW) + episodes.finished % WINDOW
        # More episodes than slots can end at once; two writes to a slot would be a race.
        slots = jnp.where(ended & (order < WINDOW), (first + order) % WINDOW, WINDOW)
        recent = episodes.recent.at[slots].set(total, mode="drop")
        laps, finished = counters.add(episodes.finished_laps, episodes.finished, number)
        return Episodes(jnp.where(ended, 0.0, total), recent, finished, laps), None

    return jax.lax.scan(once, episodes, raw(trajectory.transitions, trajectory.info))[0]


def mean_return(episodes: Episodes) -> float | None:
    """The mean over the last 100 episodes; None before any has ended, or if one is not finite."""
    recent, finished = np.asarray(episodes.recent), count(episodes)
    known = finished and np.isfinite(recent[:finished]).all()
    return float(recent[:finished].mean()) if known else None
