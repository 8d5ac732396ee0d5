"""The settings of a script that takes its task by name."""

from dataclasses import dataclass

from intrinsic_control import envs
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.types import Env


@dataclass(frozen=True, kw_only=True)
class TaskConfig(RunConfig):
    """A `RunConfig` with a task for `envs.make`."""

    env: str = "CartPole-v1"
    """A built-in task, or gymnax's or envpool's; envpool:NAME picks one that both have."""
    env_options: tuple[str, ...] = ()
    """For the task, such as size=20."""
    num_envs: int = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "env", envs.full_name(self.env))

    def make_env(self) -> Env:
        """The environments to train on, for one run or for a sweep."""
        options = envs.parse_options(self.env_options)
        return envs.make(self.env, num_envs=self.num_envs, seed=self.seeds, **options)

    def make_fresh_env(self, num_envs: int = 16) -> Env:
        """Environments for evaluation, on a seed on which no run trains."""
        options = envs.parse_options(self.env_options)
        return envs.make(self.env, num_envs=num_envs, seed=self.evaluation_seed, **options)
