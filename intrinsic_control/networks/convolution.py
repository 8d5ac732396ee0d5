"""Stacks of SAME-padded convolutions whose kernels are twice their strides, in two equal forms.

Both take layers as {"kernel": [2s, 2s, in, out], "bias": [out]} and frames as [N, H, W, C], and
put a ReLU between layers. They return the last layer's maps before any ReLU, as [N, out, H', W'],
and the earlier layers' maps, which they accept back as `known` (see `encoding.reuse`).
"""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.typing import DTypeLike

from intrinsic_control._core import devices, encoding
from intrinsic_control._core.layouts import interleaved, stored
from intrinsic_control._core.moments import Standardized
from intrinsic_control.types import Array

Layer = dict[str, Array]
Maps = list[Array]
Frames = Array | Standardized
_FRAME = 84 * 84
_GRADIENTS = 2**21  # Numbers in the kernel gradients of a group, of which each frame has one.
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
    raw = pending.frames if pending else jnp.asarray(frames)
    count, height, width, _ = raw.shape
    # One core is fastest on what stays in its cache. Several need enough work to share.
    shared = devices.usable_cores() > jax.local_device_count()
    most = (32 if shared else 4) * _FRAME // (height * width)
    most = max(min(most, _GRADIENTS // max(layer["kernel"].size for layer in layers)), 1)
    group = next(size for size in range(most, 0, -1) if count % size == 0)
    inputs = [raw.dtype, *(layer["kernel"].dtype for layer in layers[:-1])]
    matrices = [
        {**layer, "kernel": _corners(layer["kernel"], dtype)}
        for layer, dtype in zip(layers, inputs, strict=True)
    ]

    def convolve(layer: Layer, x: Array) -> Array:
        kernel = layer["kernel"]
        stride = math.isqrt(len(kernel) // x.shape[3])
        blocks = _blocks(x, stride, x.dtype)
        # XLA vectorises these steps only along a long last axis.
        flat = stored(blocks.reshape(group, -1))
        if pending and layer is matrices[0]:
            flat = pending.rearranged(
                flat, lambda one: _blocks(one[None], stride, x.dtype).reshape(1, -1)
            )
        flat = stored(flat.astype(kernel.dtype))
        products = _product(flat.reshape(group, -1, len(kernel)), kernel)
        summed = _sum_corners(products.reshape(*blocks.shape[:3], 4, -1))
        return stored(summed + layer["bias"][None, None, None])

    def of_group(inputs: tuple[Array, Maps | None]) -> tuple[Array, Maps]:
        last, earlier = _stack(convolve, matrices, *inputs)
        return stored(last.transpose(0, 3, 1, 2)), earlier

    # Reshuffling again for the gradient is cheaper than storing the reshuffled inputs.
    keep = None if known else jax.checkpoint_policies.save_only_these_names("maps")
    maps = jax.lax.map(
        jax.checkpoint(of_group, policy=keep, prevent_cse=False),
        jax.tree.map(lambda x: x.reshape(-1, group, *x.shape[1:]), (raw, known)),
    )
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), maps)


def _stack(
    convolve: Callable[[Layer, Array], Array], layers: Sequence[Layer], x: Array, known: Maps | None
) -> tuple[Array, Maps]:
    earlier: Maps = []
    for depth, layer in enumerate(layers[:-1]):
        y = convolve(layer, x)
        earlier.append(encoding.reuse(known[depth], y) if known else checkpoint_name(y, "maps"))
        x = jax.nn.relu(earlier[-1])
    return convolve(layers[-1], x), earlier


def _blocks(x: Array, stride: int, like: DTypeLike) -> Array:
    """Space to depth: [N, H, W, C] -> [N, H' + 1, W' + 1, stride · stride · C], with the padding.
    The order within a block is that for the type `like`."""
    count, height, width, channels = x.shape
    rows, columns = -(-height // stride) + 1, -(-width // stride) + 1
    above, left = (rows * stride - height) // 2, (columns * stride - width) // 2
    sides = left * channels, (columns * stride - width - left) * channels
    x = _padded(x.reshape(count, height, -1), (above, rows * stride - height - above), sides)
    together = _rows_in_word(like, stride)
    x = interleaved(x.reshape(-1, together, x.shape[2]))
    x = stored(x.reshape(count * rows, stride // together, columns, -1))
    return stored(x.transpose(0, 2, 1, 3)).reshape(count, rows, columns, -1)


def _corners(kernel: Array, inputs: DTypeLike) -> Array:
    """The matrix from a block to its shares in the four windows that cover it."""
    stride = len(kernel) // 2
    together = _rows_in_word(inputs, stride)
    parts = kernel.reshape(2, stride // together, together, 2, stride, *kernel.shape[2:])
    return parts.transpose(1, 4, 5, 2, 0, 3, 6).reshape(-1, 4 * kernel.shape[3])


def _rows_in_word(dtype: DTypeLike, stride: int) -> int:
    """How many rows of pixels `_blocks` interleaves."""
    whole = jnp.issubdtype(dtype, jnp.integer)
    return math.gcd(max(4 // jnp.dtype(dtype).itemsize, 1), stride) if whole else 1


def _padded(x: Array, *ends: tuple[int, int]) -> Array:
    """[N, H, W] with zeros before and after H and W."""
    if jnp.issubdtype(x.dtype, jnp.floating):
        return stored(jnp.pad(x, [(0, 0), *ends]))
    for axis, sizes in enumerate(ends, 1):  # XLA's own padding moves bytes one at a time.
        zeros = [jnp.zeros((*x.shape[:axis], n, *x.shape[axis + 1 :]), x.dtype) for n in sizes]
        x = jnp.concatenate([zeros[0], stored(x), zeros[1]], axis)
    return stored(x)


@jax.custom_vjp
def _product(blocks: Array, kernel: Array) -> Array:
    """[N, P, in] by [in, out] -> [N · P, out]"""
    return jax.lax.collapse(blocks, 0, 2) @ kernel


def _product_gradients(given: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    blocks, kernel = given
    # Threads that share one small result slow each other down, so each frame gets its own.
    each = jnp.einsum("npi,npo->nio", blocks, slope.reshape(*blocks.shape[:2], -1))
    return (slope @ kernel.T).reshape(blocks.shape), jax.lax.optimization_barrier(each).sum(0)


_product.defvjp(lambda x, kernel: (_product(x, kernel), (x, kernel)), _product_gradients)


@jax.custom_vjp
def _sum_corners(products: Array) -> Array:
    """Adds each window's four blocks: [N, rows, columns, 4, out] loses a row and a column."""
    rows, columns = products.shape[1] - 1, products.shape[2] - 1
    parts = [products[:, i : i + rows, j : j + columns, k] for k, (i, j) in enumerate(_CORNERS)]
    return sum(parts[1:], parts[0])


def _spread_corners(_: None, gradient: Array) -> tuple[Array]:
    # Automatic differentiation would add up four arrays of the full size, mostly zeros.
    pads = [[(0, 0), (i, 1 - i), (j, 1 - j), (0, 0)] for i, j in _CORNERS]
    gradient = stored(gradient)
    return (stored(jnp.stack([jnp.pad(gradient, pad) for pad in pads], axis=3)),)


_sum_corners.defvjp(lambda products: (_sum_corners(products), None), _spread_corners)
