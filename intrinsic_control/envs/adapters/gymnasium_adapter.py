"""Gymnasium environments."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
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
from intrinsic_control.envs.adapters.seeds import Seeds, each_seed
from intrinsic_control.envs.adapters.shares import Shares, own_count
from intrinsic_control.envs.adapters.tally import Tally
from intrinsic_control.types import Box, Env, TimeStep, Tree


def from_gymnasium(
    name_or_factory: str | Callable[[], Any],
    *,
    num_envs: int,
    seed: Seeds,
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
    count, make = own_count(seed, num_envs), _maker(name_or_factory)
    samples = footprint.sample_within_room(count, lambda size: [make() for _ in range(size)])
    spare, tally = [env for sample in samples for env in sample], Tally(len(each_seed(seed)))
    names = (info,) if isinstance(info, str) else info

    def build(seeds: list[int], runs: list[int]) -> _Copies:
        with _off_the_accelerator():
            copies = [spare.pop(0) if spare else make() for _ in seeds]
        notes = [partial(tally.add, run) for run in runs]
        return _Copies(_checked(copies), seeds, notes, names, channels)

    env = hosted.hosted_env("a Gymnasium environment", Shares(build, seed, num_envs))
    return replace(env, episode_info=tally.take)


class _Copies:
    """`Simulators`, each of which gives the `info` of an episode's end to its own of `notes`."""

    def __init__(
        self,
        copies: list[Any],
        seeds: list[int],
        notes: Sequence[Callable[[Any], None]],
        names: tuple[str, ...],
        channels: str,
    ) -> None:
        self._copies, self._seeds, self._notes, first = copies, seeds, notes, copies[0]
        given, self.action_spec = map(spaces.to_spec, (first.observation_space, first.action_space))
        channels_first = frames.says_first(channels, given)
        stacks = first.has_wrapper_attr("stack_size")
        stack = first.get_wrapper_attr("stack_size") if stacks else 1
        stack = frames.usable_stack(stack, given, channels_first)
        self._layout = frames.Layout(given, channels_first, stack)
        self._action_spaces, self._observed = _leaves(first.action_space), partial(_observed, given)
        self.observation_spec, self.info_spec = self._layout.spec, dict.fromkeys(names, Box(()))

    def reset(self) -> TimeStep:
        pairs, self._seeds = zip_longest(self._copies, self._seeds), []
        with _off_the_accelerator():
            obs = self._joined([self._observed(env.reset(seed=own)[0]) for env, own in pairs])
        nothing: Any = np.zeros(len(self._copies))
        return TimeStep(obs, obs, nothing, nothing, nothing, dict.fromkeys(self.info_spec, nothing))

    def step(self, action: Tree, rows: np.ndarray | None) -> TimeStep:
        action = jax.tree.map(_own, self.action_spec, self._action_spaces, action)
        leaves, structure = jax.tree.flatten(action)
        actions = (jax.tree.unflatten(structure, row) for row in zip(*leaves, strict=True))
        playing = range(len(self._copies)) if rows is None else rows
        with _off_the_accelerator():
            steps = list(map(self._step_one, playing, actions, strict=True))
        obs, final_obs, numbers = zip(*steps, strict=True)
        reward, terminated, truncated, *entries = np.transpose(numbers)
        info = dict(zip(self.info_spec, entries, strict=True))
        obs, final_obs = self._joined(obs), self._joined(final_obs)
        return TimeStep(obs, final_obs, reward, terminated, truncated, info)

    def reseed(self, seeds: list[int]) -> None:
        self._seeds = seeds

    def picture(self) -> np.ndarray | None:
        if "rgb_array" not in self._copies[0].metadata.get("render_modes", ()):
            return None
        base = self._copies[0].unwrapped
        mode, base.render_mode = base.render_mode, "rgb_array"
        try:
            return base.render()
        finally:
            base.render_mode = mode

    def close(self) -> None:
        for env in self._copies:
            env.close()

    def _step_one(self, row: int, action: Tree) -> tuple[Tree, Tree, list[float]]:
        final_obs, reward, terminated, truncated, found = self._copies[row].step(action)
        named = {"reward": reward, "terminated": terminated, "truncated": truncated}
        named |= {f"info[{name!r}]": found.get(name, 0) for name in self.info_spec}
        # Both are copied first, since the reset may write into the same arrays.
        final_obs, numbers = self._observed(final_obs), [_number(*x) for x in named.items()]
        if not (numbers[1] or numbers[2]):
            return final_obs, final_obs, numbers
        self._notes[row](found)
        return self._observed(self._copies[row].reset()[0]), final_obs, numbers

    def _joined(self, rows: Sequence[Tree]) -> Tree:
        return self._layout.convert(jax.tree.map(lambda *leaves: np.array(leaves), *rows))


def _off_the_accelerator() -> AbstractContextManager[Any]:
    """A simulator that uses JAX would wait for the device that is waiting for it."""
    return jax.default_device("cpu")


def _maker(name_or_factory: str | Callable[[], Any]) -> Callable[[], Any]:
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

    return make


def _checked(copies: list[Any]) -> list[Any]:
    if len({id(env.unwrapped) for env in copies}) < len(copies):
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
