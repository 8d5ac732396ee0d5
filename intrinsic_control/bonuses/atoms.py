"""Novelty of width 1: the parts of an observation are counted apart, and no network learns."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, masks, moments, observations, trees
from intrinsic_control.bonuses import assembly, dynamics
from intrinsic_control.types import Array, Bonus, Discrete, Metrics, Scalar, Transition

_VALUES, _WORD = 256, 32  # A feature's values are hashed into so many bits, in words of so many.
_RAREST = 0.01  # The least share of episodes that an atom is taken to have.
_LEAST_SHARE = 0.003  # The same, for an action's share of all novelty.


class AtomsState(NamedTuple):
    seen: Array
    """[B, words, features]: a bit for each atom of each environment's episode."""
    counts: Array
    """[features, values]: the recent episodes in which a step brought the atom."""
    episodes: Array
    """The recent episodes, including those under way."""
    by_action: Array
    """[actions]: the recent novelty that each has brought."""
    moments: list[moments.Moments]
    """Of each leaf."""


def novel_atoms(
    action_spec: dynamics.ActionSpec, *, resolution: Scalar = 4.0, memory: Scalar = 300
) -> Bonus:
    """Pays for each atom that is new in the episode, as width-based search keeps the states that
    have one (Lipovetzky and Geffner, 2012). An atom is a feature with a value. A feature is a cell
    of an array [H, W, C], with all its channels, or one number of any other array.

    The novelty of a step is the root of Σ (p + 0.01)^−½ over its new atoms, where p is the share of
    the last `memory` or so episodes that had the atom. With `Discrete` actions it is divided by its
    action's recent share of all novelty (+ 0.003), so that picking up a key counts beside walking
    into a room. Seurin et al. (2021) favour rarely effective actions to the same end.

    Whole numbers are values as they are. Others fall into `resolution` bins per running deviation.
    """
    checks.positive(resolution=resolution, memory=memory)
    dynamics.action_size(action_spec)
    actions = action_spec.num_values if isinstance(action_spec, Discrete) else 1

    def values(state: AtomsState, obs: list[Array]) -> Array:
        """[T, B, features]"""
        parts = [_hashed(_binned(*x, resolution)) for x in zip(obs, state.moments, strict=True)]
        return jnp.concatenate(parts, axis=-1)

    def checked(state: AtomsState, transitions: Transition) -> Transition:
        steps, leading = _as_rollout(transitions), jnp.shape(transitions.reward)
        assembly.require_shapes(leading, steps.obs, state.moments, len(state.seen))
        return steps

    def taken(steps: Transition) -> Array:
        """[T, B, actions]"""
        if actions == 1:
            return jnp.ones((*steps.reward.shape, 1), jnp.float32)
        checks.shape(steps.reward.shape, action=steps.action)
        return observations.one_hot(action_spec, steps.action)

    def play(state: AtomsState, steps: Transition, mask: Array) -> tuple[Array, ...]:
        """The episodes' bits, each step's atoms, which of those are new, and its novelty."""
        before, after = values(state, steps.obs), values(state, steps.next_obs)
        seen, new = jax.lax.scan(_visit, state.seen, (before, after, steps.done, mask))
        atoms = after + _VALUES * jnp.arange(after.shape[-1], dtype=jnp.int32)[None, None]
        counts = state.counts.ravel().at[atoms].get(mode="promise_in_bounds")
        rarity = jax.lax.rsqrt(counts / state.episodes + _RAREST)
        return seen, atoms, new, jnp.sqrt(jnp.sum(new * rarity, axis=-1))

    @jax.jit
    def init(key: Array, transitions: Transition) -> AtomsState:
        obs = _as_rollout(transitions).obs
        num_envs, features = obs[0].shape[1], sum(_cells(x).shape[2] for x in obs)
        return AtomsState(
            seen=jnp.zeros((num_envs, _VALUES // _WORD, features), jnp.uint32),
            counts=jnp.zeros((features, _VALUES), jnp.float32),
            episodes=jnp.float32(num_envs),
            by_action=jnp.ones(actions, jnp.float32),
            moments=[moments.init(x.shape[2:]) for x in obs],
        )

    def score(state: AtomsState, transitions: Transition) -> Array:
        steps = checked(state, transitions)
        novelty = play(state, steps, jnp.ones(steps.reward.shape, bool))[-1]
        shares = state.by_action / jnp.maximum(state.by_action.sum(), 1e-30)
        scores = novelty / (jnp.sum(taken(steps) * shares[None, None], axis=-1) + _LEAST_SHARE)
        sound = assembly.finite(steps) & ~jnp.isnan(state.episodes)
        return jnp.where(sound, scores, jnp.nan).reshape(jnp.shape(transitions.reward))

    def update(
        key: Array, state: AtomsState, transitions: Transition, mask: Array | None = None
    ) -> tuple[AtomsState, Metrics]:
        steps = checked(state, transitions)
        mask = assembly.as_mask(transitions, mask).reshape(steps.reward.shape)
        seen, atoms, new, novelty = play(state, steps, mask)
        under_way = state.seen.any((1, 2))  # A reset by hand comes as a masked end.
        ended = jnp.sum(steps.done & (mask | under_way[None]), dtype=jnp.float32)
        kept = jnp.exp(-ended / memory).astype(jnp.float32)
        counts = (kept * state.counts).ravel().at[atoms].add(new.astype(jnp.float32))
        brought = jnp.sum(taken(steps) * novelty[..., None], (0, 1), where=mask[..., None])
        sound = jnp.all(assembly.finite(steps) | ~mask)

        def observe(x: Array, known: moments.Moments) -> moments.Moments:
            inexact = jnp.issubdtype(x.dtype, jnp.inexact)
            return moments.update(known, trees.merge(x), mask=mask.ravel()) if inexact else known

        return AtomsState(
            seen=seen,
            counts=counts.reshape(state.counts.shape),
            episodes=jnp.where(sound, kept * state.episodes + ended, jnp.nan),
            by_action=kept * state.by_action + brought,
            moments=list(map(observe, steps.next_obs, state.moments, strict=True)),
        ), {}

    return Bonus(init, jax.jit(score), jax.jit(update), per_env=True)


def _visit(seen: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
    before, after, done, counted = step

    def bits(values: Array) -> Array:
        words = jnp.arange(seen.shape[1], dtype=values.dtype)[None, :, None]
        bit = jnp.uint32(1) << (values % _WORD).astype(jnp.uint32)
        held = (words == (values // _WORD)[:, None]) & counted[:, None, None]
        return jnp.where(held, bit[:, None], jnp.uint32(0))

    seen |= bits(before)
    new = (bits(after) & ~seen).max(axis=1) > 0
    return jnp.where(done[:, None, None], jnp.uint32(0), seen), new


def _as_rollout(transitions: Transition) -> Transition:
    steps = assembly.with_time_axis(transitions)
    obs, next_obs = (jax.tree.leaves(masks.inputs(x)) for x in (steps.obs, steps.next_obs))
    return steps._replace(obs=obs, next_obs=next_obs)


def _binned(x: Array, known: moments.Moments, resolution: Scalar) -> Array:
    """As float32, in which bins lie between the whole numbers."""
    numbers = jnp.asarray(x, jnp.float32)
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return numbers
    bins = jnp.floor(resolution * moments.standardize(known, numbers, clip=1e6)) + 0.5
    return jnp.where(numbers == jnp.floor(numbers), numbers, bins.astype(jnp.float32))


def _cells(x: Array) -> Array:
    """[T, B, features, channels]"""
    channels = x.shape[-1] if x.ndim >= 5 else 1
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]) // channels, channels)


def _hashed(x: Array) -> Array:
    """Each feature's value, below `_VALUES`."""
    cells = _cells(x)
    # Doubled, bins are whole too. The remainder keeps large numbers from saturating.
    whole = jnp.mod(2 * cells, 2.0**24).astype(jnp.int32)
    if cells.shape[-1] == 1:  # Neighbouring values never collide.
        return (whole[..., 0] // 2 + _VALUES // 2 * (whole[..., 0] % 2)) % _VALUES
    # Each cell has a hash of its own, so no two values are confused everywhere.
    salts = np.random.RandomState(0).randint(2**32, size=cells.shape[2:], dtype=np.uint32) | 1
    mixed = jnp.sum(whole.astype(jnp.uint32) * salts[None, None], axis=-1, dtype=jnp.uint32)
    return (mixed >> 24).astype(jnp.int32)
