"""For agents that are not ours: bonuses, rewards, options and trained policies, through NumPy."""

import importlib
from typing import TYPE_CHECKING, Any

from intrinsic_control.interop import rewards
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.trained import TrainedPolicy, load_policy

if TYPE_CHECKING:
    from intrinsic_control.interop.gymnasium_env import to_gymnasium
    from intrinsic_control.interop.option_env import OptionEnv
    from intrinsic_control.interop.rescoring import rescore_replay
    from intrinsic_control.interop.task_graph_env import TaskGraphEnv
    from intrinsic_control.interop.vector_wrapper import AddBonus

__all__ = [
    "AddBonus",
    "NumpyBonus",
    "OptionEnv",
    "TaskGraphEnv",
    "TrainedPolicy",
    "load_policy",
    "rescore_replay",
    "rewards",
    "to_gymnasium",
]

# These need Gymnasium or Stable-Baselines3.
_ON_FIRST_USE = {
    "AddBonus": "vector_wrapper",
    "OptionEnv": "option_env",
    "TaskGraphEnv": "task_graph_env",
    "rescore_replay": "rescoring",
    "to_gymnasium": "gymnasium_env",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)
