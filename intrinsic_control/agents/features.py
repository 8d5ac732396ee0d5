"""Turns batches of observations into the vectors that networks and bonuses read."""

import jax

from intrinsic_control import envs, observations, trees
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
def state_vector(obs: Tree) -> Array:
    """The state of the world without any goal, as [N, `state_size`]."""
    return trees.flatten(obs["observation"] if envs.has_goal(obs) else obs)


def state_size(env: Env) -> int:
    """The length of `state_vector` for the observations of `env`."""
    return jax.eval_shape(lambda: state_vector(envs.zeros(env.observation_spec, 1))).shape[1]
