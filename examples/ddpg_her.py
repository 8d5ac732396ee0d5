"""DDPG or TD3 with hindsight experience replay (Andrychowicz et al., 2017): a failed episode is
replayed as if the place that it reached had been the goal."""

from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import optax

from intrinsic_control import (
    agents,
    checks,
    envs,
    experiment,
    learners,
    networks,
    rewards,
    subgoals,
)
from intrinsic_control.types import Agent, Array, Env, Transition

STRATEGIES = {
    "future": subgoals.future_step,
    "final": subgoals.final_step,
    "episode": subgoals.episode_step,
}


@dataclass(frozen=True, kw_only=True)
class Config(experiment.ControlConfig):
    """Trains DDPG or TD3 with hindsight, on any task with a goal and continuous actions."""

    env: str = "FetchPush-v4"
    steps: int = 300_000
    out: Path = Path("runs/ddpg_her")
    learner: str = "ddpg"
    """ddpg or td3."""
    goals: str = "future"
    """Where in the episode a new goal comes from: future, final or episode."""
    share: float = 0.8
    """Of the transitions that get a new goal."""
    pool: int = 4
    """Favours transitions after which something moved, from this many times more; 1 is plain."""
    batch_size: int = 256
    discount: float = 0.95
    updates: int = 32
    noise: float = 0.2
    random_share: float = 0.3
    """Of the actions that are drawn uniformly."""
    action_penalty: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("learner", ["ddpg", "td3"])
        self.choose("goals", list(STRATEGIES))
        checks.in_range(0, 0.9999, discount=self.discount)


def make_agent(config: Config, env: Env) -> Agent:
    action_size, radius = learners.action_size(env.action_spec), config.radius(env)

    def reward(step: Transition) -> Array:
        places = step.obs["achieved_goal"], step.next_obs["achieved_goal"], step.obs["desired_goal"]
        before, after, goal = (envs.goal_vectors(env, place) for place in places)
        if config.progress_reward:
            return rewards.goal_progress(before, after, goal) / radius
        return rewards.goal_reached(after, goal, radius=radius) - 1

    sparse_values = -1 / (1 - config.discount), 0.0
    learner = (learners.ddpg if config.learner == "ddpg" else learners.td3)(
        actor=networks.mlp(config.hidden, action_size),
        critic=networks.mlp(config.hidden, 1),
        optimizer=optax.adam(config.learning_rate),
        action_spec=env.action_spec,
        discount=config.discount,
        target_step=config.target_step,
        noise=config.noise,
        random_share=config.random_share,
        action_penalty=config.action_penalty,
        value_range=(-jnp.inf, jnp.inf) if config.progress_reward else sparse_values,
    )
    sample = agents.hindsight(
        env,
        reward=reward,
        strategy=STRATEGIES[config.goals],
        share=config.share,
        min_move=radius,
        pool=config.pool,
    )
    learner = learners.standardized(learner, agents.with_way_to_goal)
    return agents.off_policy(env, learner, sample=sample, **config.replay)


if __name__ == "__main__":
    experiment.command_line(lambda config: experiment.run_control(config, make_agent), Config)
