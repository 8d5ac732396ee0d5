"""Adds objects that nothing can move to a world with tasks. Every second one drifts."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import envs, rewards
from intrinsic_control.types import Array, Box, Discrete, TimeStep, Tree


def with_distractors(env: envs.TaskEnv, count: int) -> envs.TaskEnv:
    """Their places and goals are drawn like the goals of the first task. An episode about one is,
    to `env`, about its last task, which must not end it early."""
    own, size, rows = len(env.tasks), len(env.coordinate_names), np.arange(env.num_envs)
    width = len(next(iter(env.tasks.values())))
    drift = (np.arange(count) % 2)[None, :, None] * env.steps_per_action / env.time_limit

    def draw(key: Array) -> Array:
        """[B, 3, count, G]: where each is, where it drifts to, and its goal."""
        keys = jax.random.split(key, env.num_envs * 3 * count)
        return jax.vmap(env.sample_goal, (0, None))(keys, jnp.int32(0)).reshape(-1, 3, count, width)

    def view(obs: Tree, objects: Array) -> Tree:
        return {
            "observation": jnp.hstack([obs["observation"], objects[:, 0].reshape(len(rows), -1)]),
            "goals": jnp.hstack([obs["goals"], objects[:, 2]]),
        }

    def reset(key: Array) -> tuple[Tree, TimeStep]:
        (inner, first), objects = env.reset(key), draw(jax.random.fold_in(key, 1))
        obs = view(first.obs, objects)
        return (inner, objects), first._replace(obs=obs, final_obs=obs)

    def step(key: Array, state: Tree, action: envs.TaskAction) -> tuple[Tree, TimeStep]:
        (inner, objects), (step_key, draw_key) = state, jax.random.split(key)
        inner, result = env.step(
            step_key, inner, action._replace(task=action.task.clip(0, own - 1))
        )
        objects = objects.at[:, 0].add(drift * (objects[:, 1] - objects[:, 0]))
        place, _, goal = jnp.moveaxis(objects[rows, :, (action.task - own).clip(0)], 1, 0)
        lucky = result.done & (rewards.goal_distance(place, goal) <= env.success_radius)
        success = jnp.where(action.task < own, result.info["success"], lucky)
        fresh = jnp.where(result.done[:, None, None, None], draw(draw_key), objects)
        return (inner, fresh), result._replace(
            obs=view(result.obs, fresh),
            final_obs=view(result.final_obs, objects),
            info={**result.info, "success": success},
        )

    places = size + np.arange(count * width).reshape(count, width)
    added = {f"distractor{n}": tuple(x.tolist()) for n, x in enumerate(places)}
    return replace(
        env,
        observation_spec={
            "observation": Box((size + places.size,)),
            "goals": Box((own + count, width)),
        },
        action_spec=env.action_spec._replace(task=Discrete(own + count)),
        reset=reset,
        step=step,
        tasks=env.tasks | added,
        sample_goal=lambda key, task: env.sample_goal(key, jnp.where(task < own, task, 0)),
        coordinate_names=(*env.coordinate_names, *(x for x in added for _ in range(width))),
        render=None,
    )
