"""Steps a policy and a batch of environments together."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, trees
from intrinsic_control.types import Array, Env, Policy, TimeStep, Trajectory, Transition, Tree


class Actor(NamedTuple):
    """Where a rollout stands."""

    env_state: Tree
    timestep: TimeStep
    carry: Tree


def start(key: Array, env: Env, policy: Policy, params: Tree) -> Actor:
    """Begins an episode in every environment."""
    reset_key, carry_key = jax.random.split(key)
    env_state, timestep = env.reset(reset_key)
    return Actor(env_state, timestep, policy.initial_carry(carry_key, params, timestep))


def step(
    key: Array, env: Env, policy: Policy, params: Tree, actor: Actor
) -> tuple[Actor, Transition, Tree]:
    """One action in every environment. Returns the new actor, the transition and the extras."""
    act_key, env_key = jax.random.split(key)
    carry, action, extras = policy.act(act_key, params, actor.carry, actor.timestep)
    env_state, result = env.step(env_key, actor.env_state, action)
    return (
        Actor(env_state, result, carry),
        Transition.between(actor.timestep.obs, action, result),
        extras,
    )


def unroll(
    key: Array, env: Env, policy: Policy, params: Tree, actor: Actor, *, length: int
) -> tuple[Actor, Trajectory]:
    """`length` steps in one `scan`."""
    if env.exchange:
        return _unroll_in_halves(key, env.exchange, policy, params, actor, length)

    def once(actor: Actor, key: Array) -> tuple[Actor, Tree]:
        actor, transition, extras = step(key, env, policy, params, actor)
        return actor, (transition, actor.timestep.described(None).info, extras)

    actor, (transitions, info, extras) = jax.lax.scan(once, actor, jax.random.split(key, length))
    return actor, Trajectory(transitions, info, extras, actor.carry, actor.timestep)


def play(key: Array, env: Env, policy: Policy, params: Tree, *, steps: int) -> Trajectory:
    """`steps` steps from a reset."""
    checks.count(steps=steps)
    start_key, steps_key = jax.random.split(key)
    return unroll(
        steps_key, env, policy, params, start(start_key, env, policy, params), length=steps
    )[1]


def _unroll_in_halves(
    key: Array,
    exchange: Callable[[Array, Array, Tree], TimeStep],
    policy: Policy,
    params: Tree,
    actor: Actor,
    length: int,
) -> tuple[Actor, Trajectory]:
    """The policy acts for one half of the batch while the simulators step the other."""
    count = len(actor.timestep.reward)
    if any(jnp.shape(leaf)[:1] != (count,) for leaf in jax.tree.leaves(actor.carry)):
        raise checks.UsageError("overlap needs a policy whose carry is [num_envs, ...] throughout")
    front, back = slice(count // 2), slice(count // 2, None)

    def turn(loop: Tree, inputs: tuple[Array, Array]) -> tuple[Tree, Tree]:
        (timestep, carry, other_carry), (key, half) = loop, inputs
        carry, action, extras = policy.act(key, params, carry, timestep)
        other = exchange(key, half, action)
        return (other, other_carry, carry), (timestep.obs, action, extras, other)

    first = *trees.index((actor.timestep, actor.carry), front), trees.index(actor.carry, back)
    turns = jax.random.split(key, 2 * length), jnp.arange(2 * length) % 2
    (front_end, *carries), (*acted, received) = jax.lax.scan(turn, first, turns)
    back_end = exchange(key, jnp.int32(0), None)
    # What a turn receives is the result of the turn before it.
    results = trees.append(trees.index(received, slice(1, None)), back_end)
    obs, action, extras, results = jax.tree.map(
        lambda leaf: leaf.reshape(length, -1, *leaf.shape[2:]), (*acted, results)
    )
    timestep, carry = jax.tree.map(
        lambda *halves: jnp.concatenate(halves), (front_end, carries[0]), (back_end, carries[1])
    )
    trajectory = Trajectory(
        Transition.between(obs, action, results),
        results.described(None).info,
        extras,
        carry,
        timestep,
    )
    return Actor(actor.env_state, timestep, carry), trajectory
