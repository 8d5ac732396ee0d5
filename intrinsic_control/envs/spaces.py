"""Gymnasium's and gymnax's spaces as our specs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from intrinsic_control._core.checks import UsageError
from intrinsic_control._core.specs import Categories, Spec
from intrinsic_control.types import Box, Discrete, MultiBinary, MultiDiscrete, Tree

_PACKAGES = "gymnasium.", "gym.", "gymnax."


def to_spec(space: Any) -> Tree:
    """A space, or any tree of spaces and specs, as a tree of specs."""
    return jax.tree.map(_converted, space)


def arranged(like: Tree, value: Any) -> Tree:
    """The parts of `value` in the dicts and tuples of `like`. To JAX, an OrderedDict, a list and a
    named tuple are each another kind of tree, but simulators give any of them."""
    if isinstance(like, dict):
        if not isinstance(value, Mapping) or like.keys() - value.keys():
            raise ValueError(f"expected a dict with {', '.join(map(repr, like))}")
        return type(like)({name: arranged(part, value[name]) for name, part in like.items()})
    if isinstance(like, tuple | list):
        if isinstance(value, Mapping) or len(value) != len(like):
            raise ValueError(f"expected a tuple of {len(like)} parts")
        return getattr(like, "_make", type(like))(map(arranged, like, value, strict=True))
    return value


def fitted(spec: Tree, emitted: Tree) -> Tree:
    """`spec`, but with the structure, shapes and types of the observation that is `emitted`."""
    try:
        parts = arranged(emitted, spec)
        return jax.tree.map(_fitted_leaf, emitted, parts)
    except (TypeError, ValueError) as error:
        if any(isinstance(leaf, Categories) for leaf in jax.tree.leaves(spec)):
            shapes = jax.tree.map(lambda leaf: list(leaf.shape), emitted)
            raise UsageError(
                f"observation_spec is {spec}, but observations have the shapes {shapes}; give it "
                "their structure"
            ) from error
        return jax.tree.map(lambda leaf: Box(leaf.shape, dtype=leaf.dtype), emitted)


def _fitted_leaf(emitted: Any, spec: Any) -> Spec:
    if not hasattr(spec, "shape"):
        raise ValueError("the spec has parts where the observation has an array")
    if tuple(spec.shape) == emitted.shape:
        retyped = isinstance(spec, Box) and spec.dtype != emitted.dtype
        return replace(spec, dtype=emitted.dtype) if retyped else spec
    if isinstance(spec, Categories) and np.prod(spec.shape) == emitted.size:
        counts, start = (np.reshape(x, emitted.shape) for x in (spec.num_values, spec.start))
        return MultiDiscrete(counts, start)
    return Box(emitted.shape, dtype=emitted.dtype)


def _converted(space: Any) -> Tree:
    kinds = [kind.__name__ for kind in type(space).__mro__ if kind.__module__.startswith(_PACKAGES)]
    if not kinds and hasattr(space, "shape"):
        return space
    if "Dict" in kinds:
        return to_spec(dict(space.spaces))
    if "Tuple" in kinds:
        return to_spec(space.spaces if isinstance(space.spaces, tuple) else tuple(space.spaces))
    if "Box" in kinds:
        return _box(space)
    if "MultiBinary" in kinds:
        return MultiBinary(space.shape)
    start = getattr(space, "start", 0)
    if "MultiDiscrete" in kinds:
        return _in_32_bits(space, MultiDiscrete(space.nvec, start))
    if "Discrete" in kinds:
        return _in_32_bits(space, Discrete(int(space.n), int(start)))
    raise UsageError(
        f"a {type(space).__name__} space is not supported; use Box, Discrete, MultiDiscrete or "
        "MultiBinary, or a Dict or Tuple of those"
    )


def _in_32_bits(space: Any, spec: Categories) -> Categories:
    if np.any(spec.low < -(2**31)) or np.any(spec.high >= 2**31):
        raise UsageError(f"the categories of {space} do not fit in 32 bits")
    return spec


def _box(space: Any) -> Box:
    shape, dtype = tuple(map(int, space.shape)), jax.dtypes.canonicalize_dtype(space.dtype)
    low, high = np.asarray(space.low), np.asarray(space.high)
    if np.issubdtype(dtype, np.floating):
        # "Unbounded" is often written as the largest float, and by envpool as the smallest above 0.
        own = np.finfo(space.dtype)
        largest = min(own.max, np.finfo(dtype).max)
        low = np.where((low == own.tiny) | (low <= -largest), -np.inf, low)
        high = np.where(high >= largest, np.inf, high)
    elif np.issubdtype(dtype, np.integer) and dtype != low.dtype:
        limits = np.iinfo(dtype)
        if np.any(low > limits.max) or np.any(high < limits.min):
            raise UsageError(f"the values of {space} do not fit in {dtype}; set JAX_ENABLE_X64=1")
        low, high = (np.clip(x.astype(float), limits.min, limits.max) for x in (low, high))
    return Box(shape, low.astype(dtype), high.astype(dtype), dtype)
