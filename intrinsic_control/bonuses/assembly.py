"""Builds a bonus from a model that embeds observations, and a rule that scores the embeddings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control._core import checks, masks, moments, observations, trees
from intrinsic_control.bonuses import descent
from intrinsic_control.types import Array, Bonus, Metrics, Transition, Tree

_CHUNK = 256  # Observations embedded at once, which bounds the memory that frames take.
_LARGE = 4096  # The moments of observations with more numbers come from a sample of each update.


class Model(NamedTuple):
    """It sees standardized observations [N, ...], or where frames come with other leaves, a tuple
    of the frames and one vector. Frames may be `moments.Standardized`, which `jnp.asarray`
    computes. Of its parameters, "fixed" is never trained."""

    init: Callable[[Array, Tree], dict[str, Tree]]
    """(key, obs) -> params"""
    embed: Callable[[Tree, Tree], Tree]
    """(params, obs) -> embeddings"""
    losses: Callable[[Tree, Transition, Array], dict[str, Array]] | None = None
    """(params, transitions, counted) -> named losses, each [N]. The rows that are not `counted`
    only fill the batch, which matters to a loss that compares rows."""


class Rule(NamedTuple):
    """It sees transitions [T, B, ...] whose observations are embeddings."""

    score: Callable[[Tree, Tree, Transition], Array]
    """(params, memory, steps) -> [T, B]"""
    init: Callable[[Transition], Tree] = lambda steps: ()
    remember: Callable[[Tree, Transition, Array], Tree] = lambda memory, steps, mask: memory
    """(memory, steps, mask) -> memory"""
    per_env: bool = False


class BonusState(NamedTuple):
    params: Tree
    descent: descent.State | None
    moments: Tree
    """`Moments` for each array that the model sees."""
    memory: Tree
    reader: observations.Reader | None


def assemble(
    model: Model,
    rule: Rule,
    *,
    optimizer: optax.GradientTransformation | None = None,
    batch_size: int = 256,
    clip: float = 5.0,
    settle: float = jnp.inf,
    newest_frame: bool | None = False,
) -> Bonus:
    """Observations are standardized by their running moments, which stop changing after `settle`
    of them, and clipped to ±`clip`. Categories are one-hot, if `init` is given the
    `observation_spec`, and the leaves of a tree that are no frames are joined into one vector. An
    observation that is not finite scores NaN, as does every one after an update on it.

    An update goes once through its transitions, with a step of `optimizer` (by default Adam at
    0.001) for each `batch_size` of them.
    """
    checks.count(batch_size=batch_size)
    optimizer = optimizer or optax.adam(1e-3)

    def standardize(state: BonusState, obs: Tree) -> Tree:
        def scaled(x: Array, seen: moments.Moments) -> Tree:
            if x.dtype == jnp.uint8 and x.ndim == 4:
                return moments.Standardized(seen, x, clip)
            return moments.standardize(seen, x, clip=clip)

        return jax.tree.map(scaled, obs, state.moments)

    def embedded(state: BonusState, steps: Transition) -> Transition:
        return _embed(lambda obs: model.embed(state.params, standardize(state, obs)), steps)

    def remembered(before: BonusState, state: BonusState, steps: Transition) -> Transition:
        """Frames are remembered as they were scored, so that one program embeds them once."""
        if settle < jnp.inf or all(x[0, 0].size <= _LARGE for x in jax.tree.leaves(steps.obs)):
            return embedded(state, steps)
        scored, unscaled = embedded(before, steps), _first(before.moments).weight == 0
        pair = scored.obs, scored.next_obs

        def anew() -> Tree:
            found = embedded(state, steps)
            return trees.select(unscaled, (found.obs, found.next_obs), pair)

        obs, next_obs = jax.lax.cond(trees.anywhere(unscaled), anew, lambda: pair)
        return steps._replace(obs=obs, next_obs=next_obs)

    def checked(state: BonusState, transitions: Transition) -> Transition:
        steps, leading = as_rollout(transitions, state.reader), jnp.shape(transitions.reward)
        num_envs = len(jax.tree.leaves(state.memory)[0]) if rule.per_env else leading[-1]
        require_shapes(leading, steps.obs, state.moments, num_envs)
        return steps

    def init(key: Array, transitions: Transition, observation_spec: Tree = None) -> BonusState:
        if observation_spec is None:
            axes = jnp.ndim(transitions.reward)
            observation_spec = observations.plain_spec(transitions.obs, axes=axes)
        return start(key, transitions, _reader(masks.inputs(observation_spec), newest_frame))

    @jax.jit
    def start(
        key: Array, transitions: Transition, reader: observations.Reader | None
    ) -> BonusState:
        steps = as_rollout(transitions, reader)
        params = model.init(key, jax.tree.map(lambda x: x[0].astype(jnp.float32), steps.obs))
        learning = descent.init(optimizer, _trained(params)) if model.losses else None
        unseen = jax.tree.map(lambda x: moments.init(x.shape[2:]), steps.obs)
        state = BonusState(params, learning, unseen, (), reader)
        return state._replace(memory=rule.init(jax.eval_shape(embedded, state, steps)))

    def score(state: BonusState, transitions: Transition) -> Array:
        steps = checked(state, transitions)
        scores = rule.score(state.params, state.memory, embedded(state, steps))
        # Counts and nearest neighbours would make a plausible number of NaN.
        sound = finite(steps) & ~jnp.isnan(_first(state.moments).weight)
        scores = jnp.where(sound, scores.reshape(sound.shape), jnp.nan).astype(jnp.float32)
        return jax.lax.stop_gradient(scores).reshape(jnp.shape(transitions.reward))

    def observe(key: Array, obs: Array, seen: moments.Moments, mask: Array, sound: Array) -> Tree:
        counted, each = mask & (seen.weight < settle), jnp.float32(1)
        if obs[0].size > _LARGE:
            obs, counted, each = some(key, obs, counted, _CHUNK // 4)
        seen = moments.update(seen, obs, mask=counted, each=each)
        return seen._replace(weight=jnp.where(sound, seen.weight, jnp.nan))

    def update(
        key: Array, state: BonusState, transitions: Transition, mask: Array | None = None
    ) -> tuple[BonusState, Metrics]:
        steps = checked(state, transitions)
        mask = as_mask(transitions, mask).reshape(steps.reward.shape)
        flat, (sample_key, order_key) = trees.merge(steps), jax.random.split(key)
        add = partial(observe, sample_key, mask=mask.ravel(), sound=jnp.all(finite(steps) | ~mask))
        before, state = (
            state,
            state._replace(moments=jax.tree.map(add, flat.next_obs, state.moments)),
        )
        memory = rule.remember(state.memory, remembered(before, state, steps), mask)
        state = state._replace(memory=memory)
        if not (model.losses and state.descent):
            return state, {}

        def losses(trained: Tree, batch: Transition, counted: Array) -> dict[str, Array]:
            obs, next_obs = standardize(state, batch.obs), standardize(state, batch.next_obs)
            assert model.losses
            batch = batch._replace(obs=obs, next_obs=next_obs)
            return model.losses(state.params | trained, batch, counted)

        learning, trained, metrics = descent.epoch(
            order_key,
            optimizer,
            losses,
            state.descent,
            _trained(state.params),
            flat,
            mask,
            batch_size,
        )
        return state._replace(params=state.params | trained, descent=learning), metrics

    # Jitted, so that eager calls compile their loops once.
    return Bonus(init, jax.jit(score), jax.jit(update), per_env=rule.per_env)


def as_rollout(transitions: Transition, reader: observations.Reader | None) -> Transition:
    """`with_time_axis`, and with observations as a `Model`'s."""
    steps, leading = with_time_axis(transitions), jnp.shape(transitions.reward)

    def joined(obs: Tree) -> Tree:
        frames, others = reader.split(obs) if reader else ([], jax.tree.leaves(obs))
        if hasattr(obs, "shape"):
            return (frames + others)[0]
        parts = [*frames, trees.flatten(others)] if others else frames
        return parts[0] if len(parts) == 1 else tuple(parts)

    obs, next_obs = masks.inputs((steps.obs, steps.next_obs))
    for kind, leaf in zip(reader.leaves if reader else (), jax.tree.leaves(obs), strict=False):
        if kind and leaf.shape[2:] != kind.shape:
            found, expected = leading + leaf.shape[2:], leading + kind.shape
            raise checks.UsageError(f"obs has shape {found}; expected {expected}")
    return steps._replace(obs=jax.vmap(joined)(obs), next_obs=jax.vmap(joined)(next_obs))


