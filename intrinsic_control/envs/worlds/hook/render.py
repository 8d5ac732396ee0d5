"""Draws the hook robot by casting MuJoCo's rays, which needs no display, GPU or OpenGL."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from intrinsic_control._core import checks
from intrinsic_control.envs.worlds import marks
from intrinsic_control.envs.worlds.hook import world as hook_world
from intrinsic_control.types import ArrayLike

_WIDTH, _HEIGHT, _FOCAL_LENGTH = 480, 360, 560.0
_EYE, _AIM = np.array([1.2, -0.15, 1.15]), np.array([1.52, 0.8, 0.42])
_LIGHT = np.array([-0.3, -0.5, 0.81])


def render(model: Any, world: hook_world.World, points: Mapping[str, ArrayLike]) -> np.ndarray:
    """One world as `uint8` [360, 480, 3], with a named ring of radius 0.05 round each point."""
    mujoco = checks.extra("mujoco")
    data = mujoco.MjData(model)
    data.qpos[:] = world.qpos
    mujoco.mj_kinematics(model, data)

    ahead = _unit(_AIM - _EYE)
    right = _unit(np.cross(ahead, [0, 0, 1]))
    camera, centre = np.array([right, np.cross(ahead, right), ahead]), np.r_[_WIDTH, _HEIGHT] / 2
    pixels = np.indices((_HEIGHT, _WIDTH))[::-1].reshape(2, -1).T - centre
    rays = _unit(np.c_[pixels, np.full(len(pixels), _FOCAL_LENGTH)] @ camera)
    geoms, normals = np.zeros(len(rays), np.int32), np.zeros(rays.shape)
    hits = geoms, np.zeros(len(rays)), normals.ravel()
    mujoco.mj_multiRay(model, data, _EYE, rays.ravel(), None, True, -1, *hits, len(rays), 100.0)
    shaded = model.geom_rgba[geoms, :3] * (0.65 + 0.35 * normals @ _LIGHT)[:, None]
    image = Image.fromarray((255 * shaded).astype(np.uint8).reshape(_HEIGHT, _WIDTH, 3))

    def ring(point: ArrayLike) -> tuple[float, float, float, float]:
        *sideways, depth = camera @ (np.asarray(point) - _EYE)
        scale = _FOCAL_LENGTH / max(depth, 0.1)
        (x, y), reach = centre + scale * np.array(sideways), 0.05 * scale
        return x - reach, y - reach, x + reach, y + reach

    marks.draw(ImageDraw.Draw(image), {name: ring(point) for name, point in points.items()})
    return np.asarray(image)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
