"""How one worker learns every task's goals from every episode."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import replay, rewards, subgoals
from intrinsic_control._core import checks, trees
from intrinsic_control.agents.replaying import Sampler
from intrinsic_control.options.chain import goal_observation
from intrinsic_control.task_graphs import TaskSpace
from intrinsic_control.types import Array, Scalar, Transition, Tree

_FAR = 8.0  # In units: the way to the goal is divided by it.


class AimedStep(NamedTuple):
    """What replay stores: a transition between plain observations, and what it was aiming for."""

    transition: Transition
    task: Array
    goal: Array
    entered: Array


def goal_features(
    space: TaskSpace,
    *,
    unit: Scalar,
    sight: Scalar = 8**0.5,
    all_pairs: bool = False,
    ignore: Sequence[int] = (),
) -> Callable[[Tree], Array]:
    """Describes a worker's batch of goal observations, with lengths in multiples of `unit`.

    The worker gets the way to its goal; the way to whichever other tasks' coordinates are within
    about `sight` units, summed; the coordinates that belong to no task, but for those to `ignore`;
    and the task's number. As positions are relative to the task's own, a skill learned on one task
    carries over to another as soon as that comes under control. What is far is the planner's job.

    With `all_pairs` it sees instead the way between each two tasks that are within sight of one
    another, or that the plan has both entered: it keeps track of what it has taken in hand.
    """
    checks.positive(unit=unit, sight=sight)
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
            to_goal / _FAR,
            to_goal * jax.lax.rsqrt(1 + jnp.sum(to_goal**2)),
            around,
            obs["observation"][others],
            jax.nn.one_hot(obs["task"], len(space)),
        ]
        return jnp.concatenate(parts)

    return jax.vmap(describe)


def across_tasks(
    space: TaskSpace,
    *,
    reward: Callable[[Transition], Array],
    min_move: Scalar,
    share: Scalar = 0.8,
    horizon: int | None = None,
    lead: int = 1,
    jitter: Scalar = 0.0,
    pool: int = 1,
) -> Sampler:
    """Makes `sample(key, buffer, size)`, which relabels a `share` of stored `AimedStep`s.

    A relabelled transition gets a task whose coordinates moved by more than `jitter` within `lead`
    steps, and ended up at least `min_move` away within `horizon`, with that later place as its
    goal. Any other task would be at its goal whatever the worker did, which teaches nothing.

    With a `pool` above 1, that many times more transitions are looked at, and those to relabel are
    picked so that a task which rarely moves gets up to as many as the others.
    """
    checks.in_range(0, 1, share=share)
    checks.in_range(min_move=min_move, jitter=jitter)
    checks.count(lead=lead, pool=pool)

    def achieved(observations: Array) -> Array:
        return jax.vmap(space.achieved)(observations)

    def sample(key: Array, buffer: replay.Buffer, size: int) -> Transition:
        slot_key, step_key, choice_key = jax.random.split(key, 3)
        slots = replay.sample(slot_key, buffer, pool * size)

        def read(step: Array) -> Transition:
            return replay.read(buffer, step, slots.env).transition

        later = subgoals.future_step(step_key, slots, horizon=horizon)
        before, reached = achieved(read(slots.step).obs), achieved(read(later).next_obs)
        soon = achieved(read(jnp.minimum(slots.step + lead - 1, later)).next_obs)
        moved = rewards.goal_distance(before, soon) > jitter
        moved &= rewards.goal_distance(before, reached) >= min_move

        draws = jax.random.uniform(choice_key, (size, len(space) + 1))
        rows = jnp.arange(size)
        if pool > 1:
            row, task = subgoals.balanced(draws[:, 1], moved, least=size / len(space) / pool)
        else:
            row, task = rows, jnp.argmax(jnp.where(moved, draws[:, 1:], -1.0), axis=1)
        relabelled = moved[row, task] & (draws[:, 0] < share)
        chosen = trees.index(slots, jnp.where(relabelled, row, rows))
        transition, *aim, entered = replay.read(buffer, chosen.step, chosen.env)
        task, goal = trees.select(relabelled, [task, reached[row, task]], aim)
        view = jax.vmap(partial(goal_observation, space))
        transition = transition._replace(
            obs=view(transition.obs, task, goal, entered),
            next_obs=view(transition.next_obs, task, goal, entered),
        )
        return subgoals.relabel(transition, goal, reward=reward)

    return sample
