"""Gymnasium environments."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control._core.checks import UsageError
from intrinsic_control._core.specs import Spec
from intrinsic_control.envs import footprint, host_arrays, spaces
from intrinsic_control.envs.adapters import frames, hosted
from intrinsic_control.envs.adapters.tally import Tally
from intrinsic_control.types import Box, Env, TimeStep, Tree


def from_gymnasium(
    name_or_factory: str | Callable[[], Any],
    *,
    num_envs: int,
    seed: hosted.Seeds,
    info: tuple[str, ...] = (),
    channels: str = "last",
) -> Env:
    """`num_envs` copies of a registered environment, or of what a function makes, stepped in turn.

    As with `from_envpool`, they live outside JAX, and `seed` decides their randomness.

    Args:
        info: names numbers to pass on from each step's info; a missing one is 0. Those of an
            episode's last step reach a run's metrics in any case.
        channels: "first" turns frames [C, H, W], such as a stack of grey ones, into [H, W, C].
    """
    copies = _make_all(name_or_factory, hosted.simulator_count(seed, num_envs))
    names, first = (info,) if isinstance(info, str) else info, copies[0]
    given, action_spec = map(spaces.to_spec, (first.observation_space, first.action_space))
    channels_first = frames.says_first(channels, given)
    stack = first.get_wrapper_attr("stack_size") if first.has_wrapper_attr("stack_size") else 1
    layout = frames.Layout(given, channels_first, frames.usable_stack(stack, given, channels_first))
    action_spaces, seeds = _leaves(first.action_space), hosted.simulator_seeds(seed, num_envs)
    observed, tally = partial(_observed, given), Tally(len(copies) // num_envs)

    def joined(rows: list[Tree]) -> Tree:
        return layout.convert(jax.tree.map(lambda *leaves: np.array(leaves), *rows))

    def reset() -> TimeStep:
        obs = joined([observed(env.reset(seed=own)[0]) for env, own in zip_longest(copies, seeds)])
        seeds.clear()
        nothing: Any = np.zeros(len(copies))
        return TimeStep(obs, obs, nothing, nothing, nothing, dict.fromkeys(names, nothing))

    def step_one(number: int, env: Any, action: Tree) -> tuple[Tree, Tree, list[float]]:
        final_obs, reward, terminated, truncated, found = env.step(action)
        numbers = {"reward": reward, "terminated": terminated, "truncated": truncated}
        numbers |= {f"info[{name!r}]": found.get(name, 0) for name in names}
        # Both are copied first, since the reset may write into the same arrays.
        final_obs, row = observed(final_obs), [_number(*named) for named in numbers.items()]
        if not (row[1] or row[2]):
            return final_obs, final_obs, row
        tally.add(number // num_envs, found)
        return observed(env.reset()[0]), final_obs, row

    def step(action: Tree) -> TimeStep:
        leaves, structure = jax.tree.flatten(jax.tree.map(_own, action_spec, action_spaces, action))
        actions = (jax.tree.unflatten(structure, row) for row in zip(*leaves, strict=True))
        obs, final_obs, rows = map(
            list, zip(*map(step_one, range(len(copies)), copies, actions, strict=True), strict=True)
        )
        reward, terminated, truncated, *entries = np.transpose(rows)
        found = dict(zip(names, entries, strict=True))
        return TimeStep(joined(obs), joined(final_obs), reward, terminated, truncated, found)

    def reseed(new: list[int]) -> None:
        seeds[:] = new

    def close() -> None:
        for env in copies:
            env.close()

    def picture(*_: Tree) -> np.ndarray | None:
        if "rgb_array" not in first.metadata.get("render_modes", ()):
            return None
        base, mode = first.unwrapped, first.unwrapped.render_mode
        base.render_mode = "rgb_array"
        try:
            return base.render()
        finally:
            base.render_mode = mode

    env = hosted.hosted_env(
        "a Gymnasium environment",
        reset=reset,
        step=step,
        reseed=reseed,
        close=close,
        observation_spec=layout.spec,
        action_spec=action_spec,
        info=dict.fromkeys(names, Box(())),
        num_envs=num_envs,
        seed=seed,
    )
    return replace(env, picture=picture, episode_info=tally.take)


def _make_all(name_or_factory: str | Callable[[], Any], count: int) -> list[Any]:
    gymnasium = checks.extra("gymnasium")
    if not (isinstance(name_or_factory, str) or callable(name_or_factory)):
        raise UsageError("name_or_factory must be a name, or a function that makes one env")

    def make() -> Any:
        try:
            env = (
                name_or_factory() if callable(name_or_factory) else gymnasium.make(name_or_factory)
            )
        except (gymnasium.error.Error, ModuleNotFoundError) as error:
            raise UsageError(f"{name_or_factory} cannot be made: {error}") from error
        if not isinstance(env, gymnasium.Env) or isinstance(env, gymnasium.vector.VectorEnv):
            raise UsageError(f"the factory must make one gymnasium.Env, not a {type(env).__name__}")
        return env

    samples = footprint.sample_within_room(count, lambda size: [make() for _ in range(size)])
    copies = [env for sample in samples for env in sample]
    copies += [make() for _ in range(count - len(copies))]
    if len({id(env.unwrapped) for env in copies}) < count:
        raise UsageError("the factory must make a new environment each time that it is called")
    for name in ("observation_space", "action_space"):
        if any(getattr(env, name) != getattr(copies[0], name) for env in copies[1:]):
            raise UsageError(f"the factory must give every environment the same {name}")
    return copies


def _leaves(space: Any) -> Tree:
    parts = getattr(space, "spaces", None)
    if parts is None:
        return space
    if isinstance(parts, dict):
        return {name: _leaves(part) for name, part in parts.items()}
    return spaces.arranged(parts, [_leaves(part) for part in parts])


def _own(spec: Spec, space: Any, action: np.ndarray) -> np.ndarray:
    """A batch of actions in the type of their space."""
    own = action.astype(space.dtype)
    if isinstance(spec, Box) and action.dtype != space.dtype and own.dtype.kind == "f":
        # A bound in 32 bits may lie just outside the one that it was rounded from.
        own = np.where(
            action == spec.low, space.low, np.where(action == spec.high, space.high, own)
        )
        return np.where(np.isinf(action), action, own)
    return own


def _observed(spec: Tree, obs: Any) -> Tree:
    def copied(like: Spec, leaf: Any) -> np.ndarray:
        array = np.array(leaf)
        if array.shape != like.shape and not array.size == 1 == np.prod(like.shape):
            raise ValueError(f"expected the shape {like.shape}, but got {array.shape}")
        host_arrays.check_categories("its categories", like, array)
        return array.reshape(like.shape)

    try:
        return jax.tree.map(copied, spec, spaces.arranged(spec, obs))
    except (TypeError, ValueError) as error:
        raise UsageError(f"an observation does not fit observation_space: {error}") from error


def _number(name: str, value: Any) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be one number, but is {value!r}") from error
