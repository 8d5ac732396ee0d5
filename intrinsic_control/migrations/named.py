"""Stored arrays, edited by their paths."""

from collections.abc import Mapping

import jax
import numpy as np

from intrinsic_control._core import trees
from intrinsic_control.types import Tree


class Named(dict[str, np.ndarray]):
    """A path names one array, or all those below it."""

    def below(self, path: str) -> dict[str, np.ndarray]:
        return {x[len(path) + 1 :]: self[x] for x in self if f"{x}/".startswith(f"{path}/")}

    def has(self, path: str) -> bool:
        return bool(self.below(path))

    def put(self, path: str, arrays: Mapping[str, Tree]) -> None:
        self.update({f"{path}/{name}".rstrip("/"): np.asarray(x) for name, x in arrays.items()})

    def take(self, path: str) -> dict[str, np.ndarray]:
        return {name: self.pop(f"{path}/{name}".rstrip("/")) for name in self.below(path)}

    def drop(self, path: str) -> None:
        self.take(path)

    def copy(self, path: str, to: str) -> None:  # type: ignore[override]
        self.put(to, self.below(path))

    def move(self, path: str, to: str) -> None:
        self.put(to, self.take(path))

    def fill(self, like: Mapping[str, Tree]) -> None:
        """Zeros for those that are missing."""
        self.update({x: np.zeros(like[x].shape, like[x].dtype) for x in like if x not in self})

    def tree(self, path: str, like: Tree) -> Tree:
        found = self.below(path)
        return jax.tree.unflatten(jax.tree.structure(like), [found[x] for x in trees.named(like)])
