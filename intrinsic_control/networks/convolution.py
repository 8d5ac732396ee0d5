"""Stacks of SAME-padded convolutions whose kernels are twice their strides, in two equal forms.

Both take layers as {"kernel": [2s, 2s, in, out], "bias": [out]} and frames as [N, H, W, C], and
put a ReLU between layers. They return the last layer's maps before any ReLU, as [N, out, H', W'],
and the earlier layers' maps, which they accept back as `known` (see `encoding.reuse`).
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.experimental.layout import Layout, with_layout_constraint

from intrinsic_control._core import encoding
from intrinsic_control._core.moments import Standardized
from intrinsic_control.types import Array

Layer = dict[str, Array]
Maps = list[Array]
Frames = Array | Standardized
_GROUP = 32  # Frames at a time: enough to fill vector registers, few enough to stay in cache.
_CORNERS = [(0, 0), (0, 1), (1, 0), (1, 1)]


def native(layers: Sequence[Layer], frames: Frames, known: Maps | None) -> tuple[Array, Maps]:
    """With XLA's own convolution, which suits accelerators."""

    def convolve(layer: Layer, x: Array) -> Array:
        kernel = layer["kernel"]
        y = jax.lax.conv_general_dilated(
            x.astype(kernel.dtype),
            kernel,
            window_strides=(len(kernel) // 2,) * 2,
            padding="SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        return y + layer["bias"][None, None, None]

    last, earlier = _stack(convolve, layers, jnp.asarray(frames), known)
    return last.transpose(0, 3, 1, 2), earlier


def as_matmuls(layers: Sequence[Layer], frames: Frames, known: Maps | None) -> tuple[Array, Maps]:
    """With one matrix product per layer, as XLA's convolution gradients are slow on a CPU."""
    pending = frames if isinstance(frames, Standardized) else None
    count, stored = len(frames), pending.frames if pending else jnp.asarray(frames)
    divisors = (size for size in range(_GROUP, count) if count % size == 0)
    group = known[0].shape[-1] if known else next(divisors, count)

    def convolve(layer: Layer, x: Array) -> Array:
        stride = len(layer["kernel"]) // 2
        blocks = _blocks(x, stride)
        if pending and layer is layers[0]:
            blocks = pending.rearranged(blocks, lambda frame: _blocks(frame[..., None], stride))
        return _convolve_blocks(layer, blocks)

    def of_group(inputs: tuple[Array, Maps | None]) -> tuple[Array, Maps]:
        frames, known = inputs
        # With the batch axis last, every later reshuffle moves whole vectors.
        x = _stored(_stored(frames).reshape(group, -1).T).reshape(*frames.shape[1:], group)
        last, earlier = _stack(convolve, layers, x, known)
        return _stored(_stored(last).transpose(3, 2, 0, 1)), earlier

    # Reshuffling again for the gradient is cheaper than storing the reshuffled inputs.
    keep = None if known else jax.checkpoint_policies.save_only_these_names("maps")
    last, earlier = jax.lax.map(
        jax.checkpoint(of_group, policy=keep, prevent_cse=False),
        (stored.reshape(-1, group, *stored.shape[1:]), known),
    )
    return jax.lax.collapse(last, 0, 2), earlier


def _stack(
    convolve: Callable[[Layer, Array], Array], layers: Sequence[Layer], x: Array, known: Maps | None
) -> tuple[Array, Maps]:
    earlier: Maps = []
    for depth, layer in enumerate(layers[:-1]):
        y = convolve(layer, x)
        earlier.append(encoding.reuse(known[depth], y) if known else checkpoint_name(y, "maps"))
        x = jax.nn.relu(earlier[-1])
    return convolve(layers[-1], x), earlier


def _blocks(x: Array, stride: int) -> Array:
    """[H, W, C, N] -> [stride · stride · C, H' + 1, W' + 1, N], with the padding."""
    height, width, channels, count = x.shape
    rows, columns = -(-height // stride) + 1, -(-width // stride) + 1
    spare = rows * stride - height, columns * stride - width
    x = _stored(jnp.pad(x, [*((size // 2, size - size // 2) for size in spare), (0, 0), (0, 0)]))
    blocks = x.reshape(rows, stride, columns, stride * channels, count).transpose(1, 3, 0, 2, 4)
    return _stored(blocks).reshape(-1, rows, columns, count)


def _convolve_blocks(layer: Layer, blocks: Array) -> Array:
    """Gives [H', W', out, N]. A window is 2 x 2 blocks."""
    kernel, (size, rows, columns, count) = layer["kernel"], blocks.shape
    stride, channels = len(kernel) // 2, kernel.shape[2]
    corners = kernel.reshape(2, stride, 2, stride, channels, -1).transpose(0, 2, 5, 1, 3, 4)
    products = corners.reshape(-1, size) @ blocks.reshape(size, -1).astype(kernel.dtype)
    summed = _sum_corners(products.reshape(4, -1, rows, columns, count))
    return _stored((summed + layer["bias"][:, None, None, None]).transpose(1, 2, 0, 3))


def _stored(x: Array) -> Array:
    """Has `x` written out row-major. XLA would fuse reshuffles into one scalar loop."""
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))


@jax.custom_vjp
def _sum_corners(products: Array) -> Array:
    """Adds each window's four blocks: [4, out, rows, columns, N] loses a row and a column."""
    rows, columns = products.shape[2] - 1, products.shape[3] - 1
    parts = [products[k, :, i : i + rows, j : j + columns] for k, (i, j) in enumerate(_CORNERS)]
    return sum(parts[1:], parts[0])


def _spread_corners(_: None, gradient: Array) -> tuple[Array]:
    # Automatic differentiation would add up four arrays of the full size, mostly zeros.
    pads = [[(0, 0), (i, 1 - i), (j, 1 - j), (0, 0)] for i, j in _CORNERS]
    gradient = _stored(gradient)
    return (_stored(jnp.stack([jnp.pad(gradient, pad) for pad in pads])),)


_sum_corners.defvjp(lambda products: (_sum_corners(products), None), _spread_corners)
