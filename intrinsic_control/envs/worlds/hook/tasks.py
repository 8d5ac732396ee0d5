"""The gripper, hook and box of Control What You Can (Blaes et al., 2019), in MuJoCo."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import rewards
from intrinsic_control.envs import task_env
from intrinsic_control.envs.batching import Outcome
from intrinsic_control.envs.worlds import mujoco_physics
from intrinsic_control.envs.worlds.hook import render as hook_render
from intrinsic_control.envs.worlds.hook import world as hook_world
from intrinsic_control.types import Array, Box

TASKS = {"gripper": (0, 1, 2), "hook": (9, 10, 11), "box": (3, 4, 5)}
TIME_LIMIT = 150
SUCCESS_RADIUS = 0.05
_FIRST_COUNTED_STEP = 5


class HookState(NamedTuple):
    world: hook_world.World
    goals: Array
    """[3, 3], in the order of `TASKS` whatever the shuffle."""
    time: Array


def hook_robot(
    *, num_envs: int, action_repeat: int = 1, shuffle_seed: int | None = None
) -> task_env.TaskEnv:
    """Three tasks: bring the gripper, the hook or the box to its goal, and have it there when the
    150 steps are over. The box is out of the gripper's reach.

    `action_repeat` holds each action for that many steps of 0.04 s. `shuffle_seed` permutes the
    order of the tasks and of the 40 observed coordinates, and changes nothing else.
    """
    model = hook_world.model()
    simulate = mujoco_physics.simulator(model, substeps=hook_world.SUBSTEPS)

    def reset(key: Array) -> HookState:
        world_key, *keys = jax.random.split(key, 1 + len(TASKS))
        world = hook_world.reset(world_key)
        goals = jax.vmap(hook_world.sample_goal, (0, 0, None))(
            jnp.stack(keys), jnp.arange(len(TASKS)), world.positions
        )
        return HookState(world, goals, jnp.int32(0))

    def step(
        key: Array, state: HookState, control: Array, task: Array
    ) -> tuple[HookState, Outcome]:
        targets = hook_world.servo_targets(state.world, control)
        world, time = hook_world.World(*simulate(*state.world, targets)), state.time + 1
        distance = rewards.goal_distance(world.positions[task], state.goals[task])
        success = (distance <= SUCCESS_RADIUS) & (time >= _FIRST_COUNTED_STEP)
        reward = jnp.where(jnp.isnan(distance), jnp.nan, success - 1.0)
        outcome = Outcome(reward, jnp.bool(False), time >= TIME_LIMIT, {"success": success})
        return HookState(world, state.goals, time), outcome

    def sample_goal(key: Array, task: Array) -> Array:
        return reset(key).goals[task]

    return task_env.from_world(
        reset=reset,
        step=step,
        observe=lambda state: (hook_world.observe(state.world), state.goals),
        sample_goal=sample_goal,
        render=lambda state, points: hook_render.render(model, state.world, points),
        control_spec=Box((4,), -1.0, 1.0),
        tasks=TASKS,
        coordinate_names=hook_world.COORDINATES,
        derived=(6, 7, 8, 12, 13, 14),
        success_radius=SUCCESS_RADIUS,
        time_limit=TIME_LIMIT,
        num_envs=num_envs,
        action_repeat=action_repeat,
        shuffle_seed=shuffle_seed,
    )
