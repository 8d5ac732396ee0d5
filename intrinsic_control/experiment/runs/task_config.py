"""The settings that name and build a script's environment."""

from dataclasses import dataclass
from typing import Any

from intrinsic_control import envs
from intrinsic_control._core import checks
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.types import Env


@dataclass(frozen=True, kw_only=True)
class TaskConfig(RunConfig):
    """A `RunConfig` with a task for `envs.make`."""

    env: str = "CartPole-v1"
    """A built-in, gymnax or envpool task (envpool:NAME if both have it), or FILE.py:FUNCTION."""
    env_options: tuple[str, ...] = ()
    """For the task, such as size=20."""
    num_envs: int = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count(0, num_envs=self.num_envs)
        object.__setattr__(self, "env", self._env_to_store())

    def make_env(self, num_envs: int | None = None, seed: envs.Seeds | None = None) -> Env:
        """By default the environments to train on, for one run or for a sweep."""
        return self._wrap_env(envs.make(self.env, **self._env_arguments(num_envs, seed)))

    def make_fresh_env(self, num_envs: int = 16) -> Env:
        """Environments for evaluation, on a seed on which no run trains."""
        # A subclass's own `make_env` may take no arguments.
        return TaskConfig.make_env(self, num_envs, self.evaluation_seed)

    def make_tasks(
        self, num_envs: int | None = None, seed: envs.Seeds | None = None, **options: Any
    ) -> envs.TaskEnv:
        """As `make_env`, but through `envs.make_tasks`. `env_options` override `options`."""
        return envs.make_tasks(self.env, **self._env_arguments(num_envs, seed, **options))

    def _env_to_store(self) -> str:
        return envs.full_name(self.env)

    def _env_defaults(self) -> dict[str, Any]:
        """The task's options that follow from a subclass's settings."""
        return {}

    def _wrap_env(self, env: Env) -> Env:
        """What a subclass adds to the environment, or requires of it."""
        return env

    def _env_arguments(
        self, num_envs: int | None, seed: envs.Seeds | None, **options: Any
    ) -> dict[str, Any]:
        return {
            **self._env_defaults(),
            **options,
            **envs.parse_options(self.env_options),
            "num_envs": self.num_envs if num_envs is None else num_envs,
            "seed": self.seeds if seed is None else seed,
        }
