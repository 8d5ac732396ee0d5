"""Settings, environments and evaluation for agents that learn continuous control from replay."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from intrinsic_control import envs
from intrinsic_control._core import checks
from intrinsic_control.experiment.analysis.scores import fresh_episodes
from intrinsic_control.experiment.runs.logbook import Setup
from intrinsic_control.experiment.runs.runner import run
from intrinsic_control.experiment.runs.task_config import TaskConfig
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.types import Agent, Env


@dataclass(frozen=True, kw_only=True)
class ControlConfig(TaskConfig):
    """A `TaskConfig` with the settings of learning from replay."""

    env: str = "Pendulum-v1"
    """A built-in, gymnax or envpool task (envpool:NAME if both have it), or FILE.py:FUNCTION."""
    num_envs: int = 8
    action_repeat: int = 1
    """Steps for which each action is held, if the task takes it, as arena and hook do."""
    goal_radius: float | None = None
    """The distance that counts as success, for a task with a goal that does not state it."""
    progress_reward: bool = False
    """Learn from the decrease in the distance to the goal, instead of the task's own reward."""
    hidden: tuple[int, ...] = (128, 128)
    learning_rate: float = 1e-3
    discount: float = 0.99
    target_step: float = 0.01
    """The Polyak coefficient (tau) of the target networks."""
    batch_size: int = 128
    unroll_length: int = 4
    """Actions in each environment between rounds of updates."""
    updates: int = 16
    """In each round."""
    warmup: int = 1000
    """Transitions to collect before the first update."""
    capacity: int = 500_000
    """Transitions in replay."""
    evaluation_episodes: int = 20
    """Per report, and per task where there are several. The summary plays five times as many."""
    greedy: bool = True
    """Evaluate without exploration."""
    report_every: int = 20_000
    checkpoint_seconds: float = 60.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "hidden", tuple(self.hidden))
        checks.count(evaluation_episodes=self.evaluation_episodes)
        checks.positive(learning_rate=self.learning_rate)

    @property
    def replay(self) -> dict[str, Any]:
        """The settings that `agents.off_policy` and `agents.off_policy_two_level` take."""
        names = "unroll_length", "updates", "batch_size", "capacity", "warmup"
        return {name: getattr(self, name) for name in names}

    def radius(self, env: Env) -> float:
        """The distance from the goal that counts as success."""
        envs.require_goal(env, "this agent")
        radius = env.success_radius if self.goal_radius is None else self.goal_radius
        if radius is None:
            raise checks.UsageError(f"{self.env} states no radius of success; give --goal-radius")
        checks.positive(goal_radius=radius)
        return radius

    def _env_defaults(self) -> dict[str, Any]:
        return {"action_repeat": self.action_repeat}

    def _wrap_env(self, env: Env) -> Env:
        return envs.paid_for_progress(env, unit=self.radius(env)) if self.progress_reward else env


def run_control[Config: ControlConfig](
    config: Config, make_agent: Callable[[Config, Env], Agent]
) -> Run:
    """Trains `make_agent(config, env)`, and evaluates it on fresh episodes at each report."""
    if "goal_radius" in config.grid and config.progress_reward:
        raise checks.UsageError("goal_radius scales the environment's reward; it cannot be swept")
    with closing(config.make_env(config.num_envs, config.seeds)) as env:
        episodes = config.evaluation_episodes * len(getattr(env, "task_names", [None]))
        with closing(config.make_env(episodes, config.evaluation_seed)) as fresh:

            def make(config: Config) -> Setup:
                agent = make_agent(config, env)
                policy = agent.greedy if config.greedy and agent.greedy else agent.policy
                return Setup(agent, fresh_episodes(fresh, policy))

            return run(config, env, make)
