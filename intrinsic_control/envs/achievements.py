"""Worlds that report achievements: named events, each of which counts once in an episode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs.batching import within
from intrinsic_control.types import Array, Env, TimeStep, Tree


@dataclass(frozen=True, kw_only=True)
class AchievementEnv(Env):
    """`obs["achieved"]` [K] says which achievements this episode has had so far, and
    `info["achieved"]` says the same of `final_obs`."""

    achievements: tuple[str, ...]
    """Their names."""


def with_achievements(env: Env, names: Sequence[str] | None = None) -> AchievementEnv:
    """Names the achievements of `env`, whose observations are dicts with the booleans "achieved"
    [K]. One that has been true stays so to the episode's end.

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

    def reset(key: Array) -> tuple[Tree, TimeStep]:
        state, first = env.reset(key)
        return (state, first.obs["achieved"]), first

    def step(key: Array, state: Tree, action: Tree) -> tuple[Tree, TimeStep]:
        inner, result = env.step(key, state[0], action)
        had = state[1] | result.final_obs["achieved"]
        has = jnp.where(result.done[:, None], result.obs["achieved"], had)
        obs, final_obs = {**result.obs, "achieved": has}, {**result.final_obs, "achieved": had}
        return (inner, has), result._replace(obs=obs, final_obs=final_obs)

    specs = {"observation_spec": spec, "action_spec": env.action_spec}
    return reported(Env(**within(env), **specs, reset=reset, step=step), names)


def reported(env: Env, names: Sequence[str]) -> AchievementEnv:
    """As `with_achievements`, for a world whose flags last by themselves."""

    def told(state: Tree, timestep: TimeStep) -> tuple[Tree, TimeStep]:
        info = {**timestep.info, "achieved": timestep.final_obs["achieved"]}
        return state, timestep._replace(info=info)

    parts = {field.name: getattr(env, field.name) for field in fields(Env)}
    parts["reset"] = lambda key: told(*env.reset(key))
    parts["step"] = lambda key, state, action: told(*env.step(key, state, action))
    return AchievementEnv(**parts, achievements=tuple(names))
