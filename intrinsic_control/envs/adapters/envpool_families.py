"""Where envpool's families differ from each other and from their documentation.

`benchmarks/families.py` checks all of this against the installed envpool.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from intrinsic_control.envs import spaces
from intrinsic_control.envs.adapters import frames
from intrinsic_control.types import Box, MultiDiscrete, Tree

_MAZE_RADIUS = 0.45  # Fixed in envpool's source.
_NO_LIMIT = 2**31 - 1
_LIMIT_ONLY_CUTS = {"box2d", "classic_control", "toy_text"}
_LIMIT_ONLY_CUTS |= {"mujoco.gym", "mujoco.metaworld", "mujoco.robotics"}
"""envpool calls any end on the last allowed step truncated. These play the same under any limit, so
they get one more step and are cut off by us, which tells the two ends apart."""
_IGNORE_THE_LIMIT = {"gfootball", "highway", "jumanji", "pgx", "procgen"}
"""Some tasks of these play on past `max_episode_steps`."""


@dataclass(frozen=True)
class Task:
    """One task with its options."""

    family: str
    """Its package in envpool, such as "atari" or "mujoco.gym"."""
    spec: Any
    """envpool's own."""
    options: Mapping[str, Any]

    @property
    def config(self) -> dict[str, Any]:
        return self.spec.config._asdict()

    @property
    def limit(self) -> int | None:
        """The step at which we cut an episode off, or None if envpool does."""
        limit = self.config["max_episode_steps"]
        timed_otherwise = {"duration", "policy_frequency"} & self.options.keys()
        if limit >= _NO_LIMIT or (timed_otherwise and "max_episode_steps" not in self.options):
            return None
        return limit if self.family in _LIMIT_ONLY_CUTS | _IGNORE_THE_LIMIT else None

    @property
    def pool_options(self) -> dict[str, Any]:
        """What envpool is given."""
        options = dict(self.options)
        if self.limit and self.family in _LIMIT_ONLY_CUTS:
            options["max_episode_steps"] = self.limit + 1
        # Craftax's own reset would hide the last observation. Procgen can spare us a copy.
        return options | {x: False for x in ("auto_reset", "channel_first") if x in self.config}

    @property
    def action_spec(self) -> Tree:
        spec = spaces.to_spec(self.spec.action_space)
        if isinstance(spec, Box) and np.issubdtype(spec.dtype, np.integer):
            # envpool has no other way to write an array of categories.
            return MultiDiscrete(spec.high.astype(int) - spec.low + 1, spec.low)
        return spec

    @property
    def layout(self) -> frames.Layout:
        given = spaces.to_spec(self.spec.observation_space)
        if self.family == "procgen" and self.config["channel_first"]:
            return frames.Layout(frames.Layout(given, channels_first=True).spec)
        return frames.Layout(given, has_channels_first(self.spec), stack_size(self.spec))

    @property
    def success_radius(self) -> float | None:
        """Only where success is the plain distance between the achieved and the desired goal."""
        config = self.config
        plain = "obs:achieved_goal" in self.spec.state_array_spec and config.get("frame_stack") == 1
        if not plain or config.get("hand_task", "reach") != "reach":  # Others also test an angle.
            return None
        is_maze = "PointMaze" in type(self.spec).__name__
        return _MAZE_RADIUS if is_maze else config.get("distance_threshold")


def has_channels_first(spec: Any) -> bool:
    """Whether the frames of envpool's `spec` are [C, H, W]."""
    named = any(kind in type(spec).__name__ for kind in ("Atari", "Vizdoom"))
    return named or "obs:pixels" in spec.state_array_spec


def stack_size(spec: Any) -> int:
    """How many frames the observations of envpool's `spec` hold."""
    config = spec.config._asdict()
    return config.get("stack_num", config.get("frame_stack", 1)) if has_channels_first(spec) else 1
