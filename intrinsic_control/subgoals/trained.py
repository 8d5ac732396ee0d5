"""The subgoal generator of Control What You Can: G, fitted by gradient descent."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control._core import checks, moments, trees
from intrinsic_control.subgoals import relations
from intrinsic_control.subgoals.generators import (
    Generator,
    Request,
    by_relations,
    remembered,
    require_room,
)
from intrinsic_control.subgoals.relations import Relations
from intrinsic_control.task_graphs import TaskSpace
from intrinsic_control.types import Array, Scalar, Tree

_CLIP = 5.0  # Standard deviations.


class AttentionState(NamedTuple):
    """But for `moments`, every leaf is [K, ...], by the task that a subgoal prepares."""

    relations: Relations
    """`weights` in the observation's own units."""
    weights: Relations
    optimizer: optax.OptState
    positives: Array
    seen: Array
    negatives: Array
    negatives_seen: Array
    moments: moments.Moments


def trained_attention(
    space: TaskSpace,
    optimizer: optax.GradientTransformation,
    *,
    fallback: Generator,
    tasks_only: bool = False,
    min_positives: int = 5,
    memory: int = 48,
    updates: int = 30,
    sparsity: Scalar = 1e-3,
) -> Generator:
    """As `relational`, but G descends `attention_loss`, by `updates` steps for each new positive.

    A batch is a task's last `memory` positives, with target 1, and as many states from before it
    came under control, with target 0, which `contrast` takes. The coordinates are standardized.
    `sparsity` weighs the sum of each pair's norm: a few positives fit any number of relations.
    """
    checks.count(min_positives=min_positives, memory=memory, updates=updates)
    checks.in_range(sparsity=sparsity)
    tasks, size = len(space), space.observation_size
    require_room(space, copies=20)
    used = jnp.any(space.masks, axis=0) | (not tasks_only)
    pairs = jnp.triu(used[:, None] & used[None], 1)

    def init() -> AttentionState:
        # Zero weights have zero gradient. These start G near 0.6.
        noise = jax.random.normal(jax.random.key(0), (3, tasks, size, size), jnp.float32)
        weights = Relations(*(noise * pairs[None, None] * (3.0 * pairs.sum().clip(1)) ** -0.5))
        rings = jnp.zeros((tasks, memory, size), jnp.float32), jnp.zeros(tasks, jnp.int32)
        own = jax.tree.map(jnp.zeros_like, weights), weights, jax.vmap(optimizer.init)(weights)
        return AttentionState._make([*own, *rings, *map(jnp.copy, rings), moments.init((size,))])

    def propose(key: Array, state: AttentionState, request: Request) -> Array:
        taught = (state.seen >= min_positives) & (state.negatives_seen > 0)
        best = by_relations(key, space, state.relations, taught, fallback, request)
        # Where G hardly depends on a coordinate, its maximum can lie anywhere.
        spread = state.moments.mean, moments.deviation(state.moments)
        mean, deviation = (space.achieved(x)[request.task] for x in spread)
        plausible = jnp.all(jnp.abs(best - mean) <= _CLIP * deviation)
        return jnp.where(plausible, best, fallback.propose(key, fallback.init(), request))

    def contrast(state: AttentionState, observations: Array) -> AttentionState:
        checks.shape((tasks, size), observations=observations)
        observations = jnp.asarray(observations, jnp.float32)
        ring, seen = jax.vmap(remembered)(state.negatives, state.negatives_seen, observations)
        known = moments.update(state.moments, observations)
        return state._replace(negatives=ring, negatives_seen=seen, moments=known)

    def update(state: AttentionState, observations: Array, positive: Array) -> AttentionState:
        checks.shape((tasks, size), observations=observations)
        checks.shape((tasks,), positive=positive)
        observations, positive = jnp.asarray(observations, jnp.float32), jnp.asarray(positive, bool)
        rings = jax.vmap(remembered)(state.positives, state.seen, observations)
        ring, seen = trees.select(positive, rings, (state.positives, state.seen))
        known = moments.update(state.moments, observations, mask=positive)
        state = state._replace(positives=ring, seen=seen, moments=known)
        mean, deviation = state.moments.mean, moments.deviation(state.moments)
        rows, targets = jnp.arange(memory), jnp.arange(2 * memory) < memory

        def train(one: AttentionState) -> AttentionState:
            batch = one.positives[rows % one.seen], one.negatives[rows % one.negatives_seen]
            inputs = moments.standardize(state.moments, jnp.concatenate(batch), clip=_CLIP)

            def loss(weights: Relations) -> Array:
                weights = jax.tree.map(lambda x: x * pairs, weights)
                norms = jnp.sqrt(sum(x**2 for x in weights) + 1e-8)
                return relations.attention_loss(weights, inputs, targets) + sparsity * norms.sum()

            def descend(_: int, learned: Tree) -> Tree:
                steps, inner = optimizer.update(jax.grad(loss)(learned[0]), learned[1], learned[0])
                return optax.apply_updates(learned[0], steps), inner

            weights, inner = jax.lax.fori_loop(0, updates, descend, (one.weights, one.optimizer))
            first, second = weights.first / deviation[:, None], weights.second / deviation[None]
            raw = Relations(
                first, second, weights.offset - first * mean[:, None] - second * mean[None]
            )
            return one._replace(relations=raw, weights=weights, optimizer=inner)

        due = positive & (state.negatives_seen > 0)
        each = due, state._replace(moments=None)  # type: ignore[arg-type]
        trained = jax.lax.map(lambda own: trees.changed_if(own[0], train, own[1]), each)
        return trained._replace(moments=state.moments)

    return Generator(init, jax.jit(propose), jax.jit(update), jax.jit(contrast))
