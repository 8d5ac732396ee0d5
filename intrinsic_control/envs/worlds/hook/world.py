"""The hook robot's state, resets, controls and observation. `hook.xml` has its bodies."""

from importlib import resources
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.types import Array

HOME = np.array([1.34, 0.75, 0.53], np.float32)
WORKSPACE = np.array([[1.0, 0.35, 0.417], [1.59, 1.15, 0.75]], np.float32)
"""The lowest and the highest point that the gripper can be sent to."""
SUBSTEPS = 8
STEP_SECONDS = 0.04
_STRIDE = _OPENING = 0.05
_TABLE_TOP = 0.4
_UPRIGHT = np.array([1, 0, 0, 0], np.float32)
_DRAWS = 64  # Three in ten are kept, so all of them fail once in 10^9 resets.


class World(NamedTuple):
    qpos: Array
    """The gripper's xyz, two fingers, then the box's and the hook's position and quaternion."""
    qvel: Array

    @property
    def positions(self) -> Array:
        """[3, 3]: of the gripper, the hook and the box."""
        return jnp.stack([self.qpos[:3], self.qpos[12:15], self.qpos[5:8]])


def model() -> Any:
    xml = resources.files(__package__).joinpath("hook.xml").read_text("utf-8")
    return checks.extra("mujoco").MjModel.from_xml_string(xml)


def reset(key: Array) -> World:
    """The box lies in the hook's crook, clear of the crosspiece and over 0.3 ahead of home."""
    draws = jax.random.uniform(key, (_DRAWS, 2, 2), jnp.float32, -1.0, 1.0)
    middle = np.array([[0.15, 0]], np.float32) + 0.15 * draws[:, 0]
    in_crook = np.array([[0.1, 0.15]], np.float32) + 0.1 * draws[:, 1]
    fits = (middle[:, 0] + in_crook[:, 0] > 0.3) & (in_crook[:, 0] < 0.185)
    middle, in_crook = middle[fits.argmax()] + HOME[:2], in_crook[fits.argmax()]
    box = jnp.append(middle + in_crook, _TABLE_TOP + 0.025)
    hook = jnp.append(middle - np.array([0.125, 0], np.float32), _TABLE_TOP + 0.02)
    qpos = jnp.concatenate([HOME, np.zeros(2, np.float32), box, _UPRIGHT, hook, _UPRIGHT])
    return World(qpos, jnp.zeros(17, jnp.float32))


def sample_goal(key: Array, task: Array, positions: Array) -> Array:
    """A goal for the gripper (0), the hook (1) or the box (2), which start at `positions`."""
    draws = jax.random.uniform(key, (3,), jnp.float32, -1.0, 1.0)
    pull = 0.105 + 0.045 * draws[0]
    offsets = [0.15 * draws, 0.15 * draws.at[2].set(0), jnp.zeros(3, jnp.float32).at[0].set(-pull)]
    return (positions + jnp.stack(offsets))[task]


def servo_targets(world: World, action: Array) -> Array:
    """An action moves the gripper by up to 0.05 on each axis, and sets the fingers' opening."""
    action = jnp.clip(action, -1.0, 1.0)
    target = jnp.clip(world.qpos[:3] + _STRIDE * action[:3], *WORKSPACE)
    return jnp.concatenate([target, jnp.full(2, _OPENING * (action[3] + 1) / 2)])


def observe(world: World) -> Array:
    """The 40 coordinates of `COORDINATES`. Velocities are per step."""
    gripper, hook, box = world.positions
    qpos, speed = world.qpos, STEP_SECONDS * world.qvel
    places = [gripper, box, box - gripper, hook, hook - gripper, qpos[3:5]]
    angles = [_euler(qpos[8:12]), _euler(qpos[15:19])]
    relative = [speed[5:8] - speed[:3], speed[11:14] - speed[:3]]
    return jnp.concatenate([*places, *angles, *relative, speed[8:11], speed[14:17], speed[:5]])


def _euler(quaternion: Array) -> Array:
    w, x, y, z = quaternion
    roll = jnp.arctan2(2 * (w * x + y * z), 1 - 2 * (x**2 + y**2))
    pitch = jnp.arcsin(jnp.clip(2 * (w * y - z * x), -1.0, 1.0))
    return jnp.stack([roll, pitch, jnp.arctan2(2 * (w * z + x * y), 1 - 2 * (y**2 + z**2))])


def _xyz(*names: str) -> list[str]:
    return [f"{name} {axis}" for name in names for axis in "xyz"]


COORDINATES = (
    *_xyz("gripper", "box", "box-gripper", "hook", "hook-gripper"),
    *("left finger", "right finger"),
    *_xyz("box angle", "hook angle", "box speed", "hook speed", "box spin", "hook spin"),
    *_xyz("gripper speed"),
    *("left finger speed", "right finger speed"),
)
