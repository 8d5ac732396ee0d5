"""Puts the channels of frames last, and declares which frames are stacks."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks, layouts
from intrinsic_control._core.specs import Spec
from intrinsic_control.types import Box, MultiBinary, MultiDiscrete, Tree


@dataclass(frozen=True)
class Layout:
    """How a source of observations lays out its frames: all arrays of three or four axes."""

    source: Tree
    """The spec of the observations as they come."""
    channels_first: bool = False
    stack: int = 1
    moves_stacks: bool = True
    """Whether `channels_first` is also about [S, C, H, W]."""

    @property
    def spec(self) -> Tree:
        """The spec of what `convert` gives."""
        return jax.tree.map(self._converted_spec, self.source)

    def convert(self, obs: Tree) -> Tree:
        """Observations with any leading axes, in NumPy or JAX, with their channels last."""
        if not self.channels_first:
            return obs
        return jax.tree.map(
            lambda x, leaf: _moved(leaf) if self.moves(x) else leaf, self.source, obs
        )

    def moves(self, leaf: Spec) -> bool:
        shape = leaf.shape
        # A stack of colour frames is often called channels-first too, for its first axis.
        stack_of_planes = self.moves_stacks and len(shape) == 4 and shape[3] >= min(shape[1:3])
        return self.channels_first and (len(shape) == 3 or stack_of_planes)

    def _converted_spec(self, leaf: Any) -> Spec:
        def moved(values: Any) -> np.ndarray:
            return np.moveaxis(np.broadcast_to(values, leaf.shape), -3, -1)

        if self.moves(leaf):
            shape = moved(0).shape
            if isinstance(leaf, MultiDiscrete):
                return MultiDiscrete(moved(leaf.num_values), moved(leaf.start))
            if isinstance(leaf, MultiBinary):
                return MultiBinary(shape)
            low, high = (moved(x) if np.ndim(x) else x for x in (leaf.low, leaf.high))
            leaf = replace(leaf, shape=shape, low=low, high=high)
        if self.stack > 1 and isinstance(leaf, Box):
            along_channels = len(leaf.shape) == 3 and leaf.shape[2] % self.stack == 0
            if along_channels or (len(leaf.shape) == 4 and leaf.shape[0] == self.stack):
                return replace(leaf, stack=self.stack)
        return leaf


def says_first(channels: str | None, spec: Tree) -> bool:
    """Whether a user's `channels` is "first", which is refused for frames that evidently differ."""
    first = channels is not None and checks.choice("channels", channels, ["first", "last"]) == 0
    for shape in (leaf.shape for leaf in jax.tree.leaves(spec)):
        if first and len(shape) == 3 and shape[2] < 16 <= min(shape[:2]):
            raise checks.UsageError(
                f'observations have shape {shape}, but with channels="first" the expected shape '
                f"is {(shape[2], *shape[:2])}"
            )
    return first


def usable_stack(size: int, spec: Tree, channels_first: bool) -> int:
    """`size`, if frames that a simulator stacked along their first axis can be declared so."""
    shapes = [leaf.shape for leaf in jax.tree.leaves(spec) if len(leaf.shape) in (3, 4)]
    usable = all(x[0] % size == 0 and (channels_first or len(x) == 4) for x in shapes)
    return size if shapes and usable else 1


def _moved(frames: Any) -> Any:
    if not isinstance(frames, np.ndarray):
        *leading, channels, height, width = frames.shape
        moved = layouts.interleaved(frames.reshape(-1, channels, height * width))
        return moved.reshape(*leading, height, width, channels)
    # Plane by plane, this is many times faster than a transpose in NumPy or in XLA.
    return np.stack(list(np.moveaxis(frames, -3, 0)), axis=-1)
