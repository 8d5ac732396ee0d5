"""Many arrays as few, since each that enters or leaves a compiled program costs microseconds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

_WORD = np.dtype(np.uint32)


@jax.tree_util.register_dataclass
@dataclass(slots=True)
class Packed:
    """Booleans and all types of 32 bits share the first vector; any other type has its own."""

    vectors: list[Any]
    layout: tuple[tuple[int, tuple[int, ...], np.dtype], ...] = field(metadata={"static": True})
    """Each array's vector, its shape without the batch axes, and its type."""

    def unpacked(self) -> list[Any]:
        arrays, starts = [], [0] * len(self.vectors)
        for number, shape, dtype in self.layout:
            end = starts[number] + math.prod(shape)
            part, starts[number] = self.vectors[number][..., starts[number] : end], end
            part = part != 0 if dtype.kind == "b" else part.view(dtype)
            arrays.append(part.reshape(part.shape[:-1] + shape))
        return arrays

    def on_host(self) -> list[np.ndarray]:
        """`unpacked`, in NumPy's own memory."""
        return Packed([np.array(x) for x in self.vectors], self.layout).unpacked()


def pack(arrays: Sequence[Any], batch: tuple[int, ...] = (), xp: Any = np) -> Packed:
    """`arrays` have the leading axes `batch`, which the vectors keep. To trace it, `xp` is jnp."""
    groups: dict[np.dtype, tuple[int, list[Any]]] = {_WORD: (0, [xp.zeros((*batch, 0), _WORD)])}
    layout = []
    for array in map(xp.asarray, arrays):
        dtype, part = array.dtype, array.reshape(*batch, -1)
        if dtype.kind == "b":
            part = part.astype(_WORD)
        elif dtype.itemsize == 4:
            part = part.view(_WORD)
        number, parts = groups.setdefault(part.dtype, (len(groups), []))
        parts.append(part)
        layout.append((number, array.shape[len(batch) :], dtype))
    return Packed([xp.concatenate(parts, axis=-1) for _, parts in groups.values()], tuple(layout))
