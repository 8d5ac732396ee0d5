"""Gymnasium's spaces and arrays, in our terms."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

from intrinsic_control import checks
from intrinsic_control.types import Box, Discrete, Tree


def to_spec(space: Any) -> Tree:
    """A Gymnasium space as a tree of `Box` and `Discrete`. Such a tree is returned as it is."""
    if isinstance(space, Box | Discrete):
        return space
    parts = getattr(space, "spaces", space)
    if isinstance(parts, dict):
        return {name: to_spec(part) for name, part in parts.items()}
    if isinstance(parts, tuple):
        return tuple(map(to_spec, parts))
    if getattr(space, "shape", None) is None:
        raise checks.UsageError(f"the space {space} has no fixed shape; filter or flatten it")
    dtype = jax.dtypes.canonicalize_dtype(space.dtype)
    if hasattr(space, "low"):
        low, high = space.low, space.high
        if np.issubdtype(dtype, np.floating):
            # envpool writes "unbounded" as the smallest positive and the largest float.
            limits = np.finfo(space.dtype)
            low = np.where((low == limits.tiny) | (low == limits.min), -np.inf, low)
            high = np.where(high == limits.max, np.inf, high)
        return Box(space.shape, low.astype(dtype), high.astype(dtype), dtype)
    if hasattr(space, "nvec"):
        return Box(space.shape, space.start, space.start + space.nvec - 1, np.int32)
    if not hasattr(space, "start"):
        return Box(space.shape, False, True, bool)
    if space.start:
        return Box((), int(space.start), int(space.start + space.n - 1), np.int32)
    return Discrete(int(space.n))


def conform(spec: Tree, batch: Tree, leading: tuple[int, ...], name: str) -> Tree:
    """A user's `batch` as NumPy arrays that fit `spec`, in few enough types to compile once."""

    def check(path: Tree, like: Box | Discrete, given: Any) -> np.ndarray:
        array, label = np.asarray(given), f"{name}{jax.tree_util.keystr(path)}"
        checks.shape((*leading, *getattr(like, "shape", ())), **{label: array})
        if isinstance(like, Discrete):
            check_discrete(label, like, array)
            return array.astype(np.int32)
        if array.dtype == np.uint8:
            return array
        array = array.astype(np.float32, copy=False)
        if not np.isfinite(array).all():
            raise checks.UsageError(f"{label} holds NaN or infinity")
        return array

    try:
        return jax.tree.map_with_path(check, spec, plain(batch))
    except (TypeError, ValueError) as error:
        if isinstance(error, checks.UsageError):
            raise
        raise checks.UsageError(f"{name} does not fit its space, {spec}: {error}") from error


def final_obs(obs: Tree, info: dict[str, Any]) -> Tree:
    """What a vector environment's actions produced, under same-step autoreset."""
    ended = np.flatnonzero(info.get("_final_obs", False))
    produced = jax.tree.map(np.array, plain(obs)) if len(ended) else plain(obs)
    for row in ended:
        jax.tree.map(partial(_write, int(row)), produced, plain(info["final_obs"][row]))
    return produced


def plain(value: Tree) -> Tree:
    """`value` with every mapping as a dict. To JAX an OrderedDict is another kind of tree."""
    if isinstance(value, Mapping):
        return {name: plain(part) for name, part in value.items()}
    return tuple(map(plain, value)) if type(value) is tuple else value


def check_discrete(name: str, spec: Discrete, values: Any) -> None:
    values = np.asarray(values)
    if not np.all((values >= 0) & (values < spec.num_values) & (values % 1 == 0)):
        raise checks.UsageError(f"{name} must be integers in [0, {spec.num_values}), not {values}")


def _write(row: int, batch: np.ndarray, value: Any) -> None:
    batch[row] = value
