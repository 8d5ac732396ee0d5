"""A level's reward: the one from above or another in its place, and a bonus on top."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import returns
from intrinsic_control._core import checks, trees
from intrinsic_control.learners.smdp.stream import LevelState, Stream, Training, named
from intrinsic_control.types import Array, Bonus, Metrics, Tree


class RewardTerms(NamedTuple):
    reward: Bonus | None
    bonus: Bonus | None

    @property
    def given(self) -> dict[str, Bonus]:
        return {name: term for name, term in self._asdict().items() if term}

    @property
    def per_env(self) -> bool:
        return any(term.per_env for term in self.given.values())

    def init(self, key: Array, state: LevelState, stream: Stream) -> LevelState:
        example = trees.index(stream.transitions, 0)
        terms = self.given.items()
        return state._replace(**{x: term.init_for(key, example, stream.spec) for x, term in terms})

    def scores(self, state: LevelState, steps: Tree) -> tuple[Array, Array | None]:
        """The reward and the bonus."""
        found = {x: term.score(getattr(state, x), steps) for x, term in self.given.items()}
        checks.same_shape(reward=steps.reward, **{f"the {x}'s score": found[x] for x in found})
        return found.get("reward", steps.reward), found.get("bonus")

    def update(
        self, key: Array, state: LevelState, steps: Tree, *mask: Array
    ) -> tuple[LevelState, Metrics]:
        metrics: Metrics = {}
        for name, term in self.given.items():
            learned, found = term.update(key, getattr(state, name), steps, *mask)
            state, metrics = state._replace(**{name: learned}), metrics | named(name, found)
        return state, metrics

    def means(self, scores: tuple[Array, Tree], mask: Array | None = None) -> Metrics:
        """What each term has paid for a transition."""
        mask = jnp.ones(scores[0].shape, bool) if mask is None else mask
        paid = dict(zip(self._fields, scores, strict=True))
        return {f"{name}/mean": returns.masked_mean(paid[name], mask) for name in self.given}


def paid_as_collected(terms: RewardTerms, training: Training) -> Training:
    """`training` on streams that `terms` have scored, in the order of their steps."""

    def pay(key: Array, state: LevelState, stream: Stream) -> tuple[LevelState, Stream, Metrics]:
        steps, mask = stream.transitions, stream.mask
        back: Tree = ...
        if mask is not None and terms.per_env:  # An episodic memory would count the empty rows.
            order, envs = jnp.argsort(~mask, axis=0), jnp.arange(mask.shape[1])[None]
            steps, mask = trees.index((steps, mask), (order, envs))
            back = jnp.argsort(order, axis=0), envs
        scores = terms.scores(state, steps)
        state, metrics = terms.update(key, state, steps, *([] if mask is None else [mask]))
        metrics |= terms.means(scores, mask)
        if mask is not None:
            held = {name: (state.metrics or {}).get(name, 0.0) for name in metrics}
            metrics = trees.select(mask.any(), jax.tree.map(jnp.float32, metrics), held)
            state = state._replace(metrics=(state.metrics or {}) | metrics)
        reward, bonus = trees.index(scores, back)
        steps = stream.transitions._replace(reward=reward)
        return state, stream._replace(transitions=steps, bonus=bonus), metrics

    def init(key: Array, params: Tree, stream: Stream) -> LevelState:
        learner_key, terms_key = jax.random.split(key)
        paid = stream._replace(bonus=stream.transitions.reward if terms.bonus else None)
        state = terms.init(terms_key, training.init(learner_key, params, paid), stream)
        if stream.mask is None:
            return state
        latest = jax.eval_shape(lambda: pay(key, state, stream)[0].metrics)
        return state._replace(metrics=jax.tree.map(jnp.zeros_like, latest))

    def learn(key: Array, state: LevelState, params: Tree, stream: Stream) -> Tree:
        learner_key, terms_key = jax.random.split(key)
        state, stream, paid = pay(terms_key, state, stream)
        state, params, metrics = training.learn(learner_key, state, params, stream)
        return state, params, metrics | paid

    def restart(state: LevelState, params: Tree, stream: Stream) -> LevelState:
        if terms.per_env and stream.mask is None:  # A manager is sent the truncation.
            blank = trees.index(stream.transitions, 0)
            cut = blank._replace(truncated=blank.done | True)
            state = terms.update(jax.random.key(0), state, cut, blank.done & False)[0]
        return training.restart(state, params, stream)

    return Training(init, learn, restart)
