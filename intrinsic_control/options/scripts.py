"""Scripted options beside learned ones."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, masks, trees
from intrinsic_control._core.actor_critic import ActorCritic, Choice
from intrinsic_control.types import Array, Policy, TimeStep, Tree


def with_scripts[Worker: Policy](
    worker: Worker, scripts: Mapping[int, Callable[[Array, Tree], Tree]]
) -> Worker:
    """`worker`, except that under goal k the action is `scripts[k](key, obs)`.

    A script sees one environment's embedding, which without an encoder is the observation. An
    actor-critic learns the values of scripted options too, but their steps leave its policy alone.
    A recurrent one is shown its own draw as the last action.
    """
    checks.count(0, **{f"the goal {goal!r} of a script": goal for goal in scripts})

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Tree, Tree]:
        own_key, script_key = jax.random.split(key)
        carry, action, extras = worker.act(own_key, params, carry, timestep)
        goals = timestep.obs["goal"]
        checks.shape((None,), **{"the goal of a worker with scripts": goals})
        for goal, script in scripts.items():
            keys = jax.random.split(script_key, len(goals))
            scripted = jax.vmap(script)(keys, masks.inputs(timestep.obs["obs"]))
            checks.like(action, **{"a script's action for a batch": scripted})
            scripted = jax.tree.map(lambda own, x: x.astype(own.dtype), action, scripted)
            action = trees.select(goals == goal, scripted, action)
        return carry, action, extras

    if not isinstance(worker, ActorCritic):
        return replace(worker, act=act)

    def replay(params: Tree, obs: Tree, choices: Choice) -> Tree:
        distribution, value = worker.replay(params, obs, choices)
        scripted = jnp.isin(obs["goal"], jnp.array(list(scripts), jnp.int32))
        return trees.select(scripted, jax.lax.stop_gradient(distribution), distribution), value

    return replace(worker, act=act, replay=replay)


def scripted_policy(script: Callable[[Array, Tree], Tree], action_spec: Tree = None) -> Policy:
    """A manager or a worker whose action is `script(key, obs)`, for one environment. A manager's
    `action_spec` tells the worker what its goals are."""

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Tree, Tree]:
        keys = jax.random.split(key, len(timestep.reward))
        return carry, jax.vmap(script)(keys, masks.inputs(timestep.obs)), ()

    return Policy(lambda *_: {}, lambda *_: (), act, action_spec=lambda *_: action_spec)
