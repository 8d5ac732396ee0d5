"""Small operations on trees of arrays."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, devices
from intrinsic_control.types import Array, Tree


def select(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """Chooses between two trees; `condition` covers the leading axes of every leaf."""

    def choose(x: Array, y: Array) -> Array:
        mask = jnp.expand_dims(condition, range(jnp.ndim(condition), jnp.ndim(y)))
        return jnp.where(mask, x, y)

    return jax.tree.map(choose, if_true, if_false)


@jax.custom_batching.custom_vmap
def anywhere(mask: Array) -> Array:
    """`mask.any()`, over the axes of `vmap` too.

    It is for skipping work that would do no harm. Under `vmap`, a `cond` on a plain `any` would
    always run both branches.
    """
    return mask.any()


@anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: Tree, mask: Array) -> tuple[Array, bool]:
    return anywhere(mask), False


def changed_if(condition: Array, change: Callable[[Tree], Tree], tree: Tree) -> Tree:
    """`change(tree)` or `tree`. Under `vmap`, it costs nothing unless some `condition` holds."""
    return jax.lax.cond(
        anywhere(condition), lambda x: select(condition, change(x), x), lambda x: x, tree
    )


def index(tree: Tree, where: Tree) -> Tree:
    """`leaf[where]` for every leaf."""
    return jax.tree.map(lambda leaf: leaf[where], tree)


def nbytes(tree: Tree) -> int:
    """The size of a tree of arrays, or of their shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def append(steps: Tree, step: Tree) -> Tree:
    """Adds `step` after the last entry of the leading axis of `steps`."""
    return jax.tree.map(lambda many, one: jnp.concatenate([many, one[None]]), steps, step)


def vector(tree: Tree) -> Array:
    """All leaves of one item, side by side as floats."""
    return jnp.concatenate([checks.floats(leaf).ravel() for leaf in jax.tree.leaves(tree)])


def flatten(batch: Tree) -> Array:
    """All leaves of a batch, side by side as floats: [N, features]."""
    leaves = [jnp.asarray(leaf, jnp.float32) for leaf in jax.tree.leaves(batch)]
    return jnp.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves], axis=1)


def merge(tree: Tree) -> Tree:
    """[T, B, ...] as [T·B, ...], which a data-parallel run shares among its devices."""
    return devices.shard(jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), tree))


def is_key(leaf: Tree) -> bool:
    """Whether a leaf, or its shape, is a typed random key."""
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def named(tree: Tree, *, separator: str = "/") -> dict[str, Array]:
    """The leaves by their paths, as they are stored."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=separator): x for path, x in leaves}
