"""Holds each environment's decisions until there are enough to train a manager on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control.types import Array, Tree


class Queue(NamedTuple):
    items: Tree
    """[capacity, B, ...], oldest first."""
    size: Array
    """[B]"""


def init(item: Tree, *, capacity: int) -> Queue:
    """An empty queue for items like `item`, whose leaves are [B, ...]."""
    items = jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape), leaf.dtype), item)
    return Queue(items, jnp.zeros(jax.tree.leaves(item)[0].shape[0], jnp.int32))


def push(queue: Queue, items: Tree, mask: Array) -> Queue:
    """Appends those of the [T, B, ...] items for which `mask` holds, as far as they fit."""
    capacity, envs = len(jax.tree.leaves(queue.items)[0]), jnp.arange(mask.shape[1])
    ranks = jnp.cumsum(mask, axis=0)

    # Few items are wanted, so each round moves one per environment rather than touch them all.
    def append(rank: Array, queue: Queue) -> Queue:
        times = jnp.argmax(ranks > rank, axis=0)
        slots = jnp.where(ranks[-1] > rank, queue.size, capacity)
        stored = jax.tree.map(
            lambda old, new: old.at[slots, envs].set(new[times, envs], mode="drop"),
            queue.items,
            items,
        )
        return Queue(stored, queue.size + (slots < capacity))

    return jax.lax.fori_loop(0, ranks[-1].max(), append, queue)


def pop(queue: Queue, number: Array) -> Queue:
    """Removes the `number[b]` oldest items of each environment b."""
    capacity = len(jax.tree.leaves(queue.items)[0])
    slots = (jnp.arange(capacity)[:, None] + number[None]) % capacity
    envs = jnp.arange(len(number))[None]
    return Queue(jax.tree.map(lambda leaf: leaf[slots, envs], queue.items), queue.size - number)
