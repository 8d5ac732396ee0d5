"""Wiring that turns parts into trainable agents."""

from intrinsic_control.agents.flat import flat
from intrinsic_control.agents.goal_practice import across_tasks, goal_features
from intrinsic_control.agents.planning import TaskPlanning
from intrinsic_control.agents.replaying import off_policy
from intrinsic_control.agents.two_level import two_level

__all__ = ["TaskPlanning", "across_tasks", "flat", "goal_features", "off_policy", "two_level"]
