"""Plays fresh episodes that train nothing."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import trees
from intrinsic_control.experiment import episodes, rollout
from intrinsic_control.types import Array, Env, Policy, Tree


class Results(NamedTuple):
    """One episode per environment; every leaf is [B, ...]."""

    episode_return: Array
    length: Array
    """In calls of `env.step`."""
    info: dict[str, Array]
    """From the episode's last step."""


def evaluate(key: Array, env: Env, policy: Policy, params: Tree) -> Results:
    """Plays exactly one episode in each environment, so short episodes get no extra weight.

    Every episode must end: give the environment a time limit.
    """
    start_key, steps_key = jax.random.split(key)
    actor = rollout.start(start_key, env, policy, params)
    results = Results(
        jnp.zeros(env.num_envs), jnp.zeros(env.num_envs, jnp.int32), actor.timestep.info
    )

    def once(loop: tuple[rollout.Actor, Results, Array]) -> tuple[rollout.Actor, Results, Array]:
        actor, results, finished = loop
        step_key = jax.random.fold_in(steps_key, results.length.max())
        actor, _, _ = rollout.step(step_key, env, policy, params, actor)
        reward, ended = episodes.raw(actor.timestep, actor.timestep.info)
        latest = Results(results.episode_return + reward, results.length + 1, actor.timestep.info)
        return actor, trees.select(finished, results, latest), finished | ended

    first = actor, results, jnp.zeros(env.num_envs, bool)
    return jax.lax.while_loop(lambda loop: ~loop[2].all(), once, first)[1]
