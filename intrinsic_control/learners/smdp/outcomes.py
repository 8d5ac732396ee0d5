"""Trains a manager that learns from the outcomes of its attempts, as bandits and planners do."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, trees
from intrinsic_control.learners.smdp.stream import LevelState, Stream, Training
from intrinsic_control.task_graphs import Attempt
from intrinsic_control.types import Array, Tree


def from_outcomes(review: Callable[[Tree, Attempt], Tree]) -> Training:
    """The bonus of an attempt's last option, within [0, 1], is its surprise."""

    def attempted(params: Tree, row: Tree) -> Tree:
        stage, option, bonus = row
        plan, success = stage.chain.plan, option.succeeded & stage.chain.is_last
        surprise = jnp.clip(0.0 if bonus is None else bonus, 0, 1)
        surprised = surprise * jax.nn.one_hot(plan.final_task, len(plan.tasks), dtype=jnp.float32)
        steps = jnp.float32(stage.steps + option.duration)
        return review(params, Attempt(plan, success, steps, surprised))

    def learn(key: Array, state: LevelState, params: Tree, stream: Stream) -> Tree:
        if stream.mask is None:
            raise checks.UsageError("a planning or selecting manager needs a level below it")
        last = jax.vmap(jax.vmap(lambda chain: chain.is_last))(stream.extras.chain)
        rows = stream.extras, stream.transitions, stream.bonus
        finished = stream.mask & (last | stream.episode_ended)
        return state, (params[0], for_each(attempted, params[1], rows, finished)), {}

    return Training(lambda *_: LevelState(), learn)


def for_each(update: Callable[[Tree, Tree], Tree], params: Tree, rows: Tree, marked: Array) -> Tree:
    """`update(params, row)` for the `marked` of `rows` [T, B, ...], in the order of time."""

    def once(loop: tuple[Array, Tree]) -> tuple[Array, Tree]:
        waiting, params = loop
        place = jnp.unravel_index(waiting.argmax(), waiting.shape)
        return waiting.at[place].set(False), update(params, trees.index(rows, place))

    return jax.lax.while_loop(lambda loop: loop[0].any(), once, (marked, params))[1]