def with_time_axis(transitions: Transition) -> Transition:
    """Transitions [N, ...] or [T, B, ...], checked, as [T, B, ...]."""
    leading = jnp.shape(transitions.reward)
    if len(leading) not in (1, 2) or 0 in leading:
        raise checks.UsageError(f"reward has shape {leading}; expected (N,) or (steps, envs)")
    for path, leaf in jax.tree.leaves_with_path(transitions):
        name = jax.tree_util.keystr(path).removeprefix(".")
        checks.shape(leading + jnp.shape(leaf)[len(leading) :], **{name: leaf})
    checks.shape(leading, terminated=transitions.terminated, truncated=transitions.truncated)
    steps = transitions if len(leading) == 2 else trees.index(transitions, None)
    pair = masks.inputs((steps.obs, steps.next_obs))
    jax.tree.map(lambda x, y: checks.same_shape(obs=x, next_obs=y), *pair)
    ends = (jnp.asarray(end, bool) for end in (steps.terminated, steps.truncated))
    return Transition(steps.obs, steps.action, steps.reward, steps.next_obs, *ends)


def require_shapes(leading: tuple[int, ...], obs: Tree, known: Tree, num_envs: int) -> None:
    """Refuses `obs` [T, B, ...] that the `known` moments do not fit, or another number of
    environments. `leading` is the shape of the reward as it was given."""
    found = jax.tree.map(lambda x: leading + x.shape[2:], obs)
    expected = jax.tree.map(lambda _, seen: leading + seen.mean.shape, obs, known)
    if found != expected:
        raise checks.UsageError(f"obs has shape {found}; expected {expected}")
    if leading[-1] != num_envs:
        raise checks.UsageError(
            f"this bonus remembers {num_envs} environments, so reward must have shape "
            f"({num_envs},) or (steps, {num_envs}), but has {leading}"
        )


