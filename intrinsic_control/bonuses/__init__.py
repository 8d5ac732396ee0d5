"""Rewards that keep state."""

from intrinsic_control.bonuses.atoms import novel_atoms
from intrinsic_control.bonuses.auto_weight import auto_weighted
from intrinsic_control.bonuses.catalog import NAMES, make
from intrinsic_control.bonuses.combinators import (
    adapted,
    normalized,
    product,
    scheduled,
    stateless,
    transformed,
    viewing,
    weighted_sum,
)
from intrinsic_control.bonuses.control import feature_control, pixel_control
from intrinsic_control.bonuses.dynamics import disagreement, icm
from intrinsic_control.bonuses.episodic import (
    e3b,
    episodic_counts,
    ngu,
    noveld,
    pseudo_counts,
    re3,
    ride,
)
from intrinsic_control.bonuses.forward_model import (
    Surprise,
    prediction_error,
    surprise,
    surprise_limit,
)
from intrinsic_control.bonuses.novelty import hashed_counts, rnd, snd
from intrinsic_control.bonuses.skills import diayn

__all__ = [
    "NAMES",
    "Surprise",
    "adapted",
    "auto_weighted",
    "diayn",
    "disagreement",
    "e3b",
    "episodic_counts",
    "feature_control",
    "hashed_counts",
    "icm",
    "make",
    "ngu",
    "normalized",
    "novel_atoms",
    "noveld",
    "pixel_control",
    "prediction_error",
    "product",
    "pseudo_counts",
    "re3",
    "ride",
    "rnd",
    "scheduled",
    "snd",
    "stateless",
    "surprise",
    "surprise_limit",
    "transformed",
    "viewing",
    "weighted_sum",
]
