"""Checks and converts the arrays that pass between JAX and simulators or other libraries."""

from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control._core.checks import UsageError
from intrinsic_control._core.specs import Categories, Spec
from intrinsic_control.envs import spaces
from intrinsic_control.types import MultiBinary, Tree


def to_numpy(value: Any) -> np.ndarray:
    """Also takes PyTorch's tensors, on any device and with gradients, and lists of them."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return np.asarray(value.float() if "bfloat" in str(value.dtype) else value)
    if isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
        return np.array([to_numpy(part) for part in value])
    return np.asarray(value)


def blank(spec: Spec) -> Any:
    """0, or the nearest category where 0 is none."""
    return np.clip(0, spec.low, spec.high) if isinstance(spec, Categories) else 0


def narrowed(value: Any, dtype: np.dtype) -> np.ndarray:
    """`value` as `dtype`. An integer that does not fit is refused, where NumPy would wrap it."""
    value = np.asarray(value)
    if value.dtype == dtype:
        return value
    result = value.astype(dtype)
    if dtype.kind in "iu" and (changed := result != value).any():
        mend = "set JAX_ENABLE_X64=1" if abs(value[changed][0]) >= 2**31 else "correct its space"
        raise UsageError(f"the value {value[changed][0]} does not fit in {dtype}; {mend}")
    return result


def check_categories(name: str, spec: Spec, values: Any) -> None:
    """Refuses what is none of the spec's categories or bits. Other specs take anything."""
    if not isinstance(spec, Categories | MultiBinary):
        return
    values = np.asarray(values)
    valid = (values >= spec.low) & (values <= spec.high)
    if values.dtype.kind == "f":
        valid &= values == np.floor(values)
    if not valid.all():
        low, end = np.asarray(spec.low, int).tolist(), (np.asarray(spec.high, int) + 1).tolist()
        raise UsageError(f"{name} must be integers in [{low}, {end}), not {values[~valid][0]}")


def conform(spec: Tree, batch: Any, name: str, mask: np.ndarray) -> Tree:
    """A user's `batch` as it fits `spec`, in few enough types to compile once. It has the
    leading axes of `mask`; where that is false, it may hold anything and becomes `blank`."""

    def convert(path: Tree, like: Spec, given: Any) -> np.ndarray:
        array, label = to_numpy(given), f"{name}{jax.tree_util.keystr(path)}"
        checks.shape((*mask.shape, *like.shape), **{label: array})
        pixels = array.dtype == np.uint8 and not isinstance(like, Categories)
        if not mask.all():
            hidden = ~mask.reshape(mask.shape + (1,) * len(like.shape))
            array = np.where(hidden, blank(like), array)
        check_categories(label, like, array)
        with np.errstate(over="ignore"):
            array = np.asarray(array, np.uint8 if pixels else _computed_in(like))
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise UsageError(f"{label} holds NaN or infinity, or is too large for {array.dtype}")
        return array

    try:
        return jax.tree.map_with_path(convert, spec, spaces.arranged(spec, batch))
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} does not fit its space: {error}") from error


def _computed_in(spec: Spec) -> np.dtype:
    """The type that `conform` gives, unless it is given pixels."""
    if isinstance(spec, Categories):
        return np.dtype(spec.dtype)
    return jax.dtypes.canonicalize_dtype(np.float64 if np.dtype(spec.dtype).itemsize > 4 else "f4")
