"""Calls a simulator on the host from traced code."""

from collections.abc import Callable
from itertools import accumulate, pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from intrinsic_control._core import devices
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs import host_arrays
from intrinsic_control.types import Array, Tree


def call(
    name: str,
    host: Callable[..., Tree],
    shapes: Tree,
    key: Array,
    *inputs: Tree,
    runs: int | None = None,
) -> Tree:
    """`host(*inputs)` from traced code, in order, with its result cast to `shapes`. If it serves
    several `runs`, one `vmap` must be over that many, and it gets their batches joined."""

    def fetch(leading: tuple[int, ...], *inputs: Tree) -> Tree:
        like, structure = jax.tree.flatten(shapes)
        like = [leaf.update(shape=(*leading, *leaf.shape)) for leaf in like]
        packed, unpack = _packed(inputs)

        def on_host(*packed: Array) -> list[np.ndarray]:
            if runs and not leading:
                raise UsageError(f"{name} was made with {runs} seeds, so it must be vmapped")
            found = zip(jax.tree.leaves(host(*unpack(*packed))), like, strict=True)
            return [host_arrays.narrowed(x, to.dtype).reshape(to.shape) for x, to in found]

        found = devices.everywhere(io_callback(on_host, like, *packed, ordered=True))
        # XLA's GPU compiler aborts if it fuses the callback with the write into a scan's output.
        return jax.tree.unflatten(structure, jax.lax.optimization_barrier(found))

    @jax.custom_batching.custom_vmap
    def alone(key: Array, *inputs: Tree) -> Tree:
        return fetch((), *inputs)

    @alone.def_vmap
    def sliced(size: int, batched: Tree, key: Array, *inputs: Tree) -> tuple[Tree, Tree]:
        if size != runs:
            raise UsageError(
                f"{name} runs outside JAX, so to be vmapped over {size} runs it needs a seed for "
                "each, such as seed=config.seeds"
            )

        def joined(differs: bool, leaf: Array) -> Array:
            leaf = jnp.nan_to_num(leaf)  # A run that has diverged must not upset the pool.
            return jax.lax.collapse(leaf if differs else jax.lax.broadcast(leaf, (size,)), 0, 2)

        found = fetch((size,), *jax.tree.map(joined, tuple(batched[1:]), inputs))
        return found, jax.tree.map(lambda _: True, found)

    return alone(key, *inputs)


def _packed(inputs: Tree) -> tuple[list[Array], Callable[..., Tree]]:
    """`inputs` as one array of bytes, and the way back. Each argument of a callback costs as much
    as a step of a small simulator."""
    leaves, structure = jax.tree.flatten(inputs)
    if not leaves:
        return [], lambda: inputs
    leaves = [jnp.asarray(leaf) for leaf in leaves]
    like, sizes = [(x.dtype, x.shape) for x in leaves], [x.size * x.dtype.itemsize for x in leaves]
    places = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    def unpack(packed: Array) -> Tree:
        raw, each = np.asarray(packed), zip(places, like, strict=True)
        parts = [raw[place].copy().view(dtype).reshape(shape) for place, (dtype, shape) in each]
        return jax.tree.unflatten(structure, parts)

    return [jnp.concatenate([leaf.ravel().view(jnp.uint8) for leaf in leaves])], unpack
