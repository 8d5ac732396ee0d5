"""What a bonus sees of a user's spaces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np

from intrinsic_control._core import checks, observations
from intrinsic_control._core.specs import Spec
from intrinsic_control.envs import host_arrays, spaces
from intrinsic_control.envs.adapters import frames
from intrinsic_control.interop.packing import Packed
from intrinsic_control.types import Box, Discrete, Transition, Tree


@dataclass(frozen=True)
class View:
    """Frames get their channels last, and a `Discrete` observation from 0 becomes one-hot."""

    layout: frames.Layout
    action_spec: Tree

    @classmethod
    def of(
        cls, observation_space: Any, action_space: Any, channels: str | None, stack: int | None
    ) -> Self:
        given = spaces.to_spec(observation_space)
        for leaf in jax.tree.leaves(given):
            if len(leaf.shape) == 3 and channels is None:
                raise checks.UsageError(
                    f'observations have shape {leaf.shape}; give channels="first" or "last"'
                )
        stack = 1 if stack is None else stack
        checks.count(stack=stack)
        layout = frames.Layout(given, frames.says_first(channels, given), stack)
        if stack > 1 and all(getattr(x, "stack", 1) != stack for x in jax.tree.leaves(layout.spec)):
            shapes = jax.tree.map(lambda leaf: list(leaf.shape), given)
            raise checks.UsageError(f"stack is {stack}, but {shapes} is no stack of so many frames")
        return cls(layout, spaces.to_spec(action_space))

    @property
    def observation_spec(self) -> Tree:
        """The spec of what is `seen`."""

        def seen(leaf: Spec) -> Spec:
            return Box((leaf.num_values,), 0.0, 1.0) if _is_one_hot(leaf) else leaf  # type: ignore[union-attr]

        return jax.tree.map(seen, self.layout.spec)

    def seen(self, steps: Transition) -> Transition:
        def encoded(spec: Any, leaf: Any) -> Any:
            return observations.one_hot(spec, leaf) if _is_one_hot(spec) else leaf

        obs, next_obs = (
            jax.tree.map(encoded, self.layout.source, self.layout.convert(x))
            for x in (steps.obs, steps.next_obs)
        )
        return steps._replace(obs=obs, next_obs=next_obs)

    def steps(
        self, obs: Tree, action: Tree, next_obs: Tree, done: np.ndarray, mask: np.ndarray
    ) -> Transition:
        """A user's arrays, checked. They may still be the user's own memory."""
        obs, action, next_obs = (
            conform(x, mask)
            for conform, x in zip(self.conformers, (obs, action, next_obs), strict=True)
        )
        return _unpaid(obs, action, next_obs, done)

    def unpacked(self, row: Packed) -> Transition:
        """Steps from the leaves of obs, action, next_obs and done."""
        like = self.layout.source, self.action_spec, self.layout.source, 0
        return _unpaid(*jax.tree.unflatten(jax.tree.structure(like), row.unpacked()))

    def blank_steps(self, shape: tuple[int, ...]) -> Transition:
        """Valid steps that mean nothing."""
        obs, action = jax.tree.map(
            lambda leaf: np.zeros((*shape, *leaf.shape), leaf.dtype),
            (self.layout.source, self.action_spec),
        )
        return self.steps(obs, action, obs, np.zeros(shape, bool), np.zeros(shape, bool))

    @cached_property
    def conformers(self) -> list[host_arrays.Conformer]:
        """For obs, action and next_obs."""
        seen = self.layout.source
        specs = {"obs": seen, "action": self.action_spec, "next_obs": seen}
        return [host_arrays.Conformer(spec, name) for name, spec in specs.items()]


def _unpaid(obs: Tree, action: Tree, next_obs: Tree, done: Any) -> Transition:
    zeros = done.__array_namespace__().zeros
    return Transition(obs, action, zeros(done.shape, "f4"), next_obs, done, zeros(done.shape, bool))


def _is_one_hot(spec: Spec) -> bool:
    return isinstance(spec, Discrete) and spec.start == 0
