"""Named rings, with which the renderers show goals."""

from collections.abc import Mapping
from itertools import cycle

from PIL import ImageDraw

_COLOURS = "#d55e00", "#0072b2", "#56b4e9"


def draw(canvas: ImageDraw.ImageDraw, rings: Mapping[str, tuple[float, ...]]) -> None:
    """Each ring is given as its left, top, right and bottom."""
    for (name, box), colour in zip(rings.items(), cycle(_COLOURS)):
        canvas.ellipse(box, outline=colour, width=2)
        canvas.text(((box[0] + box[2]) / 2, box[3] + 2), name, colour, anchor="ma", font_size=12)
