"""Batched environments with same-step reset."""

from intrinsic_control.envs.arena_tasks import arena
from intrinsic_control.envs.batching import Outcome, from_functions
from intrinsic_control.envs.envpool_adapter import (
    FEATURE_CONTROL_ATARI,
    STANDARD_ATARI,
    envpool_seeds,
    from_envpool,
)
from intrinsic_control.envs.gymnax_adapter import from_gymnax
from intrinsic_control.envs.key_door import key_door
from intrinsic_control.envs.task_env import TaskAction, TaskEnv

__all__ = [
    "FEATURE_CONTROL_ATARI",
    "STANDARD_ATARI",
    "Outcome",
    "TaskAction",
    "TaskEnv",
    "arena",
    "envpool_seeds",
    "from_envpool",
    "from_functions",
    "from_gymnax",
    "key_door",
]
