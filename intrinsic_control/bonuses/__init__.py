"""Rewards that keep state."""

from intrinsic_control.bonuses.combinators import product, viewing, weighted_sum
from intrinsic_control.bonuses.forward_model import (
    Surprise,
    prediction_error,
    surprise,
    surprise_limit,
)

__all__ = [
    "Surprise",
    "prediction_error",
    "product",
    "surprise",
    "surprise_limit",
    "viewing",
    "weighted_sum",
]
