"""Acts only for the games of an evaluation that are still going on."""

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, trees
from intrinsic_control.types import Array, Policy, TimeStep, Tree

_GROUP = 8  # Enough for a network's weights to be worth reading.


def acting_for(playing: Array, policy: Policy) -> Policy:
    """It acts for the `playing` rows in small groups, and gives no extras. The other rows get some
    row's action. An accelerator is faster with the whole batch."""
    count = len(playing)

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Tree, Tree]:
        if any(jnp.shape(x)[:1] != (count,) for x in jax.tree.leaves((carry, timestep))):
            raise checks.UsageError("compact needs a carry and an info that are [num_envs, ...]")
        order = jnp.argsort(~playing)

        def group(number: Array, carry: Tree) -> tuple[Array, Tree, Tree]:
            rows = order.at[number * _GROUP + jnp.arange(_GROUP)].get(mode="fill", fill_value=count)
            own = trees.index((carry, timestep), jnp.minimum(rows, count - 1))
            return rows, *policy.act(jax.random.fold_in(key, number), params, *own)[:2]

        def once(number: Array, so_far: Tree) -> Tree:
            rows, *found = group(number, so_far[0])
            return jax.tree.map(lambda x, new: x.at[rows].set(new, mode="drop"), so_far, found)

        shapes = jax.eval_shape(group, jnp.int32(0), carry)[2]
        blank = jax.tree.map(lambda x: jnp.zeros((count, *x.shape[1:]), x.dtype), shapes)
        carry, action = jax.lax.fori_loop(0, -(-playing.sum() // _GROUP), once, [carry, blank])
        return carry, trees.select(playing, action, trees.index(action, order[:1])), ()

    if count <= 2 * _GROUP or jax.default_backend() != "cpu":
        return policy
    return Policy(policy.init, policy.initial_carry, act)
