"""The settings of a script that plays from single frames, as the feature-control paper does."""

from dataclasses import dataclass

from intrinsic_control import envs
from intrinsic_control._core import checks
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.types import Env


@dataclass(frozen=True, kw_only=True)
class PixelConfig(RunConfig):
    """A `RunConfig` with an Atari game or the key-and-door task."""

    env: str = "MontezumaRevenge-v5"
    """An Atari game of envpool's, or KeyDoor."""
    atari: str = "paper"
    """paper: one RGB frame, sticky actions. standard: four grey frames, as for DQN."""
    num_envs: int = 32
    overlap: bool = False
    """Act for half of the games while the other half is emulated."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("atari", ["paper", "standard"])
        checks.count(num_envs=self.num_envs)

    def make_env(self) -> Env:
        """The environments to train on, for one run or for a sweep."""
        return self._make(self.num_envs, self.seeds)

    def make_fresh_env(self, num_envs: int) -> Env:
        """Environments for evaluation, on a seed on which no run trains."""
        return self._make(num_envs, self.evaluation_seed)

    def _make(self, num_envs: int, seed: envs.Seeds) -> Env:
        if self.env.casefold() == "keydoor":
            return envs.key_door(num_envs=num_envs)
        preset = envs.FEATURE_CONTROL_ATARI if self.atari == "paper" else envs.STANDARD_ATARI
        return envs.from_envpool(
            self.env, num_envs=num_envs, seed=seed, overlap=self.overlap, **preset
        )
