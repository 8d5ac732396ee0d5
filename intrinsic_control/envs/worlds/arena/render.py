"""Draws the arena from above."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from intrinsic_control.envs.worlds import marks
from intrinsic_control.envs.worlds.arena import world as arena_world
from intrinsic_control.types import ArrayLike

_SIZE = 480
_PIXELS_PER_UNIT = _SIZE / 30.4
_OBJECTS = {"tool": "#e69f00", "heavy": "#444444", "fifty": "#009e73", "random": "#cc79a7"}


def render(world: arena_world.World, points: Mapping[str, ArrayLike]) -> np.ndarray:
    """One world as `uint8` [480, 480, 3], with a named ring of radius 1 round each point."""
    image = Image.new("RGB", (_SIZE, _SIZE), "#888888")
    canvas = ImageDraw.Draw(image)

    def square(centre: ArrayLike, reach: float) -> tuple[float, float, float, float]:
        x, y = _SIZE / 2 + _PIXELS_PER_UNIT * np.asarray(centre) * (1, -1)
        reach *= _PIXELS_PER_UNIT
        return x - reach, y - reach, x + reach, y + reach

    canvas.rectangle(square((0, 0), arena_world.WALL_FACE), "white")
    # Heavy goes first and the tool last, with rising labels, so that carried objects stay legible.
    for index in (arena_world.RANDOM, arena_world.FIFTY, arena_world.HEAVY, arena_world.TOOL):
        name, colour = list(_OBJECTS.items())[index]
        box = square(world.objects[index], arena_world.CUBE_HALF_SIDE)
        canvas.rectangle(box, None if index == arena_world.TOOL else colour, colour, width=3)
        canvas.text((box[2] + 3, box[1] - 10 + 9 * index), name, colour, font_size=12)
    canvas.ellipse(square(world.agent, arena_world.AGENT_RADIUS), "#0072b2")
    marks.draw(canvas, {name: square(point, 1.0) for name, point in points.items()})
    return np.asarray(image)
