"""The tool-use arena of Control What You Can (Blaes et al., 2019) as a batched environment."""

from typing import NamedTuple

import jax.numpy as jnp

from intrinsic_control import rewards
from intrinsic_control.envs.batching import Outcome
from intrinsic_control.envs.task_env import TaskEnv, from_world
from intrinsic_control.envs.worlds.arena import render as arena_render
from intrinsic_control.envs.worlds.arena import world as arena_world
from intrinsic_control.types import Array, Box

TASKS = ("locomotion", "tool", "heavy", "fifty", "random")
COORDINATES = (
    *(f"{name} {axis}" for name in ("agent", *TASKS[1:]) for axis in "xy"),
    *(f"{name} v{axis}" for name in ("agent", "random") for axis in "xy"),
    *(f"{name} flag" for name in TASKS[1:]),
)
TIME_LIMIT = 1600
SUCCESS_RADIUS = 1.0
_FIRST_COUNTED_STEP = 5
_STEPS_INSIDE = 5


class ArenaState(NamedTuple):
    world: arena_world.World
    goals: Array
    """[5, 2], in the order of `TASKS` whatever the shuffle."""
    inside: Array
    """[5]: for how many steps in a row each task has been at its goal."""
    time: Array


def arena(*, num_envs: int, action_repeat: int = 1, shuffle_seed: int | None = None) -> TaskEnv:
    """Five tasks: bring the agent, or one of four objects, to its goal.

    `action_repeat` holds each action for that many steps of 0.05 s. `shuffle_seed` permutes the
    order of the tasks and of the 18 observed coordinates, and changes nothing else.
    """

    def reset(key: Array) -> ArenaState:
        return ArenaState(*arena_world.reset(key), jnp.zeros(len(TASKS), jnp.int32), jnp.int32(0))

    def step(
        key: Array, state: ArenaState, control: Array, task: Array
    ) -> tuple[ArenaState, Outcome]:
        world, time = arena_world.step(key, state.world, control), state.time + 1
        distances = rewards.goal_distance(_positions(world), state.goals)
        at_goal = (distances <= SUCCESS_RADIUS) & (time >= _FIRST_COUNTED_STEP)
        inside = jnp.where(at_goal, state.inside + 1, 0)
        success = inside[task] >= _STEPS_INSIDE
        reward = -0.3 * distances[task] + 10.0 * at_goal[task] + 100.0 * success
        outcome = Outcome(reward, success, ~success & (time >= TIME_LIMIT), {"success": success})
        return ArenaState(world, state.goals, inside, time), outcome

    def observe(state: ArenaState) -> tuple[Array, Array]:
        world = state.world
        parts = [_positions(world).ravel(), world.velocity, world.random_velocity, world.flags]
        return jnp.concatenate(parts), state.goals

    return from_world(
        reset=reset,
        step=step,
        observe=observe,
        sample_goal=lambda key, task: arena_world.scatter(key),
        render=lambda state, points: arena_render.render(state.world, points),
        control_spec=Box((2,), -1.0, 1.0),
        tasks={name: (2 * task, 2 * task + 1) for task, name in enumerate(TASKS)},
        coordinate_names=COORDINATES,
        success_radius=SUCCESS_RADIUS,
        time_limit=TIME_LIMIT,
        num_envs=num_envs,
        action_repeat=action_repeat,
        shuffle_seed=shuffle_seed,
    )


def _positions(world: arena_world.World) -> Array:
    return jnp.concatenate([world.agent[None], world.objects])
