"""Hierarchical Actor-Critic (Levy et al., 2019): each level proposes subgoals for the next, and
all learn at once, from hindsight actions, hindsight goals and subgoal tests."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import optax

from intrinsic_control import agents, checks, experiment, learners, networks, options, subgoals
from intrinsic_control.types import Agent, Array, Box, Env, SMDPTransition, Tree

REPLAY = "batch_size", "capacity", "warmup"


@dataclass(frozen=True, kw_only=True)
class Config(experiment.ControlConfig):
    """Trains HAC on any task with a goal and continuous actions."""

    env: str = "PointMaze_UMaze-v3"
    steps: int = 150_000
    out: Path = Path("runs/hac")
    horizons: tuple[int, ...] = (10,)
    """The steps of a subgoal, from the top down. `--horizons 30 10` gives three levels."""
    subgoal_radius: float = 0.5
    """As a share of the task's radius of success."""
    goal_range: tuple[float, float] = (-1.5, 1.5)
    """Of a subgoal's coordinates."""
    test_share: float = 0.3
    """Of the subgoals, which are followed without exploration, and penalized if missed."""
    discount: float = 0.9
    """Per decision. No value is below that of never arriving, which is also the penalty."""
    noise: float = 0.1
    random_share: float = 0.2
    unroll_length: int = 10
    manager_updates: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.in_range(0, 0.9999, discount=self.discount)
        if not self.horizons or self.horizons != tuple(sorted(self.horizons, reverse=True)):
            raise checks.UsageError("horizons must be one or more numbers, the largest first")
        if self.progress_reward or self.goal_range[0] >= self.goal_range[1]:
            raise checks.UsageError("HAC needs a rising goal_range, and takes no progress_reward")


def make_agent(config: Config, env: Env) -> Agent:
    near = partial(subgoals.coordinates, lambda obs: obs["achieved_goal"])
    goals, subgoal = (near(radius=x * config.radius(env)) for x in (1, config.subgoal_radius))
    subgoal_spec = Box(env.observation_spec["achieved_goal"].shape, *config.goal_range)
    worst = -1 / (1 - config.discount)

    def level(spec: Box, updates: int, **settings: Tree) -> Agent:
        ddpg = learners.ddpg(
            actor=networks.mlp(config.hidden, learners.action_size(spec)),
            critic=networks.mlp(config.hidden, 1),
            optimizer=optax.adam(config.learning_rate),
            action_spec=spec,
            discount=config.discount,
            target_step=config.target_step,
            noise=config.noise,
            random_share=config.random_share,
            value_range=(worst, 0.0),
        )
        replay = agents.Replay(updates=updates, **{x: config.replay[x] for x in REPLAY})
        ddpg = learners.standardized(ddpg, agents.with_way_to_goal)
        return agents.level(ddpg, replay=replay, unroll_length=config.unroll_length, **settings)

    def penalized(option: SMDPTransition) -> Array:
        return jnp.where(option.tested & ~option.succeeded, worst, option.reward)

    # Returns go on at a goal, so that every level learns to stay there.
    her = partial(subgoals.hindsight, terminal=False)
    manager = partial(level, subgoal_spec, config.manager_updates, reward=penalized)
    managers = [
        manager(
            terminate=options.after(horizon),
            worker_reward=subgoal.reward,
            test_share=config.test_share,
            relabel=her(subgoal if depth else goals, actions=subgoal),
        )
        for depth, horizon in enumerate(config.horizons)
    ]
    return agents.hierarchy(*managers, level(env.action_spec, config.updates, relabel=her(subgoal)))


if __name__ == "__main__":
    experiment.command_line(lambda config: experiment.run_control(config, make_agent), Config)
