"""A callback's many small results as few, since each costs some microseconds, and on an accelerator
a transfer."""

from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from intrinsic_control._core import trees
from intrinsic_control.envs import host_arrays
from intrinsic_control.types import Array, Tree

_SMALL = 2**16  # Bytes that take about as long to copy as a result takes to pass.


class Parcels:
    """Small arrays share a vector with all whose numbers are as wide; large ones travel alone."""

    def __init__(self, like: list[jax.ShapeDtypeStruct]) -> None:
        self._like, self._places = like, list[tuple[int, slice] | None]()
        ends: dict[int, int] = {}
        for leaf in like:
            if trees.nbytes(leaf) > _SMALL:
                self._places.append(None)
                continue
            width, start = leaf.dtype.itemsize, ends.get(leaf.dtype.itemsize, 0)
            ends[width] = start + leaf.size
            self._places.append((list(ends).index(width), slice(start, ends[width])))
        self._shared = [jax.ShapeDtypeStruct((1, end), f"u{width}") for width, end in ends.items()]
        self.shapes = self._shared + [x for x, at in zip(like, self._places, strict=True) if not at]
        self._buffers: dict[Hashable, tuple[list[np.ndarray], list[Any]]] = {}

    def pack(self, caller: Hashable, tree: Tree) -> list[np.ndarray]:
        """Casts to the types of `like`. The same caller's next call writes into the same memory."""
        if caller not in self._buffers:
            shared = [np.zeros(x.shape, x.dtype) for x in self._shared]
            pairs = zip(self._like, self._places, strict=True)
            slots = [(x.dtype, at and _opened(shared, x, *at)) for x, at in pairs]
            self._buffers[caller] = shared, slots
        shared, slots = self._buffers[caller]
        large = []
        for leaf, (dtype, view) in zip(jax.tree_util.tree_leaves(tree), slots, strict=True):
            if view is None:
                large.append(host_arrays.narrowed(leaf, dtype))
            elif leaf.dtype is dtype or dtype.kind in "fb":
                view[...] = leaf
            else:
                view[...] = host_arrays.narrowed(leaf, dtype)
        return shared + large

    def unpack(self, parcels: list[Array]) -> list[Array]:
        """Several callers' parcels may have been joined along their first axis."""
        pairs, large = zip(self._like, self._places, strict=True), parcels[len(self._shared) :]
        return [_opened(parcels, x, *at) if at else large.pop(0) for x, at in pairs]


def _opened(parcels: list[Any], like: jax.ShapeDtypeStruct, parcel: int, place: slice) -> Any:
    found = parcels[parcel][:, place].view(like.dtype)
    return found.reshape(len(found) * like.shape[0], *like.shape[1:])
