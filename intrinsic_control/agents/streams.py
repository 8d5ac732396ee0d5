"""Picks each level's stream out of what the executor has emitted."""

from functools import partial

import jax

from intrinsic_control._core import encoding, goals, observations, trees
from intrinsic_control.learners.smdp.stream import Stream
from intrinsic_control.options.executor import Hierarchy, manager_view
from intrinsic_control.types import Array, Trajectory, Transition, Tree


def of_trajectory(trajectory: Trajectory, closing: Tree) -> Stream:
    """`closing` are the extras of one more decision."""
    steps, info, extras, carry, timestep = trajectory

    def shifted(played: Array, last: Array) -> Array:
        # An encoder's activations keep the batches in which it acted; no learner reads them here.
        return trees.append(played[1:], last) if played.shape[1:] == last.shape else played

    following = jax.tree.map(shifted, extras, closing)
    spec = observations.spec_of(timestep)
    return Stream(steps, extras, following, info, carry, timestep, steps.done, spec)


def of_worker(policy: Hierarchy, whole: Stream) -> Stream:
    extras, after = whole.extras, whole.next_extras
    result = after.worker_timestep
    # No return crosses a change of goal; it bootstraps from the value under the old one.
    result = result._replace(truncated=after.decided & ~result.terminated)
    shown = Transition.between(extras.worker_timestep.obs, extras.action, result)
    spec = observations.spec_of(timestep := trees.index(after.worker_timestep, -1))
    raw = partial(worker_obs, policy)
    steps = shown._replace(
        obs=raw(whole.transitions.obs, extras.goal),
        next_obs=raw(whole.transitions.next_obs, result.final_obs["goal"]),
    )

    def embed(params: Tree, obs: Tree, activations: Tree) -> Tree:
        return raw(
            encoding.embed_steps(policy.encoder, params, obs["obs"], activations), obs["goal"]
        )

    own = extras.worker, after.worker, whole.info, whole.carry.worker, timestep
    stream = Stream(steps, *own, whole.transitions.done, raw(whole.spec, spec["goal"]), embed=embed)
    identity = policy.encoder is encoding.IDENTITY
    return stream._replace(activations=extras.activations, embedded=None if identity else shown)


def of_manager(policy: Hierarchy, whole: Stream) -> Stream:
    extras = whole.extras

    def embed(params: Tree, obs: Tree, activations: Tree) -> Tree:
        seen = encoding.embed_steps(policy.encoder, params, obs)
        state = goals.state(obs) if policy.hide_goal else obs
        return jax.vmap(partial(manager_view, policy.initiation))(seen, state)

    own = extras.option_extras, extras.manager, whole.info, whole.carry.manager, whole.timestep
    options = extras.option
    return Stream(
        options,
        *own,
        options.done,
        whole.spec,
        extras.ended,
        policy.discount,
        embed=embed,
        steps=whole.transitions._replace(action=extras.action),
    )


def worker_obs(policy: Hierarchy, obs: Tree, goal: Tree) -> Tree:
    return goals.joined(goals.state(obs) if policy.hide_goal else obs, goal)
