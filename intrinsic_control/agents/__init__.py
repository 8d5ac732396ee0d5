"""Levels, hierarchies of them, and the joint losses of Option-Critic and FeUdal Networks."""

from intrinsic_control.agents.feudal import feudal
from intrinsic_control.agents.hierarchies import hierarchy
from intrinsic_control.agents.levels import level
from intrinsic_control.agents.option_critic import option_critic
from intrinsic_control.agents.planning import TaskPlanning
from intrinsic_control.agents.shortcuts import flat, off_policy, off_policy_two_level, two_level
from intrinsic_control.learners.smdp.replaying import PastOption, Replay
from intrinsic_control.subgoals.env_goals import across_tasks, hindsight
from intrinsic_control.subgoals.features import (
    goal_features,
    state_size,
    state_vector,
    task_features,
    with_way_to_goal,
)

__all__ = [
    "PastOption",
    "Replay",
    "TaskPlanning",
    "across_tasks",
    "feudal",
    "flat",
    "goal_features",
    "hierarchy",
    "hindsight",
    "level",
    "off_policy",
    "off_policy_two_level",
    "option_critic",
    "state_size",
    "state_vector",
    "task_features",
    "two_level",
    "with_way_to_goal",
]
