"""Puts what any release has stored into today's state."""

from intrinsic_control.migrations.arrays import restored
from intrinsic_control.migrations.levels import by_level

__all__ = ["by_level", "restored"]
