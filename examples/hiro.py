"""HIRO (Nachum et al., 2018): a manager names a displacement every few steps, and a worker is
paid for making it. Old goals are corrected to fit what today's worker would have done."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import optax

from intrinsic_control import (
    agents,
    checks,
    envs,
    experiment,
    learners,
    networks,
    options,
    rewards,
    subgoals,
    trees,
)
from intrinsic_control.types import Agent, Array, Box, Env, Tree


@dataclass(frozen=True, kw_only=True)
class Config(experiment.ControlConfig):
    """Trains HIRO on any task with continuous actions."""

    env: str = "PointMaze_UMaze-v3"
    steps: int = 100_000
    out: Path = Path("runs/hiro")
    horizon: int = 10
    """The actions of an option."""
    goal_coordinates: tuple[int, ...] = ()
    """Of the observation, for the manager to move; by default the task's goal, or else all."""
    reach: float | None = None
    """The largest displacement on each; by default three times the radius of success, or else 1."""
    correction: bool = True
    discount: float = 0.95
    """The manager's, per option."""
    worker_discount: float = 0.9
    noise: float = 0.3
    unroll_length: int = 10
    manager_updates: int = 8


def make_agent(config: Config, env: Env) -> Agent:
    size = agents.state_size(env)
    if not all(isinstance(spec, Box) for spec in jax.tree.leaves(env.observation_spec)):
        raise checks.UsageError("HIRO's goals are displacements, so observations must be Boxes")
    checks.in_range(0, size - 1, goal_coordinates=config.goal_coordinates)
    reach = config.reach if config.reach is not None else 3 * (env.success_radius or 1 / 3)
    checks.positive(reach=reach)

    def position(obs: Tree) -> Array:
        if envs.has_goal(obs) and not config.goal_coordinates:
            return trees.vector(obs["achieved_goal"])
        state = agents.state_vector(jax.tree.map(lambda leaf: leaf[None], obs))[0]
        return state[jnp.array(config.goal_coordinates or range(size))]

    def move_goal(step: options.OptionStep) -> Array:
        return subgoals.goal_transition(position(step.obs), step.goal, position(step.next_obs))

    def worker_reward(step: options.OptionStep) -> Array:
        aim = position(step.obs) + step.goal
        return rewards.negative_distance(position(step.next_obs), aim) / reach

    def correct(key: Array, option: agents.PastOption, worker_actions: Callable) -> Array:
        steps = option.steps
        positions = jax.vmap(position)(steps.obs)
        moved = position(trees.index(steps.next_obs, -1)) - positions[0]
        goals = subgoals.goal_candidates(key, option.goal, moved, reach=reach)
        return subgoals.likeliest_goal(
            goals, positions, steps.action, worker_actions, option.happened
        )

    def level(spec: Box, discount: float, features: Callable) -> learners.OffPolicy:
        td3 = learners.td3(
            actor=networks.mlp(config.hidden, learners.action_size(spec)),
            critic=networks.mlp(config.hidden, 1),
            optimizer=optax.adam(config.learning_rate),
            action_spec=spec,
            discount=discount,
            target_step=config.target_step,
            noise=config.noise,
        )
        return learners.standardized(td3, features)

    def worker_features(seen: Tree) -> Array:
        # The task's goal coordinates can be another object's in each episode.
        task = seen["obs"].get("task") if envs.has_goal(seen["obs"]) else None
        task = None if config.goal_coordinates else task
        return trees.flatten((agents.state_vector(seen["obs"]), seen["goal"], task))

    goals = jax.eval_shape(lambda: jax.vmap(position)(envs.zeros(env.observation_spec, 1)))
    worker = level(env.action_spec, config.worker_discount, worker_features)
    manager = level(Box(goals.shape[1:], -reach, reach), config.discount, agents.with_way_to_goal)
    policy = options.call_and_return(
        manager=manager.policy,
        worker=worker.policy,
        terminate=options.after(config.horizon),
        worker_reward=worker_reward,
        move_goal=move_goal,
    )
    train = partial(agents.off_policy_two_level, env, policy, worker=worker, manager=manager)
    train = partial(train, correct=correct) if config.correction else train
    return train(manager_updates=config.manager_updates, **config.replay)


if __name__ == "__main__":
    experiment.command_line(lambda config: experiment.run_control(config, make_agent), Config)
