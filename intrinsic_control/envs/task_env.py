"""Environments that offer several goal-reaching tasks, and leave the choice to the agent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from intrinsic_control.types import Array, ArrayLike, Env, Tree


class TaskAction(NamedTuple):
    control: Array
    task: Array
    """The task that the episode is about: its goal gives the reward, and its success the end."""


@dataclass(frozen=True, kw_only=True)
class TaskEnv(Env):
    """Observations are `{"observation": [D], "goals": [K, G]}`, and actions are `TaskAction`s.

    `info["success"]` says that the named task is solved.
    """

    tasks: dict[str, tuple[int, ...]]
    """Each task's coordinates in the observation, in the order of the goals."""
    sample_goal: Callable[[Array, Array], Array]
    """(key, task) -> a goal [G] from the law of that task's goals."""
    success_radius: float
    time_limit: int
    """In environment steps."""
    coordinate_names: tuple[str, ...]
    """For pictures; no agent reads them."""
    render: Callable[[Tree, Mapping[str, ArrayLike]], np.ndarray]
    """(one environment's state, named points to mark) -> `uint8` [H, W, 3]"""
