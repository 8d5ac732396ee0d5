"""Wiring that turns parts into trainable agents."""

from intrinsic_control.agents.features import state_size, state_vector, with_way_to_goal
from intrinsic_control.agents.flat import flat
from intrinsic_control.agents.goal_practice import across_tasks, goal_features
from intrinsic_control.agents.hindsight_replay import hindsight
from intrinsic_control.agents.planning import TaskPlanning
from intrinsic_control.agents.replaying import off_policy
from intrinsic_control.agents.replaying_options import PastOption, off_policy_two_level
from intrinsic_control.agents.two_level import two_level

__all__ = [
    "PastOption",
    "TaskPlanning",
    "across_tasks",
    "flat",
    "goal_features",
    "hindsight",
    "off_policy",
    "off_policy_two_level",
    "state_size",
    "state_vector",
    "two_level",
    "with_way_to_goal",
]