def as_mask(transitions: Transition, mask: Array | None = None) -> Array:
    """The `mask` of an update, which by default holds everywhere."""
    if mask is None:
        return jnp.ones(jnp.shape(transitions.reward), bool)
    checks.same_shape(reward=transitions.reward, mask=mask)
    return jnp.asarray(mask, bool)


def some(key: Array, batch: Tree, mask: Array, count: int) -> tuple[Tree, Array, Array]:
    """At most `count` random rows of `batch`, their mask, and how many rows each stands for."""
    rows = descent.shuffled(key, mask)[:count]
    each = jnp.maximum(mask.sum() / count, 1.0).astype(jnp.float32)
    return trees.index(batch, rows), mask[rows], each


def _reader(spec: Tree, newest_frame: bool | None) -> observations.Reader | None:
    reader = observations.reader(spec, frames=True)
    if not reader or newest_frame is False:
        return reader
    return replace(reader.with_four_stacked() if newest_frame else reader, newest_frame=True)


def _first(seen: Tree) -> moments.Moments:
    return seen if isinstance(seen, moments.Moments) else seen[0]


def finite(steps: Transition) -> Array:
    """[T, B]: whether both observations of a step are finite."""
    sound = jnp.ones(steps.reward.shape, bool)
    for leaf in jax.tree.leaves((steps.obs, steps.next_obs)):
        if jnp.issubdtype(leaf.dtype, jnp.inexact):
            sound &= jnp.isfinite(leaf).all(range(2, leaf.ndim))
    return sound


def _trained(params: dict[str, Tree]) -> dict[str, Tree]:
    return {name: part for name, part in params.items() if name != "fixed"}


def _embed(embed: Callable[[Tree], Tree], steps: Transition) -> Transition:
    """Embeds both observations of each step, but only once those that two steps share."""
    (length, num_envs), count = steps.reward.shape, steps.reward.size
    obs, next_obs = trees.merge((steps.obs, steps.next_obs))

    size = -(-count // -(-count // _CHUNK))

    def in_chunks(leaf: Array) -> Array:
        padded = jnp.pad(leaf, [(0, -count % size)] + [(0, 0)] * (leaf.ndim - 1))
        return padded.reshape(-1, size, *leaf.shape[1:])

    def differ(before: Array, after: Array) -> Array:
        unequal = before[num_envs:] != after[:-num_envs]
        # On a CPU, `any` takes twice as long.
        return unequal.astype(jnp.uint8).max(range(1, before.ndim), initial=0) > 0

    after = jax.lax.map(embed, jax.tree.map(in_chunks, next_obs))
    after = trees.index(trees.merge(after), slice(count))

    differs = jax.tree.reduce(jnp.logical_or, jax.tree.map(differ, obs, next_obs))
    fresh, size = jnp.concatenate([jnp.ones(num_envs, bool), differs]), min(num_envs, _CHUNK)
    waiting = jnp.flatnonzero(fresh, size=count + size, fill_value=count)

    def fill(part: Array, before: Tree) -> Tree:
        rows = jax.lax.dynamic_slice_in_dim(waiting, part * size, size)
        found = embed(trees.index(obs, rows))
        return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), before, found)

    before = jax.tree.map(lambda leaf: jnp.roll(leaf, num_envs, axis=0), after)
    before = jax.lax.fori_loop(0, -(-fresh.sum() // size), fill, before)
    before, after = jax.tree.map(
        lambda leaf: leaf.reshape(length, num_envs, *leaf.shape[1:]), (before, after)
    )
    return steps._replace(obs=before, next_obs=after)
