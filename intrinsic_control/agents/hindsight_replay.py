"""Hindsight experience replay (Andrychowicz et al., 2017) for any task with a goal."""

from collections.abc import Callable

import jax

from intrinsic_control import checks, replay, subgoals, trees
from intrinsic_control.agents.replaying import Sampler
from intrinsic_control.envs.goal_envs import require_goal
from intrinsic_control.types import Array, Env, Scalar, Transition


def hindsight(
    env: Env,
    *,
    reward: Callable[[Transition], Array],
    terminates: Callable[[Transition], Array] | None = None,
    strategy: Callable[[Array, replay.Slots], Array] = subgoals.future_step,
    share: Scalar = 0.8,
) -> Sampler:
    """The `sample` of `off_policy` that gives a `share` of transitions a goal that their episode
    reached. `reward` and `terminates` replace the environment's in all of them; see
    `subgoals.relabel`. Other strategies are `subgoals.final_step` and `subgoals.episode_step`."""
    require_goal(env, "hindsight")
    checks.in_range(0, 1, share=share)

    def sample(key: Array, buffer: replay.Buffer, size: int) -> Transition:
        slot_key, step_key, share_key = jax.random.split(key, 3)
        slots = replay.sample(slot_key, buffer, size)
        stored = replay.read(buffer, slots.step, slots.env)
        reached = replay.read(buffer, strategy(step_key, slots), slots.env).next_obs
        relabelled = jax.random.uniform(share_key, (size,)) < share
        goal = trees.select(relabelled, reached["achieved_goal"], stored.obs["desired_goal"])
        return subgoals.relabel(stored, goal, reward=reward, terminates=terminates)

    return sample
