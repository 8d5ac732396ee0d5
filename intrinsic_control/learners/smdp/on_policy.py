"""Trains an actor-critic level on its own latest transitions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, decision_queue, trees
from intrinsic_control._core.actor_critic import ActorCritic, Choice, Experience
from intrinsic_control.learners.smdp.stream import LevelState, Stream, Training
from intrinsic_control.types import Array, Learner, Metrics, Tree


def on_policy(
    head: ActorCritic, learner: Learner, unroll_length: int, *, episodic_bonus: bool
) -> Training:
    """A manager's transitions wait in a queue until one environment has `unroll_length`."""

    def update(key: Array, state: Tree, params: Tree, rows: Experience, stream: Stream) -> Tree:
        def predict(params: Tree, obs: Tree, choices: Choice, activations: Tree) -> Tree:
            return head.replay(params[1], stream.embed(params[0], obs, activations), choices)

        batch = rows._replace(obs=stream.prepare(rows.obs))
        return learner.update(key, state, params, for_learner(batch, predict, stream))

    def rows_of(stream: Stream) -> Experience:
        return experience(stream, stream.extras, stream.next_extras, episodic_bonus=episodic_bonus)

    def queued(stream: Stream) -> tuple[Experience, Array]:
        return rows_of(stream), stream.transitions.duration

    def from_queue(key: Array, state: LevelState, params: Tree, stream: Stream) -> Tree:
        taken = jnp.minimum(state.buffer.size, unroll_length)
        rows, duration = trees.index(state.buffer.items, slice(unroll_length))
        factor = jnp.float32(stream.discount) ** duration
        rows = rows._replace(
            discount=jnp.broadcast_to(factor.T, rows.reward.T.shape).T,
            mask=jnp.arange(unroll_length)[:, None] < taken[None],
        )
        key = jax.random.fold_in(key, state.clock)
        learned, params, metrics = update(key, state.learner, params, rows, stream)
        return state._replace(
            learner=learned,
            buffer=decision_queue.pop(state.buffer, taken),
            clock=state.clock + 1,
            metrics=state.metrics | metrics,
        ), params

    def init(key: Array, params: Tree, stream: Stream) -> LevelState:
        state = LevelState(learner.init(key, params, None))
        if stream.mask is None:
            return state
        # Fewer than `unroll_length` stay after `learn`, and a stream adds at most one a step.
        capacity = unroll_length + len(stream.mask)
        queue = decision_queue.init(trees.index(queued(stream), 0), capacity=capacity)
        state = state._replace(buffer=queue, clock=jnp.int32(0), metrics={})
        latest = jax.eval_shape(lambda: from_queue(key, state, params, stream)[0].metrics)
        return state._replace(metrics=jax.tree.map(jnp.zeros_like, latest))

    def learn(
        key: Array, state: LevelState, params: Tree, stream: Stream
    ) -> tuple[LevelState, Tree, Metrics]:
        if stream.mask is None:
            learned, params, metrics = update(key, state.learner, params, rows_of(stream), stream)
            return state._replace(learner=learned), params, metrics
        queue = decision_queue.push(state.buffer, queued(stream), stream.mask)
        state, params = jax.lax.while_loop(
            lambda loop: loop[0].buffer.size.max() >= unroll_length,
            lambda loop: from_queue(key, *loop, stream),
            (state._replace(buffer=queue), params),
        )
        return state, params, state.metrics or {}

    return Training(init, learn)


def experience(
    stream: Stream, choices: Choice, following: Choice, *, episodic_bonus: bool = True
) -> Experience:
    """The rows of a learner's batch. A policy with two values keeps the bonus apart."""
    steps, bonus = stream.transitions, stream.bonus
    reward = steps.reward.astype(jnp.float32)
    discount = jnp.ones_like(reward)
    ends = steps.terminated, steps.truncated & ~steps.terminated
    numbers = reward, following.final_value, *ends, discount
    if bonus is not None and choices.value.ndim == reward.ndim:
        if not episodic_bonus:
            raise checks.UsageError("returns that are not episodic need a head with num_values=2")
        numbers = reward + bonus, *numbers[1:]
    elif bonus is not None:
        value = (following.final_value if episodic_bonus else following.value)[..., 1]
        own = reward, following.final_value[..., 0], *ends, discount
        other = bonus, value, *(end & episodic_bonus for end in ends), discount
        numbers = jax.tree.map(lambda *pair: jnp.stack(pair, axis=-1), own, other)
    return Experience(None, steps.obs, choices, None, *numbers, jnp.ones(reward.shape, bool))


def for_learner(rows: Experience, predict: Callable[..., Tree], stream: Stream) -> Experience:
    clock = stream.info["env_steps"][-1, 0] if "env_steps" in stream.info else None
    return rows._replace(
        predict=jax.tree_util.Partial(predict), activations=stream.activations, env_steps=clock
    )
