"""Goal-conditioned tasks, whose observations hold "achieved_goal" and "desired_goal"."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import rewards
from intrinsic_control._core import checks, goals, observations
from intrinsic_control.envs.batching import within
from intrinsic_control.envs.task_env import TaskAction, TaskEnv
from intrinsic_control.types import Array, Box, Env, TimeStep, Tree


@dataclass(frozen=True, kw_only=True)
class TasksInTurn(Env):
    task_names: tuple[str, ...]
    """`info["task"]` is a position in these."""


def has_goal(obs: Tree) -> bool:
    """Whether an observation, or its spec, is a dict with an achieved and a desired goal."""
    return goals.is_gymnasiums(obs)


def require_goal(env: Env, user: str) -> None:
    """Refuses an environment whose observations have no goal."""
    goals.require(env.observation_spec, user)


def goal_vectors(env: Env, batch: Tree) -> Array:
    """A batch of achieved or desired goals as points [N, G], between which distances are measured.
    Categories are one-hot."""
    return observations.vectors(env.observation_spec["achieved_goal"], batch)


def tasks_in_turn(env: TaskEnv) -> TasksInTurn:
    """A `TaskEnv` for agents that do not choose: environment b starts with task b mod K, and takes
    the next with each episode. Observations also hold "observation" and the one-hot "task"."""
    count, size = env.observation_spec["goals"].shape
    rows = np.arange(env.num_envs)
    if any(len(coordinates) != size for coordinates in env.tasks.values()):
        raise checks.UsageError("tasks_in_turn needs tasks with equally many coordinates")
    places = np.array(list(env.tasks.values()))

    def view(obs: Tree, task: Array) -> Tree:
        return {
            "observation": obs["observation"],
            "task": jax.nn.one_hot(task, count, dtype=jnp.float32),
            "achieved_goal": obs["observation"][:, places][rows, task],
            "desired_goal": obs["goals"][rows, task],
        }

    def with_task(timestep: TimeStep, task: Array, next_task: Array) -> TimeStep:
        return timestep._replace(
            obs=view(timestep.obs, next_task),
            final_obs=view(timestep.final_obs, task),
            info={**timestep.info, "task": task},
        )

    def reset(key: Array) -> tuple[Tree, TimeStep]:
        state, timestep = env.reset(key)
        task = jnp.asarray(rows % count, jnp.int32)
        return (state, task), with_task(timestep, task, task)

    def step(key: Array, before: Tree, action: Array) -> tuple[Tree, TimeStep]:
        state, task = before
        state, timestep = env.step(key, state, TaskAction(action, task))
        next_task = (task + timestep.done) % count
        return (state, next_task), with_task(timestep, task, next_task)

    return TasksInTurn(
        **within(env),
        observation_spec={
            "observation": env.observation_spec["observation"],
            "task": Box((count,), 0.0, 1.0),
            "achieved_goal": Box((size,)),
            "desired_goal": Box((size,)),
        },
        action_spec=env.action_spec.control,
        reset=reset,
        step=step,
        success_radius=env.success_radius,
        task_names=tuple(env.tasks),
    )


def paid_for_progress(env: Env, *, unit: float) -> Env:
    """Pays `rewards.goal_progress` in multiples of `unit`. Scores stay the task's own, through
    `info["raw_reward"]`."""
    require_goal(env, "a reward for progress")
    checks.positive(unit=unit)

    def paid(state: Tree, timestep: TimeStep, before: Array) -> tuple[Tree, TimeStep]:
        after = timestep.final_obs
        points = before, after["achieved_goal"], after["desired_goal"]
        progress = rewards.goal_progress(*(goal_vectors(env, x) for x in points))
        info = {"raw_reward": timestep.reward, **timestep.info}
        timestep = timestep._replace(reward=(progress / unit).astype(jnp.float32), info=info)
        return (state, jax.tree.map(jnp.copy, timestep.obs["achieved_goal"])), timestep

    def reset(key: Array) -> tuple[Tree, TimeStep]:
        state, timestep = env.reset(key)
        return paid(state, timestep, timestep.obs["achieved_goal"])

    def step(key: Array, state: Tree, action: Tree) -> tuple[Tree, TimeStep]:
        return paid(*env.step(key, state[0], action), state[1])

    return replace(env, **within(env), reset=reset, step=step, exchange=None)
