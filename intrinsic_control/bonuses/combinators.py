"""Functions that make a bonus out of other bonuses."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import returns
from intrinsic_control._core import checks, counters, moments, observations, trees
from intrinsic_control.bonuses.assembly import as_mask, some
from intrinsic_control.types import Array, Bonus, Metrics, Scalar, Transition, Tree

_SAMPLE = 128  # Scores enough for a scale, where scoring them all again would slow an update.
_LAP = 2**20


class NormalizedState(NamedTuple):
    bonus: Tree
    seen: Array
    """The transitions so far, counted only until the scale is known."""
    moments: moments.Moments
    returns: Array | None
    """[B]: each environment's discounted sum of past scores."""


class ScheduledState(tuple[Tree, Array, Array]):
    """The bonus's own state, and the two digits of the count. They are stored by position."""


jax.tree_util.register_pytree_with_keys(
    ScheduledState,
    lambda state: ([(jax.tree_util.SequenceKey(n), x) for n, x in enumerate(state)], None),
    lambda _, parts: ScheduledState(parts),
)


def stateless(reward: Callable[[Transition], Scalar]) -> Bonus:
    """A function of one transition as a bonus."""

    def score(state: Tree, transitions: Transition) -> Array:
        of_all = reward
        for _ in jnp.shape(transitions.reward):
            of_all = jax.vmap(of_all)
        scores = jnp.asarray(of_all(transitions), jnp.float32)
        checks.like(transitions.reward, **{"the reward of a batch": scores})
        return scores

    return Bonus(lambda key, transitions: (), score, lambda key, state, *_: (state, {}))


def weighted_sum(terms: Mapping[str, tuple[Scalar, Bonus | Callable[..., Scalar]]]) -> Bonus:
    """Σ weight · score, from `{name: (weight, term)}`, where a term is a bonus or a function of one
    transition. Each term's mean score, before its weight, is logged as `name/score`, beside its
    own metrics."""
    weights = {name: weight for name, (weight, _) in terms.items()}
    checks.in_range(-jnp.inf, jnp.inf, **{f"the weight of {n}": w for n, w in weights.items()})
    return _combined(
        {name: x if isinstance(x, Bonus) else stateless(x) for name, (_, x) in terms.items()},
        lambda scores: jax.tree.reduce(jnp.add, jax.tree.map(jnp.multiply, weights, scores)),
    )


def product(terms: Mapping[str, Bonus]) -> Bonus:
    """The product of the scores of `{name: bonus}`, each logged as in `weighted_sum`."""
    return _combined(dict(terms), lambda scores: jax.tree.reduce(jnp.multiply, scores))


def normalized(
    bonus: Bonus,
    *,
    discount: Scalar | None = None,
    center: bool = False,
    memory: Scalar = 10_000,
    warmup: int = 100,
) -> Bonus:
    """`bonus` divided by the running deviation of its last `memory` or so scores.

    Args:
        discount: use instead the deviation of each environment's discounted sum of scores, which
            runs on across episodes, as in the RND paper. Steps must then come in order.
        center: subtract the scores' mean first.
        warmup: updates leave the scale alone until `bonus` has learned from this many transitions,
            as its first scores say little about later ones. It scores 0 until as many again have
            given it a scale.
    """
    checks.positive(memory=memory)
    checks.count(0, warmup=warmup)
    per_env = bonus.per_env or discount is not None
    if discount is not None:
        checks.in_range(0, 1, discount=discount)
        if center:
            raise checks.UsageError("center takes the mean of single scores; give no discount")

    def init(key: Array, transitions: Transition, observation_spec: Tree = None) -> NormalizedState:
        sums = (
            None if discount is None else jnp.zeros(jnp.shape(transitions.reward)[-1:], jnp.float32)
        )
        inner = bonus.init_for(key, transitions, observation_spec)
        return NormalizedState(inner, jnp.int32(0), moments.init(), sums)

    def score(state: NormalizedState, transitions: Transition) -> Array:
        mean = state.moments.mean
        # Scores that hardly vary must not be blown up.
        scale = moments.deviation(state.moments, floor=0.1 * jnp.abs(mean))
        scores = bonus.score(state.bonus, transitions) - center * mean
        known = (state.moments.variance > 0) | (mean != 0)
        known &= (state.moments.weight > 0) & (state.seen >= 2 * warmup)
        return jnp.where(known | ~jnp.isfinite(scores), scores / scale, 0.0)

    def accumulate(sums: Tree, step: tuple[Array, ...]) -> tuple[Array, Array]:
        sums = jnp.where(step[1], discount * sums + step[0], sums).astype(jnp.float32)
        return sums, sums

    def update(
        key: Array, state: NormalizedState, transitions: Transition, mask: Array | None = None
    ) -> tuple[NormalizedState, Metrics]:
        sample_key, key = jax.random.split(key)
        sample, counted, sums = transitions, as_mask(transitions, mask), state.returns
        seen, each = (
            jnp.minimum(state.seen + counted.sum(dtype=jnp.int32), 2 * warmup),
            jnp.float32(1),
        )
        if not per_env and counted.size > _SAMPLE:
            flat = trees.merge(sample) if counted.ndim == 2 else sample
            sample, counted, each = some(sample_key, flat, counted.ravel(), _SAMPLE)
        scores = bonus.score(state.bonus, sample)
        metrics = {"raw_score": returns.masked_mean(scores, counted)}
        counted &= state.seen >= warmup
        if sums is not None:
            checks.shape((*scores.shape[:-1], len(sums)), reward=scores)
            sums, scores = jax.lax.scan(accumulate, sums, tuple(jnp.atleast_2d(scores, counted)))
        scale = moments.update(
            state.moments, scores.ravel(), mask=counted.ravel(), memory=memory, each=each
        )
        inner, own = bonus.update(key, state.bonus, transitions, *given(mask))
        return NormalizedState(inner, seen, scale, sums), own | metrics

    return Bonus(init, score, jax.jit(update), per_env=per_env)


