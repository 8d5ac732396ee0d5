"""Hierarchical and intrinsically motivated reinforcement learning in JAX."""

import importlib
import importlib.util
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    # Subpackages load on first use, so that `rewards` alone never pays for Flax or a simulator.
    if importlib.util.find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
