"""The tool-use arena of Control What You Can (Blaes et al., 2019) as a batched environment."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from intrinsic_control import checks, rewards
from intrinsic_control.envs import arena_render, arena_world
from intrinsic_control.envs.batching import Outcome, from_functions
from intrinsic_control.envs.task_env import TaskAction, TaskEnv
from intrinsic_control.types import Array, Box, Discrete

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
    task_order, layout = np.arange(len(TASKS)), np.arange(len(COORDINATES))
    if shuffle_seed is not None:
        checks.count(0, shuffle_seed=shuffle_seed)
        # NumPy promises that this generator's stream never changes, which stored runs rely on.
        shuffle = np.random.RandomState(shuffle_seed % 2**32)
        task_order, layout = shuffle.permutation(task_order), shuffle.permutation(layout)

    def reset(key: Array) -> ArenaState:
        return ArenaState(*arena_world.reset(key), jnp.zeros(len(TASKS), jnp.int32), jnp.int32(0))

    def step(key: Array, state: ArenaState, action: TaskAction) -> tuple[ArenaState, Outcome]:
        world, time = arena_world.step(key, state.world, action.control), state.time + 1
        distances = rewards.goal_distance(_positions(world), state.goals)
        at_goal = (distances <= SUCCESS_RADIUS) & (time >= _FIRST_COUNTED_STEP)
        inside = jnp.where(at_goal, state.inside + 1, 0)
        task = jnp.asarray(task_order)[action.task]
        success = inside[task] >= _STEPS_INSIDE
        reward = -0.3 * distances[task] + 10.0 * at_goal[task] + 100.0 * success
        # A compiled step cannot raise, and indexing would clamp an unknown task in silence.
        reward = jnp.where((action.task >= 0) & (action.task < len(TASKS)), reward, jnp.nan)
        outcome = Outcome(reward, success, ~success & (time >= TIME_LIMIT), {"success": success})
        return ArenaState(world, state.goals, inside, time), outcome

    def observe(state: ArenaState) -> dict[str, Array]:
        world = state.world
        parts = [_positions(world).ravel(), world.velocity, world.random_velocity, world.flags]
        return {"observation": jnp.concatenate(parts)[layout], "goals": state.goals[task_order]}

    env = from_functions(
        reset=reset,
        step=step,
        observe=observe,
        observation_spec={"observation": Box((len(layout),)), "goals": Box((len(TASKS), 2))},
        action_spec=TaskAction(Box((2,), -1.0, 1.0), Discrete(len(TASKS))),  # type: ignore[arg-type]
        num_envs=num_envs,
        action_repeat=action_repeat,
    )
    places = np.argsort(layout).tolist()
    return TaskEnv(
        **vars(env),
        tasks={TASKS[task]: (places[2 * task], places[2 * task + 1]) for task in task_order},
        sample_goal=lambda key, task: arena_world.scatter(key),
        success_radius=SUCCESS_RADIUS,
        time_limit=TIME_LIMIT,
        coordinate_names=tuple(COORDINATES[index] for index in layout),
        render=lambda state, marks: arena_render.render(state.world, marks),
    )


def _positions(world: arena_world.World) -> Array:
    return jnp.concatenate([world.agent[None], world.objects])
