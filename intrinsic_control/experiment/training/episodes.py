"""Raw returns of whole episodes, kept on the device."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import counters, trees
from intrinsic_control.types import Array, Env, Metrics, TimeStep, Trajectory, Transition

WINDOW = 100
INFO, _COUNTED = "info/", "episodes_with_info/"
_MOST_FLAGS = 64
_NO_RESULTS = {"raw_reward", "game_over", "discount", "task"}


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


def info_sums(env: Env, trajectory: Trajectory) -> Metrics:
    """The numbers and the flags in `info`, summed over the steps that end an episode."""
    ended, entries = raw(trajectory.transitions, trajectory.info)[1], {}
    for name, x in trees.named(trajectory.info).items():
        if x.shape == ended.shape and name not in _NO_RESULTS and not trees.is_key(x):
            entries[name] = x
        elif x.dtype == bool and x.shape[:-1] == ended.shape and x.shape[-1] <= _MOST_FLAGS:
            known = getattr(env, "achievements", ()) if name == "achieved" else ()
            labels = known or range(x.shape[-1])
            entries |= {f"{name}/{label}": x[..., n] for n, label in enumerate(labels)}
    if not entries:
        return {}
    values = jnp.stack(list(entries.values()), dtype=jnp.float32)
    counts = ended[None] & (jnp.abs(values) < 1e30)  # A NaN would pass for a divergence.
    sums = jnp.stack([jnp.where(counts, values, 0.0), counts]).sum((2, 3))
    return {
        prefix + name: sums[row, column]
        for row, prefix in enumerate((INFO, _COUNTED))
        for column, name in enumerate(entries)
    }


def averaged(sums: Mapping[str, Array], iterations: int) -> dict[str, float | None]:
    """Summed metrics by the iteration, and those of `info_sums` by the episode."""
    counts = {x: sums.get(x.replace(INFO, _COUNTED, 1)) for x in sums if x.startswith(INFO)}
    return {
        name: float(sums[name]) / float(count) if count else None
        for name in sums
        if not name.startswith(_COUNTED)
        for count in [iterations if counts.get(name) is None else counts[name]]
    }


def mean_return(episodes: Episodes) -> float | None:
    """The mean over the last 100 episodes; None before any has ended, or if one is not finite."""
    recent, finished = np.asarray(episodes.recent), count(episodes)
    known = finished and np.isfinite(recent[:finished]).all()
    return float(recent[:finished].mean()) if known else None
