"""A small pixel task with sparse rewards: fetch a key from far away, and carry it to a door."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs import batching
from intrinsic_control.types import Array, ArrayLike, Box, Discrete, Env

# Four rooms in a chain. S is the start, K the key and D the door.
_LAYOUT = np.array(
    [
        list(row)
        for row in [
            "D....#......",
            ".....#......",
            "..S.........",
            ".....#......",
            ".....#......",
            "#########.##",
            ".....#......",
            ".....#......",
            "............",
            "..K..#......",
            ".....#......",
            ".....#......",
        ]
    ]
)
_PIXELS_PER_CELL = 2
_MOVES = np.array([(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)])
_WALL, _DOOR, _KEY, _WALKER = (110, 110, 110), (60, 90, 255), (255, 220, 0), (255, 40, 40)


class _State(NamedTuple):
    position: Array
    has_key: Array
    time: Array


def key_door(*, num_envs: int, max_steps: int = 300) -> Env:
    """Four rooms seen from above, as 24 x 24 RGB frames.

    The actions are stay, up, right, down and left. The key pays 1, three rooms from the start. The
    door, in the first room, then pays 1 and ends the episode. `info` has "key" and "success".
    """
    checks.count(max_steps=max_steps)
    start, key_cell, door_cell = (np.argwhere(mark == _LAYOUT)[0] for mark in "SKD")
    scenery = np.zeros((*_LAYOUT.shape, 3), np.uint8)
    scenery[_LAYOUT == "#"], scenery[_LAYOUT == "D"] = _WALL, _DOOR
    scenery = scenery.repeat(_PIXELS_PER_CELL, 0).repeat(_PIXELS_PER_CELL, 1)
    rows, columns = np.indices(scenery.shape[:2])[..., None] // _PIXELS_PER_CELL

    def reset(key: Array) -> _State:
        return _State(jnp.asarray(start, jnp.int32), jnp.bool_(False), jnp.int32(0))

    def step(key: Array, state: _State, action: Array) -> tuple[_State, batching.Outcome]:
        move = jnp.asarray(_MOVES, jnp.int32)[action]
        target = jnp.clip(state.position + move, 0, len(_LAYOUT) - 1)
        blocked = jnp.asarray(_LAYOUT == "#")[target[0], target[1]]
        position = jnp.where(blocked, state.position, target)
        found = ~state.has_key & (position == key_cell).all()
        opened = state.has_key & (position == door_cell).all()
        state = _State(position, state.has_key | found, state.time + 1)
        info = {"key": state.has_key, "success": opened}
        out_of_time = ~opened & (state.time >= max_steps)
        return state, batching.Outcome(found | opened, opened, out_of_time, info)

    def observe(state: _State) -> Array:
        def paint(frame: ArrayLike, cell: Array, colour: tuple[int, ...]) -> Array:
            covered = (rows == cell[0]) & (columns == cell[1])
            return jnp.where(covered, np.array([[colour]], np.uint8), frame)

        # A key that has been picked up is shown on the wall in the middle.
        key_at = jnp.where(state.has_key, np.array([5, 5]), key_cell)
        return paint(paint(scenery, key_at, _KEY), state.position, _WALKER)

    return batching.from_functions(
        reset=reset,
        step=step,
        observe=observe,
        observation_spec=Box(scenery.shape, 0, 255, np.uint8),
        action_spec=Discrete(len(_MOVES)),
        num_envs=num_envs,
    )
