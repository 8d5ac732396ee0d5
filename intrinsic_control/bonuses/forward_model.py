"""Surprise: a forward model errs far more than it usually does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control import returns
from intrinsic_control._core import checks, moments, trees
from intrinsic_control.bonuses.assembly import as_mask
from intrinsic_control.types import (
    Array,
    ArrayLike,
    Bonus,
    Metrics,
    Network,
    Scalar,
    Transition,
    Tree,
)

_RESOLUTION = 2e-3
_CLIP = 1e4  # A coordinate that has never varied has no scale to divide by.


class SurpriseState(NamedTuple):
    params: Tree
    optimizer: optax.OptState
    observations: moments.Moments
    changes: moments.Moments
    errors: moments.Moments


@dataclass(frozen=True)
class Surprise(Bonus):
    """A bonus that also shows the errors behind its score."""

    errors: Callable[[SurpriseState, Transition], tuple[Array, Array]]
    """(state, transitions) -> each coordinate's absolute error [N, D], and its μ + θσ [D]"""


def surprise_limit(mean: ArrayLike, deviation: ArrayLike, *, threshold: Scalar = 5.0) -> Array:
    """μ + θσ: an error above it is a surprise."""
    checks.same_shape(mean=mean, deviation=deviation)
    checks.in_range(threshold=threshold)
    return checks.floats(mean) + threshold * checks.floats(deviation)


def surprise(
    network: Network,
    optimizer: optax.GradientTransformation,
    *,
    groups: ArrayLike | None = None,
    threshold: Scalar = 5.0,
    warmup: int = 10_000,
    memory: Scalar = 100_000,
    resolution: Scalar = 0.0,
) -> Surprise:
    """Scores 1 where some coordinate's prediction error exceeds μ + `threshold`·σ, else 0.

    `network` maps a standardized observation [N, D] and an action [N, A] (one-hot, if it is
    discrete) to the standardized change [N, D]. μ and σ are those of the last `memory` or so
    training errors. σ is at least `resolution`, in the observation's units, or by default 0.2% of
    that coordinate's own deviation. Nothing surprises until the model has trained on `warmup`
    transitions.

    With `groups` [K, D], such as `TaskSpace.masks`, scores get a last axis [K]. An update is one
    step of `optimizer`.
    """
    checks.in_range(threshold=threshold, resolution=resolution)
    checks.count(0, warmup=warmup)
    checks.positive(memory=memory)

    def init(key: Array, transitions: Transition) -> SurpriseState:
        obs, action, _ = _arrays(_batch(transitions))
        if groups is not None:
            checks.shape((None, obs.shape[1]), groups=groups)
        params = network.init(key, obs, action)
        blank = moments.init(obs.shape[1:], floor=resolution)
        return SurpriseState(params, optimizer.init(params), blank, blank, blank)

    def errors(state: SurpriseState, transitions: Transition) -> tuple[Array, Array]:
        residual = _residual(network, state.params, state, transitions)
        usual = state.errors.mean, moments.deviation(state.errors, floor=_least(state))
        return _raw(state, residual), surprise_limit(*usual, threshold=threshold)

    def score(state: SurpriseState, transitions: Transition) -> Array:
        error, limit = errors(state, _batch(transitions))
        surprising = (error > limit[None]) & (state.changes.weight >= warmup)
        if groups is not None:
            surprising = surprising[:, None] & jnp.asarray(groups, bool)[None]
        scores = surprising.any(axis=-1).astype(jnp.float32)
        scores = trees.select(
            jnp.isnan(error + limit[None]).any(1), jnp.full_like(scores, jnp.nan), scores
        )
        return scores.reshape(*jnp.shape(transitions.obs)[:-1], *scores.shape[1:])

    def update(
        key: Array, state: SurpriseState, transitions: Transition, mask: Array | None = None
    ) -> tuple[SurpriseState, Metrics]:
        mask = None if mask is None else as_mask(transitions, mask).ravel()
        transitions = jax.tree.map(jnp.asarray, transitions)
        before, transitions = state, _batch(transitions)
        if mask is not None:  # Masked rows may hold anything.
            transitions = trees.index(
                transitions, jnp.where(mask, jnp.arange(len(mask)), mask.argmax())
            )
        obs, _, next_obs = _arrays(transitions)
        state = state._replace(
            observations=moments.update(state.observations, obs, mask=mask),
            changes=moments.update(state.changes, next_obs - obs, mask=mask),
        )

        def loss(params: Tree) -> tuple[Array, Array]:
            residual = _residual(network, params, state, transitions)
            if mask is None:
                return jnp.mean(residual**2), residual
            return returns.masked_mean(jnp.mean(residual**2, axis=1), mask), residual

        (value, residual), gradient = jax.value_and_grad(loss, has_aux=True)(state.params)
        steps, optimizer_state = optimizer.update(gradient, state.optimizer, state.params)
        state = state._replace(
            params=optax.apply_updates(state.params, steps),
            optimizer=optimizer_state,
            errors=moments.update(state.errors, _raw(state, residual), mask=mask, memory=memory),
        )
        return state if mask is None else trees.select(mask.any(), state, before), {"loss": value}

    return Surprise(init, score, update, errors)


def prediction_error(network: Network, optimizer: optax.GradientTransformation) -> Bonus:
    """Scores the length of the forward model's error, in the observation's own units.

    `network` is as for `surprise`.
    """
    model = surprise(network, optimizer)

    def score(state: SurpriseState, transitions: Transition) -> Array:
        errors, _ = model.errors(state, _batch(transitions))
        return jnp.linalg.norm(errors, axis=-1).reshape(jnp.shape(transitions.obs)[:-1])

    return Bonus(model.init, score, model.update)


def _batch(transitions: Transition) -> Transition:
    return trees.merge(transitions) if jnp.ndim(transitions.obs) == 3 else transitions


def _arrays(transitions: Transition) -> tuple[Array, Array, Array]:
    obs, action, next_obs = (
        jnp.asarray(x, jnp.float32)
        for x in (transitions.obs, transitions.action, transitions.next_obs)
    )
    checks.shape((None, None), obs=obs)
    checks.shape(obs.shape, next_obs=next_obs)
    checks.shape((len(obs), None), action=action)
    return obs, action, next_obs


def _residual(
    network: Network, params: Tree, state: SurpriseState, transitions: Transition
) -> Array:
    obs, action, next_obs = _arrays(transitions)
    checks.shape((None, len(state.observations.mean)), obs=obs)
    prediction = network.apply(
        params, moments.standardize(state.observations, obs, clip=_CLIP), action
    )
    checks.shape(obs.shape, **{"the network's output": prediction})
    change = next_obs - obs
    return prediction - moments.standardize(state.changes, change, floor=_least(state), clip=1e30)


def _raw(state: SurpriseState, residual: Array) -> Array:
    return jnp.abs(residual) * moments.deviation(state.changes, floor=_least(state))[None]


def _least(state: SurpriseState) -> Array:
    """The least deviation of a change or an error, where no `resolution` was given."""
    seen = state.observations
    return jnp.where(seen.floor > 0, 0.0, _RESOLUTION * moments.deviation(seen))
