"""Functions that make a bonus out of other bonuses."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp

from intrinsic_control import checks
from intrinsic_control.types import Array, Bonus, Metrics, Scalar, Transition, Tree


def weighted_sum(terms: Mapping[str, tuple[Scalar, Bonus]]) -> Bonus:
    """Σ weight · score, from `{name: (weight, bonus)}`. Each term's mean score, before its weight,
    is logged as `name/score`, beside its own metrics."""
    weights = {name: weight for name, (weight, _) in terms.items()}
    checks.in_range(-jnp.inf, jnp.inf, **{f"the weight of {n}": w for n, w in weights.items()})
    return _combined(
        {name: bonus for name, (_, bonus) in terms.items()},
        lambda scores: jax.tree.reduce(jnp.add, jax.tree.map(jnp.multiply, weights, scores)),
    )


def product(terms: Mapping[str, Bonus]) -> Bonus:
    """The product of the scores of `{name: bonus}`, each logged as in `weighted_sum`."""
    return _combined(dict(terms), lambda scores: jax.tree.reduce(jnp.multiply, scores))


def viewing(view: Callable[[Tree], Tree], bonus: Bonus) -> Bonus:
    """`bonus` on `view(obs)`, such as one entry of a dict. `view` gets batches [N, ...]."""

    def seen(transitions: Transition) -> Transition:
        see = jax.vmap(view) if jnp.ndim(transitions.reward) == 2 else view
        return transitions._replace(obs=see(transitions.obs), next_obs=see(transitions.next_obs))

    return Bonus(
        init=lambda key, transitions: bonus.init(key, seen(transitions)),
        score=lambda state, transitions: bonus.score(state, seen(transitions)),
        update=lambda key, state, transitions: bonus.update(key, state, seen(transitions)),
    )


def _combined(terms: dict[str, Bonus], combine: Callable[[dict[str, Array]], Array]) -> Bonus:
    if not terms:
        raise checks.UsageError("terms is empty; give at least one bonus")

    def with_keys(key: Array) -> list[tuple[Array, str]]:
        return list(zip(jax.random.split(key, len(terms)), sorted(terms), strict=True))

    def scores(state: Tree, transitions: Transition) -> dict[str, Array]:
        found = {name: bonus.score(state[name], transitions) for name, bonus in terms.items()}
        checks.same_shape(**found)
        return found

    def init(key: Array, transitions: Transition) -> Tree:
        return {name: terms[name].init(key, transitions) for key, name in with_keys(key)}

    def update(key: Array, state: Tree, transitions: Transition) -> tuple[Tree, Metrics]:
        metrics = {f"{name}/score": x.mean() for name, x in scores(state, transitions).items()}
        updated = {}
        for own_key, name in with_keys(key):
            updated[name], own = terms[name].update(own_key, state[name], transitions)
            metrics |= {f"{name}/{metric}": value for metric, value in own.items()}
        return updated, metrics

    return Bonus(init, lambda state, transitions: combine(scores(state, transitions)), update)
