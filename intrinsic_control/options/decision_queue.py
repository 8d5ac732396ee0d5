"""Holds each environment's decisions until there are enough to train a manager on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control.types import Array, Tree


class Queue(NamedTuple):
    items: Tree
    """[capacity, B, ...], oldest first."""
    count: Array
    """[B]"""


def init(item: Tree, *, capacity: int) -> Queue:
    """An empty queue for items like `item`, whose leaves are [B, ...]."""
    items = jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape), leaf.dtype), item)
    return Queue(items, jnp.zeros(jax.tree.leaves(item)[0].shape[0], jnp.int32))


def push(queue: Queue, items: Tree, mask: Array) -> Queue:
    """Appends those of the [T, B, ...] items for which `mask` holds, as far as they fit."""
    capacity = len(jax.tree.leaves(queue.items)[0])
    slots = jnp.where(mask, queue.count[None] + jnp.cumsum(mask, axis=0) - 1, capacity)
    envs = jnp.arange(mask.shape[1])[None]
    stored = jax.tree.map(
        lambda old, new: old.at[slots, envs].set(new, mode="drop"), queue.items, items
    )
    return Queue(stored, jnp.minimum(queue.count + mask.sum(0, jnp.int32), capacity))


def pop(queue: Queue, number: Array) -> Queue:
    """Removes the `number[b]` oldest items of each environment b."""
    capacity = len(jax.tree.leaves(queue.items)[0])
    slots = (jnp.arange(capacity)[:, None] + number[None]) % capacity
    envs = jnp.arange(len(number))[None]
    return Queue(jax.tree.map(lambda leaf: leaf[slots, envs], queue.items), queue.count - number)
