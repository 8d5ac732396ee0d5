"""Steps a policy and a batch of environments together."""

from typing import NamedTuple

import jax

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
    transition = Transition(
        actor.timestep.obs,
        action,
        result.reward,
        result.final_obs,
        result.terminated,
        result.truncated,
    )
    return Actor(env_state, result, carry), transition, extras


def unroll(
    key: Array, env: Env, policy: Policy, params: Tree, actor: Actor, *, length: int
) -> tuple[Actor, Trajectory]:
    """`length` steps in one `scan`."""

    def once(actor: Actor, key: Array) -> tuple[Actor, Tree]:
        actor, transition, extras = step(key, env, policy, params, actor)
        return actor, (transition, actor.timestep.info, extras)

    actor, (transitions, info, extras) = jax.lax.scan(once, actor, jax.random.split(key, length))
    return actor, Trajectory(transitions, info, extras, actor.carry, actor.timestep)
