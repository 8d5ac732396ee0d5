"""The settings of a script that plays from single frames, as the feature-control paper does."""

from dataclasses import dataclass
from typing import Any

import jax

from intrinsic_control import envs
from intrinsic_control._core import checks
from intrinsic_control.envs import by_name
from intrinsic_control.envs.adapters import python_file
from intrinsic_control.experiment.runs.task_config import TaskConfig
from intrinsic_control.types import Env


@dataclass(frozen=True, kw_only=True)
class PixelConfig(TaskConfig):
    """A `TaskConfig` for tasks that show frames, with the settings of Atari games."""

    env: str = "MontezumaRevenge-v5"
    """An Atari game, KeyDoor, any other task that shows frames, or FILE.py:FUNCTION."""
    atari: str = "paper"
    """paper: one RGB frame, sticky actions. standard: four grey frames, as for DQN."""
    overlap: bool = False
    """Act for half of the Atari games while the other half is emulated."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("atari", ["paper", "standard"])

    def _env_to_store(self) -> str:
        # Stored runs hold a game's name as it was typed, and scripts hand it to envpool.
        return envs.full_name(self.env) if python_file.is_reference(self.env) else self.env

    def _env_defaults(self) -> dict[str, Any]:
        preset = envs.FEATURE_CONTROL_ATARI if self.atari == "paper" else envs.STANDARD_ATARI
        return {**preset, "overlap": self.overlap} if by_name.is_atari(self.env) else {}

    def _wrap_env(self, env: Env) -> Env:
        if all(len(spec.shape) < 2 for spec in jax.tree.leaves(env.observation_spec)):
            env.close()
            raise checks.UsageError(
                f"{self.env} shows no frames; this script is for Atari games and other pixel tasks"
            )
        return env
