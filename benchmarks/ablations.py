"""Control What You Can with a part taken out or given away. It takes the example's flags too."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax.numpy as jnp

from benchmarks.distractors import with_distractors
from examples import control_what_you_can as example
from intrinsic_control import agents, checks, envs, experiment, subgoals, task_graphs

# Each task's predecessor, and its offset when that is done.
TRUE_ORDER = {
    "arena": {"tool": "locomotion", "heavy": "tool", "fifty": "locomotion", "random": "locomotion"},
    "hook": {"hook": "gripper", "box": "hook"},
}
TRUE_OFFSET = {"box": (0.31, 0.15, 0.0)}


@dataclass(frozen=True, kw_only=True)
class Config(example.Config):
    """Trains an ablation of Control What You Can, or its oracle."""

    oracle: bool = False
    """Give the agent the true plans and subgoals."""
    surprise: bool = True
    """Learn from a forward model's surprise, as well as from success."""
    uniform_selector: bool = False
    """Practise every task equally often."""
    oracle_selector: bool = False
    """Practise every task but the distractors equally often."""
    random_subgoals: bool = False
    """Draw subgoals at random."""
    distractors: int = 0
    """Add this many objects that cannot be moved, to the arena or the robot."""

    ADDED: ClassVar = {**example.Config.ADDED, "distractors": 0, "oracle_selector": False}

    def make_tasks(self, *given: Any, **options: Any) -> envs.TaskEnv:
        env = super().make_tasks(*given, **options)
        return with_distractors(env, self.distractors) if self.distractors else env


def possible(tasks: Iterable[str], env: str, env_options: Sequence[str]) -> list[str]:
    if env == "objects":
        truth = envs.object_rules(**envs.parse_options(env_options)).prerequisites
        return [name for name in tasks if truth[name]]
    return [name for name in tasks if not name.startswith("distractor")]


def make_parts(env: envs.TaskEnv, config: Config) -> agents.TaskPlanning:
    parts = example.make_parts(env, config)
    space = parts.space
    if config.oracle:
        checks.choice("the oracle's env", config.env, list(TRUE_ORDER))
        graph = task_graphs.TaskGraph(TRUE_ORDER[config.env], names=space.names)
        offsets = jnp.array([TRUE_OFFSET.get(name, [0.0] * space.goal_size) for name in env.tasks])
        generator = subgoals.scripted(
            lambda ask: (space.achieved(ask.observation) - offsets)[ask.next_task]
        )
        parts = replace(parts, planner=task_graphs.fixed_planner(graph), generator=generator)
    if config.uniform_selector:
        parts = replace(parts, selector=task_graphs.uniform_selector(len(space)))
    if config.oracle_selector:
        wanted = possible(env.tasks, config.env, config.env_options)
        chances = task_graphs.proportional([float(name in wanted) for name in env.tasks])
        fixed = task_graphs.uniform_selector(len(space))._replace(probabilities=lambda _: chances)
        parts = replace(parts, selector=fixed)
    if config.random_subgoals:
        parts = replace(parts, generator=subgoals.random(env.sample_goal))
    return parts if config.surprise else replace(parts, surprise=None)


if __name__ == "__main__":
    experiment.command_line(lambda config: example.main(config, make_parts), Config)
