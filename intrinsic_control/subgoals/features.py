"""What a goal-conditioned network reads of a batch of observations."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, goals, observations, trees
from intrinsic_control.task_graphs import TaskSpace
from intrinsic_control.types import Array, Env, Scalar, Tree


@observations.takes_one_hot
def with_way_to_goal(obs: Tree) -> Array:
    """Everything, as [N, F]. Where there is a goal, the way to it is added, which a network would
    be slow to work out to within the radius of success."""
    state = goals.state(obs)
    if state is obs or not (isinstance(state, dict) and "achieved_goal" in state):
        return trees.flatten(obs)
    achieved, desired = trees.flatten(state["achieved_goal"]), trees.flatten(goals.desired(obs))
    return trees.flatten((obs, desired - achieved) if desired.shape == achieved.shape else obs)


@observations.takes_one_hot
def state_vector(obs: Tree, spec: Tree = None) -> Array:
    """The state of the world without any goal, as [N, `state_size`]. Given the observation's
    `spec`, its categories are one-hot."""
    if goals.is_gymnasiums(obs):
        obs, spec = obs["observation"], spec and spec["observation"]
    return observations.vectors(spec, obs)


def state_size(env: Env, *, one_hot: bool = False) -> int:
    """The length of `state_vector` for the observations of `env`, with or without their spec."""
    spec = env.observation_spec
    blank = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape), leaf.dtype), spec)
    return jax.eval_shape(lambda obs: state_vector(obs, spec if one_hot else None), blank).shape[1]


def task_features(space: TaskSpace, *, unit: Scalar) -> Callable[[Tree], Array]:
    """Describes a batch in `subgoals.task_view` for a worker that sees everything. Standardize it.

    The worker gets the way to its goal and the way to each task's coordinates, all from its own
    task's, both as they are and squashed to about one `unit`; its own coordinates; those that
    belong to no task or to a predicate; and the task's number.
    """
    checks.positive(unit=unit)
    places = np.flatnonzero(~space.is_predicate)
    others = np.flatnonzero(~space.masks[places].any(axis=0))

    def describe(obs: Tree) -> Array:
        own = obs["achieved_goal"]
        ends = jnp.concatenate(
            [obs["desired_goal"][None], space.achieved(obs["observation"])[places]]
        )
        ways = (ends - own[None]) / unit
        near = ways * jax.lax.rsqrt(1 + jnp.sum(ways**2, axis=1, keepdims=True))
        task = jax.nn.one_hot(obs["task"], len(space))
        return trees.vector((ways, near, own / unit, obs["observation"][others], task))

    return jax.vmap(describe)


def goal_features(
    space: TaskSpace,
    *,
    unit: Scalar,
    sight: Scalar = 8**0.5,
    far: Scalar = 8.0,
    all_pairs: bool = False,
    ignore: Sequence[int] = (),
) -> Callable[[Tree], Array]:
    """Describes a batch in `subgoals.task_view` for a worker, with lengths in multiples of `unit`.

    The worker gets the way to its goal, over `far`; the way to whichever other tasks' coordinates
    are within about `sight` units, summed; the coordinates that belong to no task, but for those to
    `ignore`; and the task's number. As positions are relative to the task's own, a skill learned on
    one task carries over to another as soon as that comes under control.

    With `all_pairs` it sees instead the way between each two tasks that are within sight of one
    another, or that the plan has both entered: it keeps track of what it has taken in hand.
    """
    checks.positive(unit=unit, sight=sight, far=far)
    others = np.setdiff1d(np.flatnonzero(~space.masks.any(axis=0)), ignore)
    first, second = np.triu_indices(len(space), 1)

    def describe(obs: Tree) -> Array:
        own = obs["achieved_goal"]
        to_goal = (obs["desired_goal"] - own) / unit
        places = space.achieved(obs["observation"])
        ways = (places[second] - places[first] if all_pairs else places - own[None]) / unit
        seen = jnp.exp(-jnp.sum(ways**2, axis=1, keepdims=True) / sight**2)
        if all_pairs:
            in_hand = (obs["entered"][first] & obs["entered"][second])[:, None]
            around = jnp.concatenate([seen * ways, in_hand * ways, in_hand], axis=1).ravel()
        else:
            around = 2 * jnp.sum(seen * ways, axis=0)
        parts = [
            to_goal / far,
            to_goal * jax.lax.rsqrt(1 + jnp.sum(to_goal**2)),
            around,
            obs["observation"][others],
            jax.nn.one_hot(obs["task"], len(space)),
        ]
        return jnp.concatenate(parts)

    return jax.vmap(describe)
