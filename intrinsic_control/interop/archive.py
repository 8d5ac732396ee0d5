"""A bonus's state as an .npz archive, without pickles."""

import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from intrinsic_control import migrations
from intrinsic_control._core import trees
from intrinsic_control._core.checks import UsageError
from intrinsic_control.types import Array, Tree

FORMAT_VERSION = 2


class Contents(NamedTuple):
    arrays: dict[str, np.ndarray]
    began_in: int
    """The format in which the bonus was first made, which decides how it reads observations."""


def contents(state: Tree, began_in: int) -> Contents:
    """A copy of `state` in types that NumPy can store."""
    named = trees.named(jax.tree.map(_without_key, state), separator=".")
    if len(named) != len(jax.tree.leaves(state)):
        raise UsageError("two parts of this bonus's state have one name; use no '.' in its keys")
    # NumPy would write bfloat16 and its like as bytes of no type.
    arrays = {name: np.array(leaf) for name, leaf in named.items()}
    arrays |= {name: x.astype(np.float32) for name, x in arrays.items() if x.dtype.isbuiltin != 1}
    return Contents(arrays, began_in)


def restored(like: Tree, stored: Contents, where: str) -> Tree:
    """The state that `stored` holds, if that is one of the bonus whose first state is `like`."""
    try:
        state = migrations.restored(
            jax.tree.map(_without_key, like),
            stored.arrays,
            began_in=stored.began_in,
            where=where,
            separator=".",
        )
    except UsageError as error:
        cause = str(error).rpartition(": ")[2]
        raise UsageError(f"{where} holds another bonus, or other spaces: {cause}") from error
    found, wanted = (trees.named(tree, separator=".") for tree in (state, like))
    for name in found.keys() & filter(lambda name: trees.is_key(wanted[name]), wanted):
        found[name] = jax.random.wrap_key_data(found[name], impl=jax.random.key_impl(wanted[name]))
    return jax.tree.unflatten(jax.tree.structure(state), found.values())


def write(path: Path, stored: Contents, verify: Callable[[Contents], object]) -> None:
    """Replaces an old file only once the new one is whole, and has passed `verify`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    header = {"format_version": FORMAT_VERSION, "began_in": stored.began_in}
    try:
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **header, **stored.arrays)
            file.flush()
            os.fsync(file.fileno())
        verify(read(draft))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path) -> Contents:
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        version = int(arrays.pop("format_version"))
    except (OSError, KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path} is no saved bonus: {error}") from error
    if not 1 <= version <= FORMAT_VERSION:
        raise UsageError(f"{path} has format version {version}; upgrade intrinsic_control")
    return Contents(arrays, int(arrays.pop("began_in", version)))


def _without_key(leaf: Array) -> Array:
    return jax.random.key_data(leaf) if trees.is_key(leaf) else leaf
