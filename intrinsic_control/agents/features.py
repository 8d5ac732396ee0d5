"""Turns batches of observations into the vectors that networks and bonuses read."""

import jax

from intrinsic_control import envs
from intrinsic_control._core import observations, trees
from intrinsic_control.types import Array, Env, Tree


@observations.takes_one_hot
def with_way_to_goal(obs: Tree) -> Array:
    """Everything, as [N, F]. Where there is a goal, the way to it is added, which a network would
    be slow to work out to within the radius of success."""
    if not envs.has_goal(obs):
        return trees.flatten(obs)
    return trees.flatten(
        (obs, trees.flatten(obs["desired_goal"]) - trees.flatten(obs["achieved_goal"]))
    )


@observations.takes_one_hot
def state_vector(obs: Tree, spec: Tree = None) -> Array:
    """The state of the world without any goal, as [N, `state_size`]. Given the observation's
    `spec`, its categories are one-hot."""
    if envs.has_goal(obs):
        obs, spec = obs["observation"], spec and spec["observation"]
    return observations.vectors(spec, obs)


def state_size(env: Env, *, one_hot: bool = False) -> int:
    """The length of `state_vector` for the observations of `env`, with or without their spec."""
    spec = env.observation_spec
    return jax.eval_shape(
        lambda: state_vector(envs.zeros(spec, 1), spec if one_hot else None)
    ).shape[1]
