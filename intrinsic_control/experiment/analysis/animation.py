"""Writes animations."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from intrinsic_control._core import checks
from intrinsic_control.types import ArrayLike


def save_gif(path: str | Path, frames: Iterable[ArrayLike], *, fps: float = 20.0) -> None:
    """Saves `uint8` RGB frames, each [H, W, 3], as a looping GIF."""
    checks.positive(fps=fps)
    images = [Image.fromarray(np.asarray(frame)) for frame in frames]
    if not images:
        raise checks.UsageError("frames is empty; an animation needs at least one")
    first, *rest = (image.quantize(method=Image.Quantize.FASTOCTREE) for image in images)
    first.save(path, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
