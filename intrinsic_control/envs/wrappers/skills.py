"""Gives each episode a skill, for agents that learn several behaviours at once."""

from dataclasses import replace

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, trees
from intrinsic_control.envs.batching import within
from intrinsic_control.types import Array, Box, Env, TimeStep, Tree


def with_skills(env: Env, num_skills: int) -> Env:
    """Observations become {"observation": ..., "skill": one-hot}, drawn anew for each episode."""
    checks.count(num_skills=num_skills)

    def draw(key: Array) -> Array:
        skill = jax.random.randint(key, (env.num_envs,), 0, num_skills)
        return jax.nn.one_hot(skill, num_skills, dtype=jnp.float32)

    def with_skill(
        state: Tree, timestep: TimeStep, skill: Array, old: Array
    ) -> tuple[Tree, TimeStep]:
        obs = {"observation": timestep.obs, "skill": jnp.copy(skill)}
        final_obs = {"observation": timestep.final_obs, "skill": jnp.copy(old)}
        return (state, skill), timestep._replace(obs=obs, final_obs=final_obs)

    def reset(key: Array) -> tuple[Tree, TimeStep]:
        env_key, skill_key = jax.random.split(key)
        return with_skill(*env.reset(env_key), draw(skill_key), draw(skill_key))

    def step(key: Array, before: Tree, action: Tree) -> tuple[Tree, TimeStep]:
        env_key, skill_key = jax.random.split(key)
        state, timestep = env.step(env_key, before[0], action)
        skill = trees.select(timestep.done, draw(skill_key), before[1])
        return with_skill(state, timestep, skill, before[1])

    spec = {"observation": env.observation_spec, "skill": Box((num_skills,), 0.0, 1.0)}
    return replace(env, **within(env), observation_spec=spec, reset=reset, step=step, exchange=None)
