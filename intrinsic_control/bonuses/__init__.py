"""Rewards that keep state."""

from intrinsic_control.bonuses.forward_model import Surprise, surprise, surprise_limit

__all__ = ["Surprise", "surprise", "surprise_limit"]
