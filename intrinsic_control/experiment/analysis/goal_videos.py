"""Frames of an agent at play, with the goal that it follows drawn on them."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

import jax
import numpy as np

from intrinsic_control import networks, rewards
from intrinsic_control._core import checks, trees
from intrinsic_control.experiment.analysis import animation
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.training import compilation, rollout
from intrinsic_control.options import Hierarchy
from intrinsic_control.types import Array, ArrayLike, Env, Network, Policy, Tree

_HIGHLIGHT = np.array([255, 0, 255])
_SIDE = 252  # Pixels that a picture is enlarged to, at most.


def film(
    make_env: Callable[..., Env], policy: Policy, *, patches_per_side: int | None, steps: int = 400
) -> Callable[[Run], None]:
    """A `draw` for `experiment.run` that saves `play.gif`, played in `make_env(num_envs=1)`.

    A hierarchy's goal is shown as a patch or, if `patches_per_side` is None, as a feature map.
    """

    def draw(run: Run) -> None:
        params = run.state.params
        with closing(make_env(num_envs=1)) as env:
            frames, goals = record(jax.random.key(0), env, policy, params, steps=steps)
        if not isinstance(policy, Hierarchy):
            pictures = enlarge(frames)
        elif patches_per_side:
            pictures = outline_patches(
                frames, goals, patch_size=frames.shape[1] // patches_per_side
            )
        else:
            source = params.get("target", params["encoder"])
            pictures = overlay_features(frames, goals, encoder=policy.encoder, params=source)
        animation.save_gif(run.folder.path / "play.gif", pictures)

    return draw


def record(
    key: Array, env: Env, policy: Policy, params: Tree, *, steps: int
) -> tuple[Array, Array | None]:
    """The first environment's frames, [steps, H, W, C], and its goals if the policy has any."""

    @compilation.jit
    def play(key: Array, params: Tree) -> tuple[Array, Array | None]:
        played = rollout.play(key, env, policy, params, steps=steps)
        shown = played.transitions.obs, getattr(played.extras, "goal", None)
        return trees.index(shown, (slice(None), 0))

    return play(key, params)


def enlarge(frames: ArrayLike) -> np.ndarray:
    """[T, H, W, C] `uint8` frames as larger RGB pictures; of a grey stack, the newest frame."""
    checks.shape((None,) * 4, frames=frames)
    frames = np.asarray(frames, np.uint8)
    rgb = frames[..., -3:] if frames.shape[-1] % 3 == 0 else frames[..., -1:].repeat(3, axis=-1)
    scale = max(_SIDE // max(frames.shape[1:3]), 1)
    return rgb.repeat(scale, axis=1).repeat(scale, axis=2)


def outline_patches(frames: ArrayLike, goals: ArrayLike, *, patch_size: int) -> np.ndarray:
    """Enlarged frames with patch `goals[t]` outlined; a goal past the last patch shows nothing."""
    pictures = enlarge(frames)
    checks.shape((len(pictures),), goals=goals)
    rows, columns = rewards.patch_grid(np.shape(frames)[1:], patch_size)
    side = pictures.shape[1] // rows
    for picture, goal in zip(pictures, np.asarray(goals), strict=True):
        top, left = (side * int(index) for index in divmod(goal, columns))
        patch = picture[top : top + side, left : left + side]
        patch[:2] = patch[-2:] = patch[:, :2] = patch[:, -2:] = _HIGHLIGHT
    return pictures


def overlay_features(
    frames: ArrayLike, goals: ArrayLike, *, encoder: Network, params: Tree
) -> np.ndarray:
    """Enlarged frames, tinted where map `goals[t]` of a `networks.conv_encoder` is active."""
    pictures = enlarge(frames)
    checks.shape((len(pictures),), goals=goals)
    maps = np.asarray(compilation.jit(partial(networks.feature_maps, encoder))(params, frames))
    chosen = maps[np.arange(len(maps)), np.asarray(goals)]
    chosen = chosen / np.maximum(chosen.max((1, 2), keepdims=True), np.finfo(np.float32).tiny)
    tint = 0.6 * np.asarray(jax.image.resize(chosen, pictures.shape[:3], "linear"))[..., None]
    return ((1 - tint) * pictures + tint * _HIGHLIGHT).round().astype(np.uint8)
