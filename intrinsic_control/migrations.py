"""Puts stored arrays into today's state, whichever release wrote them."""

from collections.abc import Mapping

import jax
import numpy as np

from intrinsic_control import trees
from intrinsic_control.checks import UsageError
from intrinsic_control.types import Tree


def restored(
    like: Tree, stored: Mapping[str, np.ndarray], *, began_in: int, where: str, separator: str = "/"
) -> Tree:
    """The arrays of `stored`, which `trees.named` named, in the structure and types of `like`.

    What `began_in` format 1 gains what that lacked, and goes on reading observations as it did,
    so the result's shapes and structure may differ from those of `like`.
    """
    wanted = trees.named(like, separator=separator)
    for name, leaf in wanted.items():
        if name not in stored or stored[name].shape != leaf.shape:
            raise UsageError(f"{where} holds an agent or a task of other sizes: {name}")
    leaves = [stored[name].astype(leaf.dtype) for name, leaf in wanted.items()]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
