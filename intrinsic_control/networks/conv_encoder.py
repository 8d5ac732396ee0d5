"""The convolutional encoder of the feature-control paper."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, encoding, layouts, observations
from intrinsic_control._core.moments import Standardized
from intrinsic_control.networks import convolution, dense
from intrinsic_control.types import Array, ArrayLike, Network, Tree


def conv_encoder(
    channels: Sequence[int] = (16, 32),
    *,
    strides: Sequence[int] = (4, 2),
    width: int = 256,
    layer_norm: bool = False,
    as_matmuls: bool | None = None,
) -> Network:
    """Convolutions, then a dense layer, each with a ReLU: [N, H, W, C] -> `Encoding`.

    Each kernel is twice its stride. Integer frames are divided by 255; float frames are taken
    as they are. The features are the spatial means of the last convolution's maps.

    Args:
        layer_norm: standardise the dense layer's output, which keeps a high learning rate from
            saturating the LSTM above it.
        as_matmuls: whether to compute the convolutions as matrix products; by default, on a CPU.
            The parameters and the results are the same either way.
    """
    if not 0 < len(channels) == len(strides):
        raise checks.UsageError(f"give one stride for each of channels {channels}, not {strides}")
    checks.count(width=width)
    for size, stride in zip(channels, strides, strict=True):
        checks.count(channels=size, strides=stride)

    def init(key: Array, frames: ArrayLike) -> Tree:
        *sides, depth = _as_frames(frames).shape[1:]
        dense_key, *keys = jax.random.split(key, len(channels) + 1)
        glorot = jax.nn.initializers.glorot_uniform()
        layers = []
        for layer_key, size, stride in zip(keys, channels, strides, strict=True):
            kernel = glorot(layer_key, (2 * stride, 2 * stride, depth, size), jnp.float32)
            layers.append({"kernel": kernel, "bias": jnp.zeros(size, jnp.float32)})
            sides, depth = [-(-side // stride) for side in sides], size
        return {
            "convolutions": layers,
            "dense": dense.init(dense_key, math.prod(sides) * depth, width),
        }

    def apply(params: Tree, frames: ArrayLike, known: Tree = None) -> encoding.Encoding:
        pending = frames if isinstance(frames, Standardized) else None
        frames = _as_frames(pending.frames if pending else frames)
        first, *others = params["convolutions"]
        checks.shape((None, None, None, first["kernel"].shape[2]), frames=frames)
        if jnp.issubdtype(frames.dtype, jnp.integer) and not pending:
            # The kernel is much smaller than the frames.
            first = {**first, "kernel": first["kernel"] / 255}
        faster = jax.default_backend() == "cpu" and not layouts.portable.value
        use_matmuls = faster if as_matmuls is None else as_matmuls
        convolve = convolution.as_matmuls if use_matmuls else convolution.native

        known = known or {}
        maps, earlier = convolve([first, *others], pending or frames, known.get("earlier"))
        maps = encoding.relu(maps, known.get("maps"))
        hidden = dense.apply(params["dense"], jax.lax.collapse(maps, 1))
        if known:
            hidden = encoding.reuse(known["hidden"], hidden)
        embedding = jax.nn.relu(jax.nn.standardize(hidden) if layer_norm else hidden)
        activations = {"earlier": earlier, "maps": maps, "hidden": hidden}
        return encoding.Encoding(embedding, maps.mean((2, 3)), activations)

    return Network(init, apply)


def feature_maps(encoder: Network, params: Tree, frames: ArrayLike) -> Array:
    """The maps whose means are the features of a `conv_encoder`, [N, features, H', W']."""
    return encoder.apply(params, frames).activations["maps"]


def _as_frames(frames: ArrayLike) -> Array:
    if len(getattr(frames, "shape", ())) != 4:
        shapes = jax.tree.map(jnp.shape, frames)
        raise checks.UsageError(f"conv_encoder needs frames of shape [N, H, W, C], not {shapes}")
    observations.is_frame(frames.shape[1:])  # It refuses channels that come first.
    return jnp.asarray(frames)


def without_background(encoder: Network, *, gain: int = 4) -> Network:
    """`encoder` on gain · (frame − background), for `uint8` frames.

    The background is the mean of the frames given to `init`, and never changes. In most games the
    scenery outweighs the few pixels that move, and an encoder that sees it learns far more slowly.
    """
    checks.count(gain=gain)
    checks.in_range(1, 128, gain=gain)

    def subtract(background: Array, frames: ArrayLike) -> Array:
        frames = _as_frames(frames)
        checks.shape((None, *background.shape), frames=frames)
        if not jnp.issubdtype(frames.dtype, jnp.integer):
            raise checks.UsageError(f"frames must hold integers up to 255, not {frames.dtype}")
        wide = jnp.int16 if frames.dtype.itemsize == 1 else jnp.int32
        return gain * (frames.astype(wide) - background.astype(wide)[None])

    def init(key: Array, frames: ArrayLike) -> Tree:
        background = _as_frames(frames).mean(0, dtype=jnp.float32).round()
        return {
            "background": background,
            "encoder": encoder.init(key, subtract(background, frames)),
        }

    def apply(params: Tree, frames: ArrayLike, *known: Tree) -> Tree:
        return encoder.apply(params["encoder"], subtract(params["background"], frames), *known)

    return Network(init, apply)
