"""Turns trees into the named plain arrays that are stored, and those into trees again."""

from collections import Counter
from collections.abc import Mapping

import jax
import numpy as np

from intrinsic_control import migrations
from intrinsic_control._core import trees
from intrinsic_control._core.checks import UsageError
from intrinsic_control.types import Array, Tree


def check_names(tree: Tree) -> None:
    """Refuses a tree in which one leaf would be stored over another."""
    paths = (path for path, _ in jax.tree.leaves_with_path(tree))
    names = Counter(jax.tree_util.keystr(path, simple=True, separator="/") for path in paths)
    if twice := [name for name, count in names.items() if count > 1]:
        raise UsageError(f"two arrays would both be stored as {twice[0]}; rename one's key")


def named(tree: Tree) -> dict[str, Array]:
    """The leaves by their paths, with the numbers of each random key in its place."""
    check_names(tree)
    leaves = trees.named(tree).items()
    return {
        name: jax.random.key_data(leaf) if trees.is_key(leaf) else leaf for name, leaf in leaves
    }


def rebuilt(
    like: Tree, stored: Mapping[str, np.ndarray], *, began_in: int, where: str, part: bool
) -> Tree:
    """The reverse of `named`, for whichever release stored the arrays."""

    def plain(leaf: Tree) -> Tree:
        if trees.is_key(leaf):
            return jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(leaf.shape, leaf.dtype))
        return leaf if hasattr(leaf, "dtype") else jax.numpy.asarray(leaf)

    found = migrations.restored(
        jax.tree.map(plain, like), stored, began_in=began_in, where=where, part=part
    )
    keys: Tree = {
        name: leaf.dtype for name, leaf in trees.named(like).items() if trees.is_key(leaf)
    }
    leaves = [
        jax.random.wrap_key_data(leaf, dtype=keys[name]) if name in keys else leaf
        for name, leaf in trees.named(found).items()
    ]
    return jax.tree.unflatten(jax.tree.structure(found), leaves)


def own_rows(like: Tree) -> list[int]:
    """The places along the leading axis of `like` that this process holds."""
    first = jax.tree.leaves(like)[0]
    count = np.shape(first)[0] if np.ndim(first) else 1
    if not is_shared(like):
        return list(range(count))
    parts = first.sharding.addressable_devices_indices_map(first.shape).values()
    return sorted({row for part in parts for row in range(count)[part[0]]})


def is_shared(like: Tree) -> bool:
    """Whether it lies on the devices of several processes."""
    return not _sharding(jax.tree.leaves(like)[0]).is_fully_addressable


def placed(tree: Tree, like: Tree) -> Tree:
    """Puts this process's part of a tree where `like` is. New leaves go with the first."""
    places = {name: _sharding(leaf) for name, leaf in trees.named(like).items()}

    def place(name: str, leaf: Tree) -> Array:
        sharding = places.get(name, next(iter(places.values())))
        if sharding.is_fully_addressable:
            return jax.device_put(leaf, sharding)
        if trees.is_key(leaf):
            numbers = place(name, np.asarray(jax.random.key_data(leaf)))
            return jax.random.wrap_key_data(numbers, dtype=leaf.dtype)
        return jax.make_array_from_process_local_data(sharding, np.asarray(leaf))

    leaves = [place(name, leaf) for name, leaf in trees.named(tree).items()]
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)


def _sharding(leaf: Tree) -> jax.sharding.Sharding:
    here = jax.sharding.make_single_device_sharding(jax.local_devices()[0])
    return getattr(leaf, "sharding", None) or here
