"""A ring buffer over parallel environments that knows where each episode begins and ends.

Under `jit` with the buffer donated, or inside `scan`, `add` writes in place.

>>> import jax, jax.numpy as jnp
>>> buffer = init(jnp.zeros(1), capacity=8)
>>> for step in range(5):
...     buffer = add(buffer, jnp.array([10.0 * step]), done=jnp.array([step == 2]))
>>> slots = sample(jax.random.key(0), buffer, 64)
>>> sorted(set(read(buffer, slots.last, slots.env).tolist()))
[20.0, 40.0]
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, devices, trees
from intrinsic_control.types import Array, ArrayLike, Tree

_MOST_ITEMS = 2**28  # So that 32 bits number them with room to spare.


class Buffer(NamedTuple):
    """Step t of every environment lies in row t % rows. Steps are numbered from 0, and shortly
    before 2³¹ their numbers fall back by a multiple of `rows`. In a masked buffer, each
    environment counts its own."""

    items: Tree
    """[rows, B, ...]"""
    episode: Array
    """[rows, B]: the row of `spans` that describes each item's episode."""
    spans: Array
    """[rows, B, 2]: an episode's first step and its latest."""
    open_episode: Array
    """[B]: the row of `spans` for the episode under way."""
    open_since: Array
    """[B]: its first step."""
    steps: Array
    """One number, or [B] if the buffer is masked."""


class Slots(NamedTuple):
    """Places in a buffer; every leaf is [N]."""

    step: Array
    env: Array
    first: Array
    """The oldest step of that episode that is still stored."""
    last: Array
    """Its newest."""


type Sampler = Callable[[Array, Buffer, int], Tree]
"""(key, buffer, size) -> transitions [size, ...]"""


def init(example: Tree, *, capacity: int, masked: bool = False) -> Buffer:
    """An empty buffer for at least `capacity` items, shaped as one step `example` [B, ...].

    A `masked` one takes items from only some environments at a time, as managers make them. A
    buffer larger than the device's memory is refused.
    """
    checks.count(capacity=capacity)
    example = jax.tree.map(jnp.asarray, example)
    num_envs = len(jax.tree.leaves(example)[0])
    rows = math.ceil(capacity / num_envs)
    size = rows * (trees.nbytes(example) + 12 * num_envs)
    devices.require_memory(
        size, what=f"a replay capacity of {capacity:,}", mend="lower the capacity"
    )
    checks.in_range(1, _MOST_ITEMS, capacity=capacity)
    return Buffer(
        items=jax.tree.map(lambda leaf: jnp.zeros((rows, *leaf.shape), leaf.dtype), example),
        episode=jnp.zeros((rows, num_envs), jnp.int32),
        spans=jnp.zeros((rows, num_envs, 2), jnp.int32),
        open_episode=jnp.zeros(num_envs, jnp.int32),
        open_since=jnp.zeros(num_envs, jnp.int32),
        steps=jnp.zeros(num_envs if masked else (), jnp.int32),
    )


def add(buffer: Buffer, items: Tree, done: ArrayLike, mask: ArrayLike | None = None) -> Buffer:
    """Stores one step of every environment, or of those in `mask` [B] if the buffer is masked.
    `done` [B] marks each episode's last step."""
    rows, num_envs = buffer.episode.shape
    if mask is not None and not buffer.steps.ndim:
        raise checks.UsageError("a mask needs a buffer from init(..., masked=True)")
    mask = jnp.ones(buffer.steps.shape, bool) if mask is None else jnp.asarray(mask, bool)
    checks.shape((num_envs,), done=done)
    checks.shape(buffer.steps.shape, mask=mask)
    done = jnp.where(mask, jnp.asarray(done, bool), False)
    row, envs = jnp.where(mask, buffer.steps % rows, rows), jnp.arange(num_envs)

    def write(path: Tree, store: Array, item: ArrayLike) -> Array:
        checks.shape(store.shape[1:], **{f"items{jax.tree_util.keystr(path)}": item})
        item = jnp.asarray(item, store.dtype)
        if row.ndim:
            return store.at[row, envs].set(item, mode="drop")
        return jax.lax.dynamic_update_index_in_dim(store, item, row, 0)

    span = jnp.stack([buffer.open_since, jnp.broadcast_to(buffer.steps, num_envs)], axis=-1)
    steps = buffer.steps + mask
    # The start of an episode that is older than every row no longer matters.
    open_since = jnp.where(done, steps, jnp.maximum(buffer.open_since, steps - rows))
    fall = jnp.where(steps >= 2**31 - 2 * rows - 2, _period(rows), 0).astype(jnp.int32)
    return Buffer(
        items=jax.tree.map_with_path(write, buffer.items, items),
        episode=write((), buffer.episode, buffer.open_episode),
        # At most `rows` episodes are stored at once, so numbering them modulo `rows` is safe.
        spans=buffer.spans.at[jnp.where(mask, buffer.open_episode, rows), envs].set(
            span, mode="drop"
        ),
        open_episode=(buffer.open_episode + done) % rows,
        open_since=open_since - fall,
        steps=steps - fall,
    )


@jax.jit
def extend(buffer: Buffer, items: Tree, done: ArrayLike, mask: ArrayLike | None = None) -> Buffer:
    """`add` for several steps: `items` are [T, B, ...], and `done` and `mask` [T, B]."""
    steps = items, done, mask
    return jax.lax.scan(lambda buffer, step: (add(buffer, *step), None), buffer, steps)[0]


def cut(buffer: Buffer) -> Buffer:
    """Ends every episode under way, so that the next step stored begins a new one."""
    begun = buffer.open_since < buffer.steps
    return buffer._replace(
        open_episode=(buffer.open_episode + begun) % len(buffer.episode),
        open_since=jnp.broadcast_to(buffer.steps, begun.shape),
    )


def sample(key: Array, buffer: Buffer, size: int) -> Slots:
    """`size` stored places, uniformly and with replacement. The buffer must not be empty."""
    rows, num_envs = buffer.episode.shape
    if not isinstance(buffer.steps, jax.core.Tracer) and not buffer.steps.any():
        raise checks.UsageError("buffer is empty; add a step before sampling")
    oldest = jnp.maximum(buffer.steps - rows, 0)
    counts, newest = buffer.steps - oldest, buffer.steps
    if counts.ndim:
        ends = jnp.cumsum(counts)
        place = jax.random.randint(key, (size,), 0, ends[-1], jnp.int32)
        env = jnp.searchsorted(ends[:-1], place, side="right").astype(jnp.int32)
        step, oldest, newest = newest[env] - (ends[env] - place), oldest[env], newest[env]
    else:
        place = jax.random.randint(key, (size,), 0, counts * num_envs, jnp.int32)
        step, env = oldest + place // num_envs, place % num_envs
    span = buffer.spans[buffer.episode[step % rows, env], env]
    fallen = span >= newest[..., None] if newest.ndim else span >= newest
    span = jnp.where(fallen, span - _period(rows), span)
    return Slots(step, env, jnp.maximum(span[:, 0], oldest), span[:, 1])


def read(buffer: Buffer, step: Array, env: Array) -> Tree:
    """The items that environments `env` stored at `step`."""
    row = step % len(buffer.episode)
    return jax.tree.map(lambda store: store[row, env], buffer.items)


def uniformly(key: Array, buffer: Buffer, size: int) -> Tree:
    """The `Sampler` of stored items as they are."""
    slots = sample(key, buffer, size)
    return read(buffer, slots.step, slots.env)


def _period(rows: int) -> int:
    return 2**30 // rows * rows
