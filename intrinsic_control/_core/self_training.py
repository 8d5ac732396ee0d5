"""A policy that brings its own way to learn from a level's steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from intrinsic_control.types import Array, Metrics, Policy, Tree


class Rows(NamedTuple):
    """A level's latest steps; every leaf is [T, B, ...]."""

    transitions: Tree
    extras: Tree
    episode_ended: Array
    mask: Array | None
    """For a manager, which rows hold an option."""


@dataclass(frozen=True, kw_only=True)
class SelfTraining(Policy):
    """`agents.level` takes it with no learner."""

    init_state: Callable[[Array, Tree, Rows], Tree]
    """(key, params, rows with the right shapes) -> state"""
    learn: Callable[[Array, Tree, Tree, Rows], tuple[Tree, Tree, Metrics]]
    """(key, state, params, rows) -> (state, params, metrics)"""
    greedy: Policy
    """The policy without its exploration."""
    restart: Callable[[Tree], Tree] = lambda state: state
    """(state) -> state, for when all episodes were cut off."""
