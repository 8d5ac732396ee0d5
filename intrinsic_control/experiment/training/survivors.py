"""Acts only for the games of an evaluation that are still going on."""

import jax
import jax.numpy as jnp

from intrinsic_control._core import trees
from intrinsic_control.types import Array, Policy, TimeStep, Tree

_GROUP = 8  # Enough for a network's weights to be worth reading.
_FRAME_BYTES = 4096  # Of an observation whose network takes longer than a turn of a loop.


def acting_for(playing: Array, policy: Policy) -> Policy:
    """On a CPU, a policy on frames acts for the `playing` rows in small groups, and gives no
    extras. The other rows keep their carry, and get some row's action."""

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Tree, Tree]:
        order, count = jnp.argsort(~playing), len(playing)

        def group(number: Array, carry: Tree) -> tuple[Array, Tree, Tree]:
            rows = order.at[number * _GROUP + jnp.arange(_GROUP)].get(mode="fill", fill_value=count)
            own = trees.index((carry, timestep), jnp.minimum(rows, count - 1))
            return rows, *policy.act(jax.random.fold_in(key, number), params, *own)[:2]

        def once(number: Array, so_far: Tree) -> Tree:
            rows, *found = group(number, so_far[0])
            return jax.tree.map(lambda x, new: x.at[rows].set(new, mode="drop"), so_far, found)

        if not _splits(count, carry, timestep):
            return policy.act(key, params, carry, timestep)
        try:
            shapes = jax.eval_shape(group, jnp.int32(0), carry)[2]
        except TypeError, ValueError:  # It is tied to the size of the batch.
            return policy.act(key, params, carry, timestep)
        if any(x.shape[:1] != (_GROUP,) for x in jax.tree.leaves(shapes)):
            return policy.act(key, params, carry, timestep)
        blank = jax.tree.map(lambda x: jnp.zeros((count, *x.shape[1:]), x.dtype), shapes)
        carry, action = jax.lax.fori_loop(0, -(-playing.sum() // _GROUP), once, [carry, blank])
        return carry, trees.select(playing, action, trees.index(action, order[:1])), ()

    return Policy(policy.init, policy.initial_carry, act)


def _splits(count: int, carry: Tree, timestep: TimeStep) -> bool:
    large = count > 2 * _GROUP and trees.nbytes(timestep.obs) >= count * _FRAME_BYTES
    in_rows = all(jnp.shape(x)[:1] == (count,) for x in jax.tree.leaves((carry, timestep)))
    return large and in_rows and jax.default_backend() == "cpu"