def scheduled(bonus: Bonus, schedule: Callable[[Array], Scalar]) -> Bonus:
    """`bonus` times `schedule(transitions so far)`, such as an optax schedule."""

    def update(key: Array, state: Tree, transitions: Transition, mask: Array | None = None) -> Tree:
        inner, metrics = bonus.update(key, state[0], transitions, *given(mask))
        count = counters.add(state[1], state[2], as_mask(transitions, mask).sum(), lap=_LAP)
        return ScheduledState((inner, *count)), metrics | {"weight": weight(state)}

    def weight(state: Tree) -> Array:
        return jnp.float32(schedule(float(_LAP) * state[1] + state[2]))

    def init(key: Array, transitions: Transition, observation_spec: Tree = None) -> Tree:
        inner = bonus.init_for(key, transitions, observation_spec)
        return ScheduledState((inner, jnp.int32(0), jnp.int32(0)))

    return Bonus(
        init=init,
        score=lambda state, transitions: weight(state) * bonus.score(state[0], transitions),
        update=update,
        per_env=bonus.per_env,
    )


def transformed(bonus: Bonus, function: Callable[[Array], Array]) -> Bonus:
    """`function` of the scores of `bonus`, such as a clip."""
    return replace(bonus, score=lambda state, steps: function(bonus.score(state, steps)))


def adapted(adapt: Callable[[Transition], Transition], bonus: Bonus) -> Bonus:
    """`bonus` on `adapt(transitions)`. An array that it passes on as it is keeps its spec."""

    def init(key: Array, steps: Transition, observation_spec: Tree = None) -> Tree:
        seen, axes = adapt(steps), jnp.ndim(steps.reward)
        if observation_spec is not None:
            observation_spec = observations.spec_of_view(
                observation_spec, steps.obs, seen.obs, axes=axes
            )
        return bonus.init_for(key, seen, observation_spec)

    return Bonus(
        init=init,
        score=lambda state, steps: bonus.score(state, adapt(steps)),
        update=lambda key, state, steps, mask=None: bonus.update(
            key, state, adapt(steps), *given(mask)
        ),
        per_env=bonus.per_env,
    )


def viewing(view: Callable[[Tree], Tree], bonus: Bonus) -> Bonus:
    """`bonus` on `view(obs)`, such as one entry of a dict. `view` gets batches [N, ...]."""

    def seen(transitions: Transition) -> Transition:
        see = jax.vmap(view) if jnp.ndim(transitions.reward) == 2 else view
        return transitions._replace(obs=see(transitions.obs), next_obs=see(transitions.next_obs))

    viewer = adapted(seen, bonus)

    def init(key: Array, steps: Transition, observation_spec: Tree = None) -> Tree:
        # Under `vmap`, no array is passed on as it is.
        first = trees.index(steps, 0) if observation_spec and jnp.ndim(steps.reward) == 2 else steps
        return viewer.init(key, first, observation_spec)

    return replace(viewer, init=init)


def given(mask: Array | None) -> tuple[Array, ...]:
    """A user's own bonus need not take a mask unless one is used."""
    return () if mask is None else (mask,)


def _combined(terms: dict[str, Bonus], combine: Callable[[dict[str, Array]], Array]) -> Bonus:
    if not terms:
        raise checks.UsageError("terms is empty; give at least one bonus")

    def with_keys(key: Array) -> list[tuple[Array, str]]:
        return list(zip(jax.random.split(key, len(terms)), sorted(terms), strict=True))

    def scores(state: Tree, transitions: Transition) -> dict[str, Array]:
        found = {name: bonus.score(state[name], transitions) for name, bonus in terms.items()}
        checks.same_shape(reward=transitions.reward, **{f"{n}'s score": found[n] for n in found})
        return found

    def init(key: Array, transitions: Transition, observation_spec: Tree = None) -> Tree:
        return {
            name: terms[name].init_for(key, transitions, observation_spec)
            for key, name in with_keys(key)
        }

    def update(key: Array, state: Tree, transitions: Transition, mask: Array | None = None) -> Tree:
        found, counted = scores(state, transitions), as_mask(transitions, mask)
        metrics = {f"{name}/score": returns.masked_mean(found[name], counted) for name in terms}
        updated = {}
        for own_key, name in with_keys(key):
            updated[name], own = terms[name].update(own_key, state[name], transitions, *given(mask))
            metrics |= {f"{name}/{metric}": value for metric, value in own.items()}
        return updated, metrics

    per_env = any(bonus.per_env for bonus in terms.values())
    return Bonus(init, lambda state, steps: combine(scores(state, steps)), update, per_env=per_env)
