"""Learning rules."""

from intrinsic_control.learners.all_goals import achievement_targets, all_goals_q
from intrinsic_control.learners.deterministic import ddpg, td3
from intrinsic_control.learners.policy_gradient import a2c, ppo
from intrinsic_control.learners.q_learning import dqn
from intrinsic_control.learners.replay_learning import OffPolicy, action_size, standardized
from intrinsic_control.learners.schedules import scale_by_env_steps
from intrinsic_control.learners.soft_actor_critic import sac

__all__ = [
    "OffPolicy",
    "a2c",
    "achievement_targets",
    "action_size",
    "all_goals_q",
    "ddpg",
    "dqn",
    "ppo",
    "sac",
    "scale_by_env_steps",
    "standardized",
    "td3",
]
