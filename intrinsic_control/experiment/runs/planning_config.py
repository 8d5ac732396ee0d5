"""The settings of an agent that chooses among its environment's tasks."""

from dataclasses import dataclass
from typing import Any

from intrinsic_control import envs
from intrinsic_control._core import checks
from intrinsic_control.experiment.runs.task_config import TaskConfig


@dataclass(frozen=True, kw_only=True)
class PlanningConfig(TaskConfig):
    """A `TaskConfig` for a `TaskEnv`."""

    env: str = "arena"
    """arena, hook, objects, or FILE.py:FUNCTION for a TaskEnv, as envs.with_tasks makes."""
    num_envs: int = 0
    """0 leaves it to the script."""
    shuffle_seed: int | None = None
    """Permutes the order of the tasks and of the observed coordinates."""
    evaluation_episodes: int = 100
    """Per task and report. The summary plays five times as many."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count(evaluation_episodes=self.evaluation_episodes)

    def make_fresh_tasks(self, env: envs.TaskEnv, **options: Any) -> envs.TaskEnv:
        """For `competence`: `evaluation_episodes` environments for each of the tasks of `env`."""
        episodes = len(env.tasks) * self.evaluation_episodes
        return self.make_tasks(episodes, self.evaluation_seed, **options)

    def _env_defaults(self) -> dict[str, Any]:
        return {} if self.shuffle_seed is None else {"shuffle_seed": self.shuffle_seed}
