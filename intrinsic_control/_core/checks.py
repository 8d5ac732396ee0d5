"""Argument checks. Each error names the argument and says what it should be."""

import importlib
import math
from collections.abc import Sequence
from numbers import Integral
from types import ModuleType
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np


class UsageError(ValueError):
    """Bad input from the caller; command lines show it without a traceback."""


def floats(x: Any) -> jax.Array:
    """`x` in floating point of at least 32 bits, so that differences neither wrap nor overflow."""
    x = jnp.asarray(x)
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def shape(expected: Sequence[int | None], /, **arrays: Any) -> None:
    """Requires each array to have the `expected` shape, in which None stands for any size."""
    for name, array in arrays.items():
        actual = np.shape(array)
        if len(actual) != len(expected) or any(
            size not in (None, found) for size, found in zip(expected, actual, strict=True)
        ):
            wanted = str(tuple(expected)).replace("None", "any")
            raise UsageError(f"{name} has shape {actual}; expected {wanted}")


def same_shape(**arrays: Any) -> None:
    """Refuses shapes that would broadcast silently, such as (4,) with (4, 1)."""
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    if len(set(shapes.values())) > 1:
        found = ", ".join(f"{name} {size}" for name, size in shapes.items())
        raise UsageError(f"shapes must be equal, but got {found}")


def like(expected: Any, /, **trees: Any) -> None:
    """Requires each tree, such as a user's function returns, to be shaped as `expected`."""
    for name, tree in trees.items():
        try:
            chex.assert_trees_all_equal_shapes(*jax.tree.map(_shaped, (tree, expected)))
        except AssertionError as error:
            found, wanted = (jax.tree.map(np.shape, x) for x in (tree, expected))
            raise UsageError(f"{name} has shape {found}; expected {wanted}") from error


def _shaped(leaf: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(np.shape(leaf), np.float32)


def in_range(low: float = 0.0, high: float = math.inf, /, **values: Any) -> None:
    """Requires finite values in [low, high]. Traced values pass, so that `vmap` can sweep them."""
    for name, value in values.items():
        if isinstance(value, jax.core.Tracer):
            continue
        array = np.asarray(value)
        if not np.all(np.isfinite(array) & (low <= array) & (array <= high)):
            raise UsageError(f"{name} must be finite and in [{low:g}, {high:g}], but is {value}")


def positive(**values: Any) -> None:
    """Requires finite values above zero. Traced values pass."""
    for name, value in values.items():
        if not isinstance(value, jax.core.Tracer) and not np.all(
            np.isfinite(value) & (np.asarray(value) > 0)
        ):
            raise UsageError(f"{name} must be finite and above 0, but is {value}")


def count(minimum: int = 1, /, **values: Any) -> None:
    """Requires whole numbers of at least `minimum`."""
    for name, value in values.items():
        if not isinstance(value, Integral) or int(value) < minimum:
            raise UsageError(f"{name} must be an integer of at least {minimum}, but is {value!r}")


def choice(argument: str, value: str, known: Sequence[str]) -> int:
    """The position of `value` in `known`, in any letter case where that is unambiguous."""
    if value in known:
        return known.index(value)
    matches = [i for i, name in enumerate(known) if name.casefold() == str(value).casefold()]
    if len(matches) != 1:
        raise UsageError(f"{argument} is {value!r}; choose from {', '.join(known)}")
    return matches[0]


def network(**networks: Any) -> None:
    """Requires `(init, apply)` pairs."""
    for name, given in networks.items():
        if not (hasattr(given, "init") and hasattr(given, "apply")):
            raise UsageError(f"{name} must have init and apply; networks.from_nnx wraps Flax NNX")


def extra(name: str, called: str | None = None) -> ModuleType:
    """Imports the optional dependency `name`, or says how to install the extra so `called`."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:  # It is there, and lacks something itself.
            raise
        raise UsageError(
            f"{name} is not installed; in a clone of intrinsic_control, run "
            f"`pip install '.[{called or name}]'`, or give `--extra {called or name}` to `uv run`"
        ) from error
