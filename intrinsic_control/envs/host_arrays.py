"""Checks and converts the arrays that pass between JAX and simulators or other libraries."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control._core.checks import UsageError
from intrinsic_control._core.specs import Categories, Spec
from intrinsic_control.envs import spaces
from intrinsic_control.types import Discrete, MultiBinary, Tree


def to_numpy(value: Any) -> np.ndarray:
    """Also takes PyTorch's tensors, on any device and with gradients, and lists of them."""
    if type(value) is np.ndarray:
        return value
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
    if 0 < values.size <= 128 and isinstance(spec, Discrete) and values.dtype.kind in "iu":
        few = values.ravel().tolist()  # Several times as fast as NumPy.
        if spec.low <= min(few) and max(few) <= spec.high:
            return
    valid = (values >= spec.low) & (values <= spec.high)
    if values.dtype.kind == "f":
        valid &= values == np.floor(values)
    if not valid.all():
        low, end = np.asarray(spec.low, int).tolist(), (np.asarray(spec.high, int) + 1).tolist()
        raise UsageError(f"{name} must be integers in [{low}, {end}), not {values[~valid][0]}")


class Conformer:
    """Gives a user's arrays as they fit `spec`, in few enough types to compile once. Errors call
    them `name`. It runs at every step of users' loops, so all that can be is worked out first."""

    def __init__(self, spec: Tree, name: str) -> None:
        self._spec, self._name = spec, name
        self._leaves = [
            (like, f"{name}{jax.tree_util.keystr(path)}", _computed_in(like))
            for path, like in jax.tree.leaves_with_path(spec)
        ]

    def __call__(self, batch: Any, mask: np.ndarray) -> Tree:
        """`batch` has the leading axes of `mask`; where that is false, it may hold anything and
        becomes `blank`."""
        leaves = self.leaves(batch, mask.shape, None if mask.all() else mask)
        return jax.tree.unflatten(jax.tree.structure(self._spec), leaves)

    def leaves(
        self,
        batch: Any,
        leading: tuple[int, ...],
        mask: np.ndarray | None = None,
        reshape: Callable[[np.ndarray, tuple[int, ...]], np.ndarray] = lambda array, shape: array,
    ) -> list[np.ndarray]:
        """They may still be the user's own memory. `reshape` may mend a wrong shape."""
        found = []
        try:
            for (like, label, dtype), given in zip(self._leaves, self._parts(batch), strict=True):
                array, shape = to_numpy(given), leading + tuple(like.shape)
                if array.shape != shape:
                    array = reshape(array, shape)
                    checks.shape(shape, **{label: array})
                if array.dtype == np.uint8 and not isinstance(like, Categories):
                    dtype = array.dtype  # Pixels.
                if mask is not None:
                    shown = mask.reshape(mask.shape + (1,) * len(like.shape))
                    array = np.where(shown, array, blank(like))
                check_categories(label, like, array)
                found.append(_finite(label, array, dtype))
        except UsageError:
            raise
        except (TypeError, ValueError) as error:
            raise UsageError(f"{self._name} does not fit its space: {error}") from error
        return found

    def _parts(self, batch: Any) -> list[Any]:
        if self._leaves and self._leaves[0][0] is self._spec:
            return [batch]
        structure: Any = jax.tree.structure(self._spec)
        return structure.flatten_up_to(spaces.arranged(self._spec, batch))


def _finite(label: str, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if array.dtype != dtype:
        with np.errstate(over="ignore"):
            array = array.astype(dtype)
    if dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:
        raise UsageError(f"{label} holds NaN or infinity, or is too large for {dtype}")
    return array


def _computed_in(spec: Spec) -> np.dtype:
    """The type that a `Conformer` gives, unless it is given pixels."""
    if isinstance(spec, Categories):
        return np.dtype(spec.dtype)
    return jax.dtypes.canonicalize_dtype(np.float64 if np.dtype(spec.dtype).itemsize > 4 else "f4")
