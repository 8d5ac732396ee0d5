"""The four rooms of Sutton, Precup and Singh (1999), with the goal of Bacon et al. (2017)."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs import batching
from intrinsic_control.types import Array, Box, Discrete, Env, TimeStep, Tree

_FREE = np.zeros((13, 13), bool)
_FREE[1:6, 1:6] = _FREE[7:12, 1:6] = _FREE[1:7, 7:12] = _FREE[8:12, 7:12] = True
_FREE[3, 6] = _FREE[6, 2] = _FREE[10, 6] = _FREE[7, 9] = True
_CELLS = np.argwhere(_FREE)
_NUMBERS = (np.cumsum(_FREE) - 1).reshape(_FREE.shape).astype(np.int32)
_AROUND = tuple((_CELLS[:, None] + np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])).transpose(2, 0, 1))
_NEXT = np.where(_FREE[_AROUND], _NUMBERS[_AROUND], _NUMBERS[_FREE][:, None])
_EAST_DOOR = _NUMBERS[7, 9]


class _State(NamedTuple):
    cell: Array
    goal: Array
    time: Array


def four_rooms(*, num_envs: int, move_goal_after: int | None = None, max_steps: int = 1000) -> Env:
    """104 cells, seen one-hot. Episodes begin anywhere, and the goal, which is not seen, pays 1.

    The actions are up, right, down and left; a third of them move to a random free neighbour
    instead. The goal is the east doorway. After `move_goal_after` steps, summed over environments,
    it is for good a cell of the south-east room, which the key of `reset` picks. `info` has
    "position".
    """
    checks.count(max_steps=max_steps)
    checks.count(0, move_goal_after=move_goal_after or 0)

    def reset_one(key: Array) -> _State:
        cell = jax.random.randint(key, (), 0, len(_CELLS) - 1, jnp.int32)
        return _State(cell + (cell >= _EAST_DOOR), jnp.asarray(_EAST_DOOR), jnp.int32(0))

    def step_one(key: Array, state: _State, action: Array) -> tuple[_State, batching.Outcome]:
        draws, around = jax.random.uniform(key, (5,)), jnp.asarray(_NEXT)[state.cell]
        slip = jnp.argmax(jnp.where(around != state.cell, draws[1:], -1.0))
        cell = around[jnp.where(draws[0] < 1 / 3, slip, action)]
        found, info = cell == state.goal, {"position": jnp.asarray(_CELLS, jnp.int32)[cell]}
        out_of_time = ~found & (state.time + 1 >= max_steps)
        return _State(cell, state.goal, state.time + 1), batching.Outcome(
            found, found, out_of_time, info
        )

    rooms = batching.from_functions(
        reset=reset_one,
        step=step_one,
        observe=lambda state: jax.nn.one_hot(state.cell, len(_CELLS), dtype=jnp.float32),
        observation_spec=Box((len(_CELLS),), 0.0, 1.0),
        action_spec=Discrete(4),
        num_envs=num_envs,
        render=_render,
    )
    if move_goal_after is None:
        return rooms

    def reset(key: Array) -> tuple[Tree, TimeStep]:
        goal_key, rooms_key = jax.random.split(key)
        state, timestep = rooms.reset(rooms_key)
        later = jax.random.choice(goal_key, _NUMBERS[8:12, 7:12].ravel())
        return (state, later, jnp.int32(-(-move_goal_after // num_envs))), timestep

    def step(key: Array, whole: Tree, action: Array) -> tuple[Tree, TimeStep]:
        state, later, wait = whole
        state = state._replace(goal=jnp.where(wait > 0, state.goal, later))
        state, timestep = rooms.step(key, state, action)
        return (state, later, jnp.maximum(wait - 1, 0)), timestep

    return replace(rooms, **batching.within(rooms), reset=reset, step=step)


def _render(state: _State, marks: Tree) -> np.ndarray:
    picture = np.where(_FREE, 255, 60).astype(np.uint8)[..., None].repeat(3, axis=2)
    picture[*_CELLS[state.goal]], picture[*_CELLS[state.cell]] = (213, 94, 0), (0, 114, 178)
    return picture
