"""`subgoals.hindsight` for the two kinds of environment that have goals of their own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax.numpy as jnp

from intrinsic_control import rewards
from intrinsic_control._core import checks, goals, observations, trees
from intrinsic_control.replay import Sampler, Slots
from intrinsic_control.subgoals import relabelling, spaces
from intrinsic_control.task_graphs import TaskSpace
from intrinsic_control.types import Array, Env, Scalar, Transition, Tree


def hindsight(
    env: Env,
    *,
    reward: Callable[[Transition], Array],
    terminates: Callable[[Transition], Array] | None = None,
    strategy: Callable[[Array, Slots], Array] = relabelling.future_step,
    share: Scalar = 0.8,
    min_move: Scalar = 0.0,
    pool: int = 1,
) -> Sampler:
    """HER for a task with "achieved_goal" and "desired_goal". `reward` and `terminates` take
    batches, and replace the environment's in all transitions; see `subgoals.relabel`.

    An object that is rarely touched is nearly always at an achieved goal already. With a `pool`
    above 1, up to half of the new goals are more than `min_move` away.
    """
    goals.require(env.observation_spec, "hindsight")
    checks.in_range(min_move=min_move)

    def near_or_far(obs: Tree, later: Tree) -> tuple[Tree, Array]:
        before, after = (trees.index(x["achieved_goal"], None) for x in (obs, later))
        points = (
            observations.vectors(env.observation_spec["achieved_goal"], x) for x in (before, after)
        )
        far = rewards.goal_distance(*points) > min_move
        return trees.index(after, jnp.zeros(2, jnp.int32)), jnp.concatenate([far, ~far])

    space = replace(spaces.coordinates(radius=0.0), achieved=near_or_far)
    scored = partial(relabelling.hindsight, space, reward=reward, terminal=terminates or False)
    return scored(strategy=strategy, share=share, pool=pool)


def across_tasks(
    space: TaskSpace,
    *,
    reward: Callable[[Transition], Array] | None = None,
    min_move: Scalar,
    share: Scalar = 0.8,
    horizon: int | None = None,
    lead: int = 1,
    jitter: Scalar = 0.0,
    pool: int = 1,
) -> Sampler:
    """HER for the worker of `TaskPlanning`. `reward` takes batches in `subgoals.task_view`; by
    default a step earns its progress, in multiples of 2 · `min_move`.

    A relabelled transition gets a task whose coordinates moved by more than `jitter` within `lead`
    steps, and ended up at least `min_move` away within `horizon`, with that later place as its
    goal. With a `pool` above 1, a task that rarely moves gets up to as many as the others. A
    predicate need only have changed within `horizon`.
    """
    checks.in_range(min_move=min_move, jitter=jitter)

    def moving(obs: Tree, soon: Tree) -> Array:
        places = (space.achieved(x["observation"]) for x in (obs, soon))
        return (rewards.goal_distance(*places) > jitter) | space.is_predicate

    def viewed(steps: Transition) -> Array:
        obs, next_obs = (spaces.task_view(space, x) for x in (steps.obs, steps.next_obs))
        assert reward
        return reward(steps._replace(obs=obs, next_obs=next_obs))

    if not reward:
        checks.positive(min_move=min_move)
    moves = spaces.tasks(space, radius=2 * min_move, min_move=min_move)
    scored = partial(
        relabelling.hindsight,
        moves,
        reward=reward and viewed,
        terminal=False,
        share=share,
        pool=pool,
    )
    return scored(
        strategy=partial(relabelling.future_step, horizon=horizon), eligible=moving, lead=lead
    )
