"""Masks of the available actions or goals, which must outlast every view of an observation."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from intrinsic_control.types import Array, Tree

EXCLUDED = -1e30  # Finite, so that a probability of 0 times its logarithm is 0.


class Restricted(NamedTuple):
    """An observation under which this library's policies choose only what is available."""

    obs: Tree
    available: Array
    """[..., choices]; for several categorical actions, their masks side by side. Where it marks
    nothing, everything is available."""


class Carried(Restricted):
    """A view of a `Restricted` observation, with its mask beside it. The mask is no input."""

    __slots__ = ()


class _Inert(NamedTuple):
    """A `Restricted` observation whose mask is for another level's choice."""

    obs: Tree
    available: Array


def available(obs: Tree) -> Array | None:
    """The outermost mask in `obs`, if it has one."""
    return next((x.available for x in jax.tree.leaves(obs, _has_mask) if _has_mask(x)), None)


def carried(obs: Tree, view: Tree) -> Tree:
    """`view`, which was computed from `obs`, with the mask of `obs` if it has lost that."""
    mask = available(obs)
    return view if mask is None or available(view) is not None else Carried(view, mask)


def inputs(obs: Tree) -> Tree:
    """`obs` without the masks that only travel beside it."""
    return _replace(obs, lambda part: part)


def removed(obs: Tree) -> Tree:
    """`obs` without any mask."""
    return _replace(obs, lambda part: part.obs)


def lifted(obs: Tree) -> Tree:
    """The same inputs as `obs`, under which everything is available."""
    return _replace(obs, lambda part: _Inert(*part))


def _has_mask(node: Tree) -> bool:
    return isinstance(node, Restricted)


def _replace(obs: Tree, change: Callable[[Restricted], Tree]) -> Tree:
    def visit(node: Tree) -> Tree:
        if not _has_mask(node):
            return node
        inner = _replace(node.obs, change)
        return inner if isinstance(node, Carried) else change(node._replace(obs=inner))

    # Mapping over an observation without masks would turn its lists into trees of numbers.
    return obs if available(obs) is None else jax.tree.map(visit, obs, is_leaf=_has_mask)
