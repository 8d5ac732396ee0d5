"""Worlds that report achievements: named events, each of which counts once in an episode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.types import Array, Env, TimeStep, Tree


@dataclass(frozen=True, kw_only=True)
class AchievementEnv(Env):
    """`obs["achieved"]` [K] says which achievements this episode has had so far, and
    `info["achieved"]` says the same of `final_obs`."""

    achievements: tuple[str, ...]
    """Their names."""


def with_achievements(env: Env, names: Sequence[str] | None = None) -> AchievementEnv:
    """Names the achievements of `env`, whose observations are dicts with the booleans "achieved"
    [K]. Each of those must stay true from the step in which it happens to the episode's end.

    By default they keep the names that they have, or else are called "0", "1" and so on.
    """
    spec = env.observation_spec
    flags = spec.get("achieved") if isinstance(spec, Mapping) else None
    if len(getattr(flags, "shape", ())) != 1 or np.dtype(getattr(flags, "dtype", int)) != bool:
        raise checks.UsageError(
            "this environment reports no achievements; its observations must be dicts whose "
            f'"achieved" is a vector of booleans, but that is {flags}'
        )
    (count,) = spec["achieved"].shape
    if names is None and isinstance(env, AchievementEnv):
        return env
    names = tuple(map(str, range(count)) if names is None else names)
    if not len(names) == len(set(names)) == count > 0:
        raise checks.UsageError(f"names must be {count} different names, but is {names}")

    def reported(timestep: TimeStep) -> TimeStep:
        return timestep._replace(info={**timestep.info, "achieved": timestep.final_obs["achieved"]})

    def reset(key: Array) -> tuple[Tree, TimeStep]:
        state, timestep = env.reset(key)
        return state, reported(timestep)

    def step(key: Array, state: Tree, action: Tree) -> tuple[Tree, TimeStep]:
        state, timestep = env.step(key, state, action)
        return state, reported(timestep)

    parts = {field.name: getattr(env, field.name) for field in fields(Env)}
    parts |= {"reset": reset, "step": step}
    if exchange := env.exchange:
        parts["exchange"] = lambda *given: reported(exchange(*given))
    return AchievementEnv(**parts, achievements=names)
