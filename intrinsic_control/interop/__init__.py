"""Bonuses for agents that are not written in JAX. These need the `gymnasium` extra."""

from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.vector_wrapper import AddBonus

__all__ = ["AddBonus", "NumpyBonus"]
