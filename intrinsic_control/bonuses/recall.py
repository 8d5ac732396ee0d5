"""Each environment's recent states, against which many steps are compared at once."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control.types import Array, Transition, Tree

_BLOCK = 512  # Steps compared at once. Memory and time grow with its square.
_ENVS_AT_ONCE = 8


class Recent(NamedTuple):
    items: Array
    """[B, capacity, ...]: a ring."""
    stored: Array
    """[B]: how many have been written since the ring was last cleared, less whole rounds of a
    ring that is full."""


def init(steps: Transition, capacity: int) -> Recent:
    num_envs, *shape = steps.obs.shape[1:]
    items = jnp.zeros((num_envs, capacity, *shape), steps.obs.dtype)
    return Recent(items, jnp.zeros(num_envs, jnp.int32))


def visible(recent: Recent, obs: Array, done: Array, mask: Array) -> tuple[Array, Array]:
    """For one environment: the stored items followed by `obs` [T, ...], and for each step which of
    them [T, capacity + T] are among the last `capacity` of its episode, its own `obs` included."""
    capacity, time = len(recent.items), jnp.arange(len(done))
    episode, position = jnp.cumsum(done) - done, jnp.cumsum(mask)
    # The newest stored item has position 0, and older ones are negative.
    age = (recent.stored - 1 - jnp.arange(capacity)) % capacity
    old = (age < recent.stored)[None] & (episode == 0)[:, None]
    new = (episode[:, None] == episode[None]) & (time[None] <= time[:, None]) & mask[None]
    fresh = position[:, None] - jnp.concatenate([-age, position])[None] < capacity
    return jnp.concatenate([recent.items, obs]), jnp.concatenate([old, new], axis=1) & fresh


def compare(
    of_one_env: Callable[..., Array], recent: Recent, steps: Transition, mask: Array
) -> Array:
    """`of_one_env(recent, obs, next_obs, done, mask)` for each environment, as [T, B, ...]. A long
    rollout is taken in blocks, each of which finds the earlier ones stored."""
    length = len(mask)
    blocks = -(-length // _BLOCK)
    size = -(-length // blocks)

    def in_blocks(stream: Array) -> Array:
        padded = jnp.pad(stream, [(0, blocks * size - length)] + [(0, 0)] * (stream.ndim - 1))
        return padded.reshape(blocks, size, *stream.shape[1:])

    def once(recent: Recent, block: Tree) -> tuple[Recent, Array]:
        obs, _, done, mask = block
        return _store(recent, obs, done, mask), of_one_env(recent, *block)

    def whole(env: Tree) -> Array:
        recent, *streams = env
        if blocks == 1:
            return of_one_env(recent, *streams)
        return jax.lax.collapse(jax.lax.scan(once, recent, list(map(in_blocks, streams)))[1], 0, 2)[
            :length
        ]

    streams = (x.swapaxes(0, 1) for x in (steps.obs, steps.next_obs, steps.done, mask))
    return jax.lax.map(whole, (recent, *streams), batch_size=_ENVS_AT_ONCE).swapaxes(0, 1)


def nearest(recent: Recent, steps: Transition, mask: Array, k: int) -> Array:
    """[T, B, k]: the squared distances from each `next_obs` to its nearest `visible` items, in
    rising order; infinite where there are fewer."""

    def of_one_env(recent: Recent, obs: Array, next_obs: Array, done: Array, mask: Array) -> Array:
        items, seen = visible(recent, obs, done, mask)
        # This form is fast but cancels, so it only picks the neighbours.
        closeness = 2 * jnp.dot(next_obs, items.T, precision="highest") - jnp.sum(items**2, 1)[None]
        found, places = jax.lax.top_k(jnp.where(seen, closeness, -jnp.inf), k)
        squared = jnp.sum((items[places] - next_obs[:, None]) ** 2, axis=-1)
        return jnp.where(found > -jnp.inf, squared, jnp.inf)

    return compare(of_one_env, recent, steps, mask)


def store(recent: Recent, steps: Transition, mask: Array) -> Recent:
    """Adds each step's `obs` where `mask` holds. Even a masked episode's end clears it."""
    return jax.vmap(_store, (0, 1, 1, 1))(recent, steps.obs, steps.done, mask)


def _store(recent: Recent, obs: Array, done: Array, mask: Array) -> Recent:
    capacity = len(recent.items)

    def folded(stored: Array) -> Array:
        return jnp.where(stored > capacity, capacity + stored % capacity, stored)

    kept = mask & (jnp.cumsum(done[::-1])[::-1] == 0)
    number = jnp.where(done.any(), 0, folded(recent.stored)) + jnp.cumsum(kept, dtype=jnp.int32)
    slots = jnp.where(kept & (number[-1] - number < capacity), (number - 1) % capacity, capacity)
    return Recent(
        recent.items.at[slots].set(obs.astype(recent.items.dtype), mode="drop"), number[-1]
    )
