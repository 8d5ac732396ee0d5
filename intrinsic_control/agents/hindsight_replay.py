"""Hindsight experience replay (Andrychowicz et al., 2017) for any task with a goal."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from intrinsic_control import replay, rewards, subgoals
from intrinsic_control._core import checks, trees
from intrinsic_control.agents.replaying import Sampler
from intrinsic_control.envs.wrappers.goal_envs import goal_vectors, require_goal
from intrinsic_control.types import Array, Env, Scalar, Transition


def hindsight(
    env: Env,
    *,
    reward: Callable[[Transition], Array],
    terminates: Callable[[Transition], Array] | None = None,
    strategy: Callable[[Array, replay.Slots], Array] = subgoals.future_step,
    share: Scalar = 0.8,
    min_move: Scalar = 0.0,
    pool: int = 1,
) -> Sampler:
    """The `sample` of `off_policy` that gives a `share` of transitions a goal that their episode
    reached. `reward` and `terminates` replace the environment's in all of them; see
    `subgoals.relabel`. Other strategies are `subgoals.final_step` and `subgoals.episode_step`.

    An object that is rarely touched is nearly always at such a goal already. With a `pool` above
    1, that many times more transitions are looked at, so that up to half of those replayed have
    one more than `min_move` away.
    """
    require_goal(env, "hindsight")
    checks.in_range(0, 1, share=share)
    checks.in_range(min_move=min_move)
    checks.count(pool=pool)

    def sample(key: Array, buffer: replay.Buffer, size: int) -> Transition:
        slot_key, step_key, choice_key = jax.random.split(key, 3)
        slots = replay.sample(slot_key, buffer, pool * size)
        reached = replay.read(buffer, strategy(step_key, slots), slots.env).next_obs
        goal, draws = reached["achieved_goal"], jax.random.uniform(choice_key, (2, size))
        if pool > 1:
            before = replay.read(buffer, slots.step, slots.env).obs["achieved_goal"]
            far = (
                rewards.goal_distance(goal_vectors(env, before), goal_vectors(env, goal)) > min_move
            )
            rows, _ = subgoals.balanced(draws[0], jnp.stack([far, ~far], 1), least=size / 2 / pool)
            slots, goal = trees.index((slots, goal), rows)
        stored = replay.read(buffer, slots.step, slots.env)
        goal = trees.select(draws[1] < share, goal, stored.obs["desired_goal"])
        return subgoals.relabel(stored, goal, reward=reward, terminates=terminates)

    return sample
