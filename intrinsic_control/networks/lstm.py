"""An LSTM over [T, B, ...] sequences that forgets everything where an episode begins."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import trees
from intrinsic_control.networks import dense
from intrinsic_control.types import Array, Tree


class Memory(NamedTuple):
    cell: Array
    hidden: Array


def init(key: Array, inputs: int, width: int) -> Tree:
    kernel = jax.nn.initializers.glorot_uniform()(key, (inputs + width, 4 * width), jnp.float32)
    return {
        "input": {"kernel": kernel[:inputs], "bias": jnp.zeros(4 * width, jnp.float32)},
        "recurrent": kernel[inputs:],
    }


def blank(count: int, width: int) -> Memory:
    return Memory(jnp.zeros((count, width), jnp.float32), jnp.zeros((count, width), jnp.float32))


def forget(first: Array, memory: Memory) -> Memory:
    return trees.select(first, blank(*memory.cell.shape), memory)


def step(params: Tree, memory: Memory, x: Array) -> Memory:
    gates = dense.apply(params["input"], x) + memory.hidden @ params["recurrent"]
    return _advance(memory, gates)


def unroll(params: Tree, memory: Memory, xs: Array, first: Array) -> Array:
    """The hidden state after each of `xs`, [T, B, width]."""

    def once(memory: Memory, inputs: tuple[Array, Array]) -> tuple[Memory, Array]:
        projected, first = inputs
        memory = forget(first, memory)
        memory = _advance(memory, projected + memory.hidden @ params["recurrent"])
        return memory, memory.hidden

    return jax.lax.scan(once, memory, (dense.apply(params["input"], xs), first))[1]


def _advance(memory: Memory, gates: Array) -> Memory:
    write, candidate, keep, read = jnp.split(gates, 4, axis=-1)
    # The 1 makes a fresh network remember rather than forget.
    cell = jax.nn.sigmoid(keep + 1) * memory.cell + jax.nn.sigmoid(write) * jnp.tanh(candidate)
    return Memory(cell, jax.nn.sigmoid(read) * jnp.tanh(cell))
