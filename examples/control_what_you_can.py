"""Control What You Can (Blaes et al., 2019): an agent that sets itself tasks, and works out
which it can control, which must come first, and where one should end for the next to start."""

from dataclasses import dataclass
from pathlib import Path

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

# Only the oracle reads this.
TRUE_ORDER = {"tool": "locomotion", "heavy": "tool", "fifty": "locomotion", "random": "locomotion"}


@dataclass(frozen=True, kw_only=True)
class Config(experiment.RunConfig):
    """Trains Control What You Can, and draws what it learned."""

    env: str = "arena"
    """The environment: arena."""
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
    action_repeat: int = 16
    """Steps for which each action is held; all of them count."""
    learning_rate: float = 1e-3
    evaluation_episodes: int = 100
    """Per task and report. The summary plays five times as many."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("env", ["arena"])
        checks.positive(learning_rate=self.learning_rate)
        checks.count(evaluation_episodes=self.evaluation_episodes)


def make_parts(env: envs.TaskEnv, config: Config) -> agents.TaskPlanning:
    size, radius = len(env.coordinate_names), env.success_radius
    space = task_graphs.TaskSpace(env.tasks, observation_size=size)
    selector = task_graphs.bandit_selector(len(space))
    planner = task_graphs.learned_planner(len(space))
    generator = subgoals.relational(space, fallback=subgoals.random(env.sample_goal))
    surprise = bonuses.surprise(networks.mlp((64, 64), size), optax.adam(1e-3), groups=space.masks)

    if config.oracle:
        planner = task_graphs.fixed_planner(task_graphs.TaskGraph(TRUE_ORDER, names=space.names))
        generator = subgoals.scripted(lambda ask: space.achieved(ask.observation)[ask.next_task])
    if config.uniform_selector:
        selector = task_graphs.uniform_selector(len(space))
    if config.random_subgoals:
        generator = subgoals.random(env.sample_goal)

    def worker_reward(step: Transition) -> Array:
        before, after = step.obs["achieved_goal"], step.next_obs["achieved_goal"]
        return rewards.goal_progress(before, after, step.obs["desired_goal"]) / radius

    worker = learners.sac(
        actor=networks.mlp((64, 64), 2 * env.action_spec.control.shape[0]),
        critic=networks.mlp((64, 64), 1),
        optimizer=optax.adam(config.learning_rate),
        action_spec=env.action_spec.control,
        features=agents.goal_features(space, unit=radius),
        discount=0.92,
        target_step=0.02,
        initial_temperature=0.1,
        entropy_per_dimension=0.35,
    )
    return agents.TaskPlanning(
        space=space,
        selector=selector,
        planner=planner,
        generator=generator,
        terminate=options.at_goal(radius=radius),
        surprise=surprise if config.surprise else None,
        worker=worker,
        sample=agents.across_tasks(space, reward=worker_reward, min_move=radius / 2, horizon=24),
    )


def main(config: Config) -> None:
    def make_env(num_envs: int) -> envs.TaskEnv:
        return envs.arena(
            num_envs=num_envs, action_repeat=config.action_repeat, shuffle_seed=config.shuffle_seed
        )

    env = make_env(8)
    parts = make_parts(env, config)
    evaluator = experiment.competence(parts, make_env(len(env.tasks) * config.evaluation_episodes))
    draw = experiment.planning_pictures(parts, env, show="heavy")
    experiment.run(config, env, parts.agent(env), evaluator=evaluator, draw=draw)


if __name__ == "__main__":
    experiment.command_line(main, Config)
