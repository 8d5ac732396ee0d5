"""Calls simulators on the host from traced code: under `vmap`, and from each host's devices."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import tree_unflatten

from intrinsic_control._core import devices, host_call
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs.adapters.parcels import Parcels
from intrinsic_control.types import Array, Tree


class Rows(NamedTuple):
    """Which environments a call is about, if those of all runs stand in one line."""

    start: int
    size: int


def call(
    name: str,
    host: Callable[..., Tree],
    shapes: Tree,
    key: Array,
    *inputs: Tree,
    runs: int | None = None,
) -> Tree:
    """`host(rows, *inputs)` from traced code, in order, with its result cast to `shapes`. All
    arrays are [num_envs, ...].

    If it serves several `runs`, one `vmap` must be over them, and it gets their batches joined. In
    a program of several hosts, each device makes a call for its own rows.
    """
    like, structure = jax.tree.flatten(shapes)
    num_envs = len(like[0])

    def fetch(leading: tuple[int, ...], inputs: Tree) -> Tree:
        mesh, (leaves, layout) = jax.sharding.get_abstract_mesh(), jax.tree.flatten(inputs)
        shared = devices.batch_spans_hosts()
        size = math.prod(leading) // (mesh.size if shared else 1)
        parcels = Parcels([x.update(shape=(size, *x.shape[1:])) for x in like])
        whole, given = Rows(0, size), len(leaves)  # The callback must hold no tracer.

        def on_host(*arrays: np.ndarray) -> list[np.ndarray]:
            if runs and len(leading) == 1:
                raise UsageError(f"{name} was made with {runs} seeds, so it must be vmapped")
            rows = Rows(arrays[given].item() * size, size) if len(arrays) > given else whole
            return parcels.pack(rows, host(rows, *tree_unflatten(layout, arrays[:given])))

        ask = partial(host_call.call, on_host, parcels.shapes)
        if shared:  # With anything but the call inside, XLA can tie two of them into a cycle.
            found = devices.on_own_rows(ask)(*leaves, jnp.arange(mesh.size))
        elif mesh.manual_axes:
            found = ask(*leaves, jax.lax.axis_index(mesh.manual_axes))
        else:
            found = devices.everywhere(ask(*leaves))
        # XLA's GPU compiler aborts if it fuses the callback with the write into a scan's output.
        if jax.default_backend() != "cpu":
            found = jax.lax.optimization_barrier(found)
        found = [x.reshape(leading + x.shape[1:]) for x in parcels.unpack(found)]
        return tree_unflatten(structure, found)

    @jax.custom_batching.custom_vmap
    def alone(key: Array, *inputs: Tree) -> Tree:
        if not runs and _callers() > 1:
            raise _needs_seeds(name, _callers())
        return fetch((num_envs,), inputs)

    @alone.def_vmap
    def sliced(size: int, batched: Tree, key: Array, *inputs: Tree) -> tuple[Tree, Tree]:
        if not runs or size != math.ceil(runs / _callers()):
            raise _needs_seeds(name, size * _callers())

        def joined(differs: bool, leaf: Array) -> Array:
            leaf = jnp.nan_to_num(leaf)  # A run that has diverged must not upset the pool.
            return jax.lax.collapse(leaf if differs else jax.lax.broadcast(leaf, (size,)), 0, 2)

        found = fetch((size, num_envs), jax.tree.map(joined, tuple(batched[1:]), inputs))
        return found, jax.tree.map(lambda _: True, found)

    return alone(key, *inputs)


jit = partial(jax.jit, inline=True)
"""For functions round `call`. XLA orders all operations of a nested program that has one, and can
then crash on those that it merges."""


def _callers() -> int:
    """How many devices run the code that is being traced, each for itself."""
    mesh = jax.sharding.get_abstract_mesh()
    return math.prod(mesh.shape[axis] for axis in mesh.manual_axes)


def _needs_seeds(name: str, runs: int) -> UsageError:
    return UsageError(
        f"{name} runs outside JAX, so to be vmapped over {runs} runs it needs a seed for each, "
        "such as seed=config.seeds"
    )
