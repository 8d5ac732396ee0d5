"""Hierarchical and intrinsically motivated reinforcement learning in JAX."""

import importlib
import importlib.util
import sys
from types import ModuleType

from intrinsic_control._core import actor_critic as actor_critic
from intrinsic_control._core import checks as checks
from intrinsic_control._core import encoding as encoding
from intrinsic_control._core import trees as trees

# These helpers are public, so `from intrinsic_control.checks import ...` must find them too.
for _name in ("actor_critic", "checks", "encoding", "trees"):
    sys.modules[f"{__name__}.{_name}"] = globals()[_name]


def __getattr__(name: str) -> ModuleType:
    # Subpackages load on first use, so that `rewards` alone never pays for Flax or a simulator.
    if importlib.util.find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
