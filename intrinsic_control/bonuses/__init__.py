"""Rewards that keep state."""

from intrinsic_control.bonuses.surprise import is_surprising, surprise

__all__ = [
    "is_surprising",
    "surprise",
]
