"""An LSTM over [T, B, ...] sequences that forgets everything where an episode begins."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import trees
from intrinsic_control.networks import dense
from intrinsic_control.types import Array, Tree


class Memory(NamedTuple):
    """[B, width] each; if dilated, [B, dilation, width], with the one whose turn it is first."""

    cell: Array
    hidden: Array

    @property
    def output(self) -> Array:
        return self.hidden.mean(1) if self.hidden.ndim == 3 else self.hidden


def init(key: Array, inputs: int, width: int) -> Tree:
    kernel = jax.nn.initializers.glorot_uniform()(key, (inputs + width, 4 * width), jnp.float32)
    return {
        "input": {"kernel": kernel[:inputs], "bias": jnp.zeros(4 * width, jnp.float32)},
        "recurrent": kernel[inputs:],
    }


def blank(count: int, width: int, dilation: int = 1) -> Memory:
    shape = (count, dilation, width) if dilation > 1 else (count, width)
    return Memory(jnp.zeros(shape, jnp.float32), jnp.zeros(shape, jnp.float32))


def step(params: Tree, memory: Memory, x: Array) -> Memory:
    return _advance(params, memory, dense.apply(params["input"], x))


def unroll(params: Tree, memory: Memory, xs: Array, first: Array) -> Array:
    """The output after each of `xs`, [T, B, width]."""

    def once(memory: Memory, inputs: tuple[Array, Array]) -> tuple[Memory, Array]:
        projected, first = inputs
        memory = trees.select(first, jax.tree.map(jnp.zeros_like, memory), memory)
        memory = _advance(params, memory, projected)
        return memory, memory.output

    return jax.lax.scan(once, memory, (dense.apply(params["input"], xs), first))[1]


def _advance(params: Tree, memory: Memory, projected: Array) -> Memory:
    if memory.cell.ndim == 3:
        due = _advance(params, trees.index(memory, (slice(None), 0)), projected)
        return jax.tree.map(
            lambda old, new: jnp.concatenate([old[:, 1:], new[:, None]], 1), memory, due
        )
    gates = projected + memory.hidden @ params["recurrent"]
    write, candidate, keep, read = jnp.split(gates, 4, axis=-1)
    # The 1 makes a fresh network remember rather than forget.
    cell = jax.nn.sigmoid(keep + 1) * memory.cell + jax.nn.sigmoid(write) * jnp.tanh(candidate)
    return Memory(cell, jax.nn.sigmoid(read) * jnp.tanh(cell))
