"""Replay of short sequences, some of which lead up to rare events."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import replay
from intrinsic_control.types import Array, Scalar, Tree

_EVENTS_KEPT = 8192  # Of each kind.
_COMMON = 200  # From this many events on, kinds are drawn equally often.


class EventBuffer(NamedTuple):
    steps: replay.Buffer
    """Booleans are packed, eight to a byte."""
    events: Array
    """[K, _EVENTS_KEPT, 2]: a ring for each kind, of the step and the environment."""
    counts: Array
    """[K]"""


def init(example: Tree, num_kinds: int, *, capacity: int) -> EventBuffer:
    """For steps like `example` [B, ...]."""
    return EventBuffer(
        replay.init(jax.tree.map(_packed, example), capacity=capacity),
        jnp.zeros((num_kinds, _EVENTS_KEPT, 2), jnp.int32),
        jnp.zeros(num_kinds, jnp.int32),
    )


def extend(buffer: EventBuffer, items: Tree, done: Array, happened: Array) -> EventBuffer:
    """Stores `items` [T, B, ...], in which the events `happened` [T, B, K]."""
    num_envs, kinds = happened.shape[1:]
    happened = happened.reshape(-1, kinds)
    order = jnp.arange(len(happened), dtype=jnp.int32)
    places = jnp.stack([buffer.steps.steps + order // num_envs, order % num_envs], axis=1)
    numbers = buffer.counts[None] + jnp.cumsum(happened, axis=0, dtype=jnp.int32)
    slots = jnp.where(happened, (numbers - 1) % _EVENTS_KEPT, _EVENTS_KEPT)
    return EventBuffer(
        replay.extend(buffer.steps, jax.tree.map(jax.vmap(_packed), items), done),
        buffer.events.at[jnp.arange(kinds)[None], slots].set(places[:, None], mode="drop"),
        numbers[-1] - _EVENTS_KEPT * (numbers[-1] > 2**30) * (2**29 // _EVENTS_KEPT),
    )


def cut(buffer: EventBuffer) -> EventBuffer:
    """Ends every episode under way."""
    return buffer._replace(steps=replay.cut(buffer.steps))


def sample(
    key: Array, buffer: EventBuffer, like: Tree, *, size: int, length: int, event_share: Scalar
) -> tuple[Tree, Array]:
    """Sequences [length + 1, size, ...] of steps `like` [B, ...], and whether the episode goes on
    after each step but the last. The buffer must hold more than `length` steps.

    `event_share` of them begin less than 2 · `length` steps before an event.
    """
    keys, ring = jax.random.split(key, 5), buffer.steps
    oldest, latest = jnp.maximum(ring.steps - len(ring.episode), 0), ring.steps - length - 1
    anywhere = replay.sample(keys[0], ring, size)
    # Events whose steps have been overwritten would crowd out the rare kinds.
    stored = jnp.arange(_EVENTS_KEPT)[None] < buffer.counts[:, None]
    live = jnp.sum(stored & (buffer.events[..., 0] >= oldest), axis=1, dtype=jnp.int32)
    kind = jax.random.categorical(keys[1], jnp.log(live.clip(0, _COMMON)) / 2, shape=(size,))
    number = buffer.counts[kind] - live[kind] + jax.random.randint(keys[2], (size,), 0, live[kind])
    step, env = buffer.events[kind, number % _EVENTS_KEPT].T
    chosen = jax.random.bernoulli(keys[3], event_share, (size,)) & (live[kind] > 0)
    chosen &= step < ring.steps
    step -= jax.random.randint(keys[4], (size,), 0, 2 * length, jnp.int32)
    first = jnp.where(chosen, step, anywhere.step).clip(oldest, latest)
    steps = first[None] + jnp.arange(length + 1)[:, None]
    envs = jnp.where(chosen, env, anywhere.env)[None]
    episode = ring.episode[steps % len(ring.episode), envs]
    items = jax.tree.map(_unpacked, like, replay.read(ring, steps, envs))
    return items, episode[1:] == episode[:-1]


def _is_packed(batch: Array) -> bool:
    return batch.dtype == bool and math.prod(batch.shape[1:]) > 64


def _packed(batch: Array) -> Array:
    return jnp.packbits(batch.reshape(len(batch), -1), axis=1) if _is_packed(batch) else batch


def _unpacked(like: Array, stored: Array) -> Array:
    if not _is_packed(like):
        return stored
    bits = jnp.unpackbits(stored, axis=2, count=math.prod(like.shape[1:]))
    return bits.reshape(*stored.shape[:2], *like.shape[1:]).astype(bool)
