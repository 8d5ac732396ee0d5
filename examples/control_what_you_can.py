"""Control What You Can (Blaes et al., 2019): an agent that sets itself tasks, and works out
which it can control, which must come first, and where one should end for the next to start."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import optax

from intrinsic_control import agents, bonuses, checks, envs, experiment, learners, networks
from intrinsic_control import options as op
from intrinsic_control import subgoals as sg
from intrinsic_control import task_graphs as tg
from intrinsic_control.rewards import goal_progress
from intrinsic_control.types import Array, Transition


@dataclass(frozen=True, kw_only=True)
class Config(experiment.TaskConfig):
    """Trains Control What You Can, and draws what it learned."""

    env: str = "arena"
    """arena, hook, or FILE.py:FUNCTION for a TaskEnv, which gets the arena's settings."""
    steps: int = 800_000
    out: Path = Path("runs/control_what_you_can")
    num_envs: int = 0
    """By default 16 robots, or else 8."""
    shuffle_seed: int | None = None
    """Permutes the order of the tasks and of the observed coordinates."""
    discount: float = 0.92
    """The worker's, per decision."""
    evaluation_episodes: int = 100
    """Per task and report. The summary plays five times as many."""
    REMOVED: ClassVar = dict.fromkeys(["oracle", "uniform_selector", "random_subgoals"], False)
    REMOVED["surprise"] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count(evaluation_episodes=self.evaluation_episodes)

    def by_env(self, arena: Any, hook: Any) -> Any:
        return hook if self.env == "hook" else arena


def make_parts(env: envs.TaskEnv, config: Config, **features: Any) -> agents.TaskPlanning:
    size, radius, by_env = len(env.coordinate_names), env.success_radius, config.by_env
    space, spec = tg.TaskSpace(env.tasks, observation_size=size), env.action_spec.control

    def progress(step: Transition) -> Array:
        before, after = step.obs["achieved_goal"], step.next_obs["achieved_goal"]
        return goal_progress(before, after, step.obs["desired_goal"]) / radius

    sac = partial(
        learners.sac,
        actor=networks.mlp(by_env((64, 64), (128, 128)), 2 * learners.action_size(spec)),
        critic=networks.mlp(by_env((64, 64), (128, 128)), 1),
        optimizer=optax.adam(by_env(1e-3, optax.linear_schedule(1e-3, 1e-4, 50_000, 40_000))),
        action_spec=spec,
        discount=config.discount,
        target_step=0.02,
        initial_temperature=0.1,
        entropy_per_dimension=by_env(0.35, 0.0),
    )
    features = {"sight": by_env(8**0.5, 1.0), "all_pairs": by_env(False, True), **features}
    see = agents.goal_features(space, unit=radius, far=8.0, ignore=env.derived, **features)
    her = partial(agents.across_tasks, space, reward=progress, min_move=radius / 2, horizon=24)
    planner = partial(tg.learned_planner, len(space), beta=0.01, retention=0.98)
    selector = partial(tg.bandit_selector, len(space), beta=0.02, step_size=0.04, optimism=0.04)
    at_random = sg.random(env.sample_goal)
    forward_model = networks.mlp((64, 64), size), optax.adam(1e-3)
    return agents.TaskPlanning(
        space=space,
        selector=selector(epsilon=by_env(0.1, 0.3)),
        planner=by_env(
            planner(impatience=4.0, doubt=0.08), planner(impatience=1.0, doubt=0.2, stage_cost=0.05)
        ),
        generator=sg.relational(space, fallback=at_random, tasks_only=bool(env.derived)),
        terminate=op.at_goal(radius=by_env(radius, 0.04), patience=by_env(None, 12)),
        surprise=bonuses.surprise(*forward_model, groups=space.masks, resolution=0.01),
        worker=by_env(sac(features=see), learners.standardized(sac(), see, resolution=0.01)),
        sample=by_env(her(share=0.8), her(share=0.7, lead=2, jitter=0.005, pool=4)),
        worker_reward=sg.tasks(space, radius=radius).reward,
        greedy=by_env(False, True),
    )


def main(config: Config, make: Callable[..., agents.TaskPlanning] = make_parts) -> None:
    held, by_env = {"arena": 16, "hook": 2}.get(config.env, 1), config.by_env
    tasks = partial(config.make_tasks, action_repeat=held, shuffle_seed=config.shuffle_seed)

    def setup(config: Config) -> experiment.Setup:
        parts = make(env, config)
        agent = parts.agent(
            env,
            unroll_length=by_env(10, 5),
            updates=by_env(80, 20),
            surprise_updates=by_env(6, 2),
            batch_size=128,
            capacity=by_env(100_000, 200_000),
        )
        shown = next(name for name in ("heavy", "box", [*env.tasks][-1]) if name in env.tasks)
        draw = experiment.planning_pictures(parts, env, show=shown)
        return experiment.Setup(agent, experiment.competence(parts, fresh), draw)

    with closing(tasks(config.num_envs or by_env(8, 16))) as env:
        episodes = len(env.tasks) * config.evaluation_episodes
        with closing(tasks(episodes, config.evaluation_seed)) as fresh:
            experiment.run(config, env, setup)


if __name__ == "__main__":
    experiment.command_line(main, Config)
