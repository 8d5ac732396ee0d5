"""Minibatch descent whose batch size does not depend on how the data arrive."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control._core import trees
from intrinsic_control.types import Array, Metrics, Tree


class State(NamedTuple):
    optimizer: optax.OptState
    gradient: Tree
    """Summed over the examples since the last step."""
    examples: Array


def init(optimizer: optax.GradientTransformation, params: Tree) -> State:
    return State(optimizer.init(params), jax.tree.map(jnp.zeros_like, params), jnp.int32(0))


def shuffled(key: Array, mask: Array) -> Array:
    """The rows in random order, with those for which `mask` holds before the others."""
    return jnp.argsort(jax.random.uniform(key, mask.shape, jnp.float32) + 2.0 * ~mask)


def epoch(
    key: Array,
    optimizer: optax.GradientTransformation,
    losses: Callable[[Tree, Tree, Array], dict[str, Array]],
    state: State,
    params: Tree,
    data: Tree,
    mask: Array,
    batch_size: int,
) -> tuple[State, Tree, Metrics]:
    """One pass in random order over the `data` [N, ...] for which `mask` holds.

    Gradients add up, also across calls, until they stand for `batch_size` examples.
    """
    mask = mask.ravel()
    size = min(batch_size, len(mask))
    order, count = shuffled(key, mask), mask.sum(dtype=jnp.int32)

    def summed(params: Tree, part: Array) -> tuple[Array, Metrics]:
        places = part * size + jnp.arange(size)
        # Masked examples may hold anything, even NaN, so a valid one stands in for them.
        rows, counted = order[jnp.where(places < count, places, 0)], places < count
        found = losses(params, trees.index(data, rows), counted)
        sums = {name: jnp.sum(loss, where=counted) for name, loss in found.items()}
        return jax.tree.reduce(jnp.add, sums), sums

    def step(state: State, params: Tree) -> tuple[State, Tree]:
        mean = jax.tree.map(lambda total: total / state.examples, state.gradient)
        changes, optimizer_state = optimizer.update(mean, state.optimizer, params)
        cleared = State(optimizer_state, jax.tree.map(jnp.zeros_like, mean), jnp.int32(0))
        return cleared, optax.apply_updates(params, changes)

    def once(part: Array, loop: tuple[State, Tree, Metrics]) -> tuple[State, Tree, Metrics]:
        state, params, totals = loop
        gradient, sums = jax.grad(summed, has_aux=True)(params, part)
        gradient, totals = jax.tree.map(jnp.add, (gradient, sums), (state.gradient, totals))
        examples = state.examples + jnp.minimum(count - part * size, size)
        state = State(state.optimizer, gradient, examples.astype(jnp.int32))
        return *jax.lax.cond(
            examples >= batch_size, step, lambda *same: same, state, params
        ), totals

    totals = jax.tree.map(jnp.zeros_like, jax.eval_shape(summed, params, 0)[1])
    state, params, totals = jax.lax.fori_loop(0, -(-count // size), once, (state, params, totals))
    return state, params, {name: x / jnp.maximum(count, 1) for name, x in totals.items()}
