"""Batched environments with same-step reset."""

from intrinsic_control.envs.achievements import AchievementEnv, with_achievements
from intrinsic_control.envs.adapters.craftax_adapter import craftax_classic
from intrinsic_control.envs.adapters.envpool_adapter import (
    FEATURE_CONTROL_ATARI,
    STANDARD_ATARI,
    from_envpool,
)
from intrinsic_control.envs.adapters.gymnasium_adapter import from_gymnasium
from intrinsic_control.envs.adapters.gymnax_adapter import from_gymnax
from intrinsic_control.envs.adapters.playground_adapter import from_playground
from intrinsic_control.envs.adapters.seeds import Seeds, simulator_seeds
from intrinsic_control.envs.adapters.xminigrid_adapter import from_xminigrid
from intrinsic_control.envs.batching import Outcome, from_functions, zeros
from intrinsic_control.envs.by_name import full_name, make, make_tasks, parse_options
from intrinsic_control.envs.task_env import TaskAction, TaskEnv, from_world
from intrinsic_control.envs.worlds.arena.tasks import arena
from intrinsic_control.envs.worlds.four_rooms import four_rooms
from intrinsic_control.envs.worlds.hook.tasks import hook_robot
from intrinsic_control.envs.worlds.key_door import key_door
from intrinsic_control.envs.worlds.objects.rules import object_rules
from intrinsic_control.envs.worlds.objects.tasks import object_world
from intrinsic_control.envs.worlds.point_mass import point_mass
from intrinsic_control.envs.worlds.stochastic_chain import stochastic_chain
from intrinsic_control.envs.wrappers.goal_envs import (
    goal_vectors,
    has_goal,
    paid_for_progress,
    require_goal,
    tasks_in_turn,
)
from intrinsic_control.envs.wrappers.skills import with_skills
from intrinsic_control.envs.wrappers.tasks import with_tasks

__all__ = [
    "FEATURE_CONTROL_ATARI",
    "STANDARD_ATARI",
    "AchievementEnv",
    "Outcome",
    "Seeds",
    "TaskAction",
    "TaskEnv",
    "arena",
    "craftax_classic",
    "four_rooms",
    "from_envpool",
    "from_functions",
    "from_gymnasium",
    "from_gymnax",
    "from_playground",
    "from_world",
    "from_xminigrid",
    "full_name",
    "goal_vectors",
    "has_goal",
    "hook_robot",
    "key_door",
    "make",
    "make_tasks",
    "object_rules",
    "object_world",
    "paid_for_progress",
    "parse_options",
    "point_mass",
    "require_goal",
    "simulator_seeds",
    "stochastic_chain",
    "tasks_in_turn",
    "with_achievements",
    "with_skills",
    "with_tasks",
    "zeros",
]
