"""Managers that are built for a hierarchy. Any other policy can be a manager as well."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import (
    action_values,
    checks,
    exploration,
    masks,
    observations,
    trees,
    vectors,
)
from intrinsic_control._core.actor_critic import ActorCritic
from intrinsic_control.types import Array, Discrete, Policy, Scalar, TimeStep, Tree


class Heading(NamedTuple):
    """A FeUdal goal: the manager's recent directions, oldest first, each [horizon, D]."""

    origins: Array
    """The latent state in which each was given."""
    directions: Array
    """Unit vectors; zeros from before the episode began."""


def random_manager(num_goals: int) -> Policy:
    """Draws uniformly from the available goals, and has nothing to learn."""
    checks.count(num_goals=num_goals)

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Array, Tree]:
        count, mask = len(timestep.reward), masks.available(timestep.obs)
        if mask is None:
            return carry, jax.random.randint(key, (count,), 0, num_goals, jnp.int32), ()
        values = action_values.restrict(jnp.zeros((count, num_goals)), mask)
        return carry, action_values.epsilon_greedy(key, values, epsilon=1.0), ()

    return Policy(lambda *_: {}, lambda *_: (), act, action_spec=lambda *_: Discrete(num_goals))


def directing_manager(pointer: ActorCritic, *, horizon: int, epsilon: Scalar = 0.02) -> ActorCritic:
    """The manager of FeUdal Networks, which acts at every step, and whose goal is a `Heading`.

    Args:
        pointer: sees `obs["state"]`, as `networks.with_latent_state` makes it, and its action is a
            direction in that space.
        horizon: how many directions a goal holds.
        epsilon: the chance at each step that a random direction takes over for `horizon` steps.
    """
    checks.count(horizon=horizon)
    checks.in_range(0, 1, epsilon=epsilon)

    def view(timestep: TimeStep) -> TimeStep:
        if masks.available(timestep.obs) is not None:
            raise checks.UsageError("a mask of what is available cannot restrict a direction")
        return observations.shown(timestep, timestep.obs["state"], timestep.final_obs["state"])

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        count, size = timestep.obs["state"].shape
        blank = Heading(*jnp.zeros((2, count, horizon, size), jnp.float32))
        return (
            pointer.initial_carry(key, params, view(timestep)),
            blank,
            jnp.zeros(count, jnp.int32),
        )

    def act(
        key: Array, params: Tree, carry: Tree, timestep: TimeStep
    ) -> tuple[Tree, Heading, Tree]:
        (inner, heading, straying), state = carry, timestep.obs["state"]
        own_key, coin_key, noise_key = jax.random.split(key, 3)
        inner, direction, choice = pointer.act(own_key, params, inner, view(timestep))
        checks.same_shape(state=state, direction=direction)
        goes_on = (straying > 0) & ~timestep.done
        chance = exploration.share(epsilon, timestep)
        begins = ~goes_on & (jax.random.uniform(coin_key, (len(state),)) < chance)
        direction = trees.select(
            begins, vectors.unit(jax.random.normal(noise_key, state.shape, state.dtype)), direction
        )
        direction = trees.select(goes_on, heading.directions[:, -1], direction)
        straying = jnp.where(begins, horizon - 1, goes_on * (straying - 1))
        heading = jax.tree.map(
            lambda old, new: jnp.concatenate([old[:, 1:], new[:, None]], 1, old.dtype),
            trees.select(timestep.done, jax.tree.map(jnp.zeros_like, heading), heading),
            Heading(state, direction),
        )
        return (inner, heading, straying), heading, choice

    return ActorCritic(
        lambda key, timestep: pointer.init(key, view(timestep)),
        initial_carry,
        act,
        lambda params, obs, choices: pointer.replay(params, obs["state"], choices),
    )
