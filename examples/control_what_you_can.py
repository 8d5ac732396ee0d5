"""Control What You Can (Blaes et al., 2019): an agent that sets itself tasks, and works out
which it can control, which must come first, and where one should end for the next to start."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import optax

from intrinsic_control import (
    agents,
    bonuses,
    checks,
    envs,
    experiment,
    learners,
    networks,
    options,
    rewards,
    subgoals,
    task_graphs,
)
from intrinsic_control.types import Array, Transition

# Only the oracle reads these: each task's predecessor, and its offset when that is done.
TRUE_ORDER = {
    "arena": {"tool": "locomotion", "heavy": "tool", "fifty": "locomotion", "random": "locomotion"},
    "hook": {"hook": "gripper", "box": "hook"},
}
TRUE_OFFSET = {"box": (0.31, 0.15, 0.0)}

# What each environment needs beyond the parts' defaults.
RECIPES: dict[str, dict[str, Any]] = {
    "arena": {
        "env": partial(envs.arena, num_envs=8, action_repeat=16),
        "hidden": (64, 64),
        "sac": {"entropy_per_dimension": 0.35, "optimizer": optax.adam(1e-3)},
    },
    "hook": {
        "env": partial(envs.hook_robot, num_envs=16, action_repeat=2),
        "hidden": (128, 128),
        "sac": {
            "entropy_per_dimension": 0.0,
            "optimizer": optax.adam(optax.linear_schedule(1e-3, 1e-4, 50_000, 40_000)),
        },
        "selector": {"epsilon": 0.3},
        "planner": {"impatience": 1.0, "doubt": 0.2, "stage_cost": 0.05},
        "features": {"sight": 1.0, "all_pairs": True},
        "hindsight": {"share": 0.7, "lead": 2, "jitter": 0.005, "pool": 4},
        "agent": {"unroll_length": 5, "updates": 20, "surprise_updates": 2, "capacity": 200_000},
    },
}


@dataclass(frozen=True, kw_only=True)
class Config(experiment.RunConfig):
    """Trains Control What You Can, and draws what it learned."""

    env: str = "arena"
    """arena or hook."""
    steps: int = 800_000
    out: Path = Path("runs/control_what_you_can")
    shuffle_seed: int | None = None
    """Permutes the order of the tasks and of the observed coordinates."""
    oracle: bool = False
    """Give the agent the true plans and subgoals."""
    surprise: bool = True
    """Learn from a forward model's surprise, as well as from success."""
    uniform_selector: bool = False
    """Practise every task equally often."""
    random_subgoals: bool = False
    """Draw subgoals at random."""
    discount: float = 0.92
    """The worker's, per decision."""
    evaluation_episodes: int = 100
    """Per task and report. The summary plays five times as many."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("env", list(RECIPES))
        checks.count(evaluation_episodes=self.evaluation_episodes)


def make_parts(env: envs.TaskEnv, config: Config) -> agents.TaskPlanning:
    size, radius, robot = len(env.coordinate_names), env.success_radius, config.env == "hook"
    recipe = defaultdict(dict, RECIPES[config.env])
    space = task_graphs.TaskSpace(env.tasks, observation_size=size)
    selector = task_graphs.bandit_selector(len(space), **recipe["selector"])
    planner = task_graphs.learned_planner(len(space), **recipe["planner"])
    at_random = subgoals.random(env.sample_goal)
    generator = subgoals.relational(space, fallback=at_random, tasks_only=bool(env.derived))
    model = networks.mlp((64, 64), size), optax.adam(1e-3)
    surprise = bonuses.surprise(*model, groups=space.masks, resolution=0.01)

    if config.oracle:
        graph = task_graphs.TaskGraph(TRUE_ORDER[config.env], names=space.names)
        offsets = jnp.array([TRUE_OFFSET.get(name, [0.0] * space.goal_size) for name in env.tasks])
        planner = task_graphs.fixed_planner(graph)
        generator = subgoals.scripted(
            lambda ask: (space.achieved(ask.observation) - offsets)[ask.next_task]
        )
    if config.uniform_selector:
        selector = task_graphs.uniform_selector(len(space))

    def worker_reward(step: Transition) -> Array:
        before, after = step.obs["achieved_goal"], step.next_obs["achieved_goal"]
        return rewards.goal_progress(before, after, step.obs["desired_goal"]) / radius

    sac = partial(
        learners.sac,
        actor=networks.mlp(recipe["hidden"], 2 * env.action_spec.control.shape[0]),
        critic=networks.mlp(recipe["hidden"], 1),
        action_spec=env.action_spec.control,
        discount=config.discount,
        target_step=0.02,
        initial_temperature=0.1,
        **recipe["sac"],
    )
    features = agents.goal_features(space, unit=radius, ignore=env.derived, **recipe["features"])
    scaled = partial(learners.standardized, resolution=0.01)
    return agents.TaskPlanning(
        space=space,
        selector=selector,
        planner=planner,
        generator=at_random if config.random_subgoals else generator,
        terminate=options.at_goal(radius=0.04, patience=12) if robot else options.at_goal(radius=1),
        surprise=surprise if config.surprise else None,
        worker=scaled(sac(), features) if robot else sac(features=features),
        sample=agents.across_tasks(
            space, reward=worker_reward, min_move=radius / 2, horizon=24, **recipe["hindsight"]
        ),
        greedy=robot,
    )


def main(config: Config) -> None:
    recipe = RECIPES[config.env]
    make_env = partial(recipe["env"], shuffle_seed=config.shuffle_seed)
    env = make_env()
    fresh = make_env(num_envs=len(env.tasks) * config.evaluation_episodes)

    def make(config: Config) -> experiment.Setup:
        parts, shown = make_parts(env, config), "box" if "box" in env.tasks else "heavy"
        agent = parts.agent(env, **recipe.get("agent", {}))
        draw = experiment.planning_pictures(parts, env, show=shown)
        return experiment.Setup(agent, experiment.competence(parts, fresh), draw)

    experiment.run(config, env, make)


if __name__ == "__main__":
    experiment.command_line(main, Config)
