"""The replay loop, for every level that learns off-policy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import replay
from intrinsic_control._core import checks, devices, trees
from intrinsic_control.learners.smdp.reward_terms import RewardTerms
from intrinsic_control.learners.smdp.stream import LevelState, Stream, Training
from intrinsic_control.types import Array, Learner, Metrics, SMDPTransition, Transition, Tree


class PastOption(NamedTuple):
    """One option from replay, padded to the longest that there can be."""

    goal: Tree
    steps: Transition
    """[longest, ...]; after the option's end, its last step again."""
    happened: Array
    """[longest]"""


Correction = Callable[[Array, PastOption, Callable[[Tree], Array]], Tree]
"""(key, option, worker_actions) -> the goal to learn from. `worker_actions(goals)` says what
today's worker would do in the option's steps."""


@dataclass(frozen=True, kw_only=True)
class Replay:
    """How an off-policy level replays. A round follows each unroll of the hierarchy."""

    updates: int = 1
    """In each round."""
    batch_size: int = 256
    capacity: int = 1_000_000
    """In transitions of this level."""
    warmup: int = 0
    """The actions, summed over environments, before the first update."""

    def __post_init__(self) -> None:
        checks.count(updates=self.updates, batch_size=self.batch_size, capacity=self.capacity)
        checks.count(0, warmup=self.warmup)


def replaying(
    learner: Learner,
    settings: Replay,
    *,
    takes_discounts: bool = False,
    sample: replay.Sampler = replay.uniformly,
    terms: RewardTerms = RewardTerms(None, None),  # noqa: B008
    correct: Correction | None = None,
    longest: int = 0,
) -> Training:
    """`terms` score what is replayed, so they are never stale, and learn from a batch a round."""

    def init(key: Array, params: Tree, stream: Stream) -> LevelState:
        learner_key, terms_key = jax.random.split(key)
        state, masked = terms.init(terms_key, LevelState(), stream), stream.mask is not None
        if correct:
            if not masked:
                raise checks.UsageError("correct is for a manager; the lowest level has no options")
            first = trees.index(stream.steps, jnp.zeros(longest, jnp.int32))
            state = state._replace(recent=first)
        example = trees.index(stored(state, stream)[1], 0)
        batch = for_learner(key, params, example, stream)
        return state._replace(
            learner=learner.init(learner_key, params[1], batch),
            buffer=replay.init(example, capacity=settings.capacity, masked=masked),
            clock=jnp.int32(0) if masked else None,
        )

    def learn(key: Array, state: LevelState, params: Tree, stream: Stream) -> Tree:
        state, rows = stored(state, stream)
        buffer = replay.extend(state.buffer, rows, stream.episode_ended, stream.mask)
        length, num_envs = stream.episode_ended.shape
        steps, warmup = buffer.steps, -(-settings.warmup // num_envs)
        if stream.mask is not None:
            steps = jnp.minimum(state.clock + length, warmup)
            state = state._replace(clock=steps)
        before = state._replace(buffer=None), params[1]
        # Traced once, for its shapes and for the branch.
        replayed = jax.jit(partial(one_round, key, buffer, params[0], stream))
        idle = before, jax.tree.map(jnp.zeros_like, jax.eval_shape(replayed, before)[1])
        # Vmapped runs warm up in step; a branch for each would copy all their buffers.
        ready = trees.anywhere(steps >= warmup)
        after = jax.lax.cond(ready, replayed, lambda same: (same, idle[1]), before)
        if stream.mask is not None:  # Its first option may still be under way.
            after = trees.select(buffer.steps.any(), after, idle)
        (state, own), metrics = after
        return state._replace(buffer=buffer), (params[0], own), metrics

    def one_round(
        key: Array, buffer: replay.Buffer, shared: Tree, stream: Stream, learned: Tree
    ) -> tuple[Tree, Metrics]:
        (state, own), (sample_key, update_key, terms_key) = learned, jax.random.split(key, 3)
        updates, size = settings.updates, settings.batch_size
        batch = sample(sample_key, buffer, updates * size)  # Cheaper than one by one.
        checks.shape((updates * size,), **{"the sampled reward": batch.reward})
        if correct:
            keys = jax.random.split(jax.random.fold_in(key, 3), updates * size)
            batch = batch._replace(
                action=jax.vmap(lambda *own: corrected(stream, *own))(keys, batch)
            )
        reward, bonus = scores = terms.scores(state, batch)
        state, paid = terms.update(terms_key, state, trees.index(batch, slice(size)))
        batch = batch._replace(reward=reward if bonus is None else reward + bonus)
        batch = for_learner(jax.random.fold_in(key, 4), (shared, own), batch, stream)

        def once(learned: tuple[Tree, Tree], step: Tree) -> tuple[Tree, Metrics]:
            state, own, metrics = learner.update(step[0], *learned, devices.shard(step[1]))
            return (state, own), metrics

        parts = jax.tree.map(lambda leaf: leaf.reshape(updates, size, *leaf.shape[1:]), batch)
        steps = jax.random.split(update_key, updates), parts
        (trained, own), metrics = jax.lax.scan(once, (state.learner, own), steps)
        metrics = jax.tree.map(jnp.mean, metrics) | paid | terms.means(scores)
        return (state._replace(learner=trained), own), metrics

    def stored(state: LevelState, stream: Stream) -> tuple[LevelState, Tree]:
        """What is stored. For a correction, each option comes with its own steps."""
        rows = stream.transitions
        rows = rows if stream.bonus is None else rows._replace(reward=rows.reward + stream.bonus)
        if not correct:
            return state, rows
        steps = jax.tree.map(lambda *x: jnp.concatenate(x), state.recent, stream.steps)
        length, num_envs = rows.reward.shape
        ends = longest + jnp.arange(length)[:, None, None]  # The first step of the next one.
        places = ends - rows.duration[..., None] + jnp.arange(longest)[None, None]
        own = trees.index(
            steps, (jnp.clip(places, 0, ends - 1), jnp.arange(num_envs)[None, :, None])
        )
        return state._replace(recent=trees.index(steps, slice(length, None))), rows._replace(
            steps=own
        )

    def corrected(stream: Stream, key: Array, option: SMDPTransition) -> Tree:
        assert correct and option.steps and stream.worker_actions
        past = PastOption(option.action, option.steps, jnp.arange(longest) < option.duration)
        goal = correct(key, past, partial(stream.worker_actions, key, option.steps.obs))
        checks.like(option.action, **{"the corrected goal": goal})
        return trees.select(option.duration <= longest, goal, option.action)

    def for_learner(key: Array, params: Tree, batch: Tree, stream: Stream) -> Tree:
        obs, next_obs = (stream.seen(params[0], x) for x in (batch.obs, batch.next_obs))
        batch = batch._replace(obs=obs, next_obs=next_obs)
        if not isinstance(batch, SMDPTransition):
            return batch
        if takes_discounts:
            return batch._replace(steps=None)
        # To any other learner, ending with probability 1 − γᵏ is the same in expectation.
        ends = jax.random.uniform(key, batch.discount.shape) >= batch.discount
        return Transition(*batch[:6])._replace(terminated=batch.terminated | ends)

    return Training(init, learn, lambda state, *_: state._replace(buffer=replay.cut(state.buffer)))
