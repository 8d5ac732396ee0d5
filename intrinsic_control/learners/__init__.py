"""Learning rules."""

from intrinsic_control.learners.policy_gradient import a2c, ppo
from intrinsic_control.learners.soft_actor_critic import OffPolicy, sac

__all__ = ["OffPolicy", "a2c", "ppo", "sac"]
