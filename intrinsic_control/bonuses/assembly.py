"""Builds a bonus from a model that embeds observations, and a rule that scores the embeddings."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from intrinsic_control import checks, moments, networks, trees
from intrinsic_control.bonuses import descent
from intrinsic_control.types import Array, Bonus, Metrics, Transition, Tree

_CHUNK = 256  # Observations embedded at once, which bounds the memory that frames take.
_LARGE = 4096  # The moments of observations with more numbers come from a sample of each update.


class Model(NamedTuple):
    """It sees standardized observations [N, ...]. Of its parameters, "fixed" is never trained."""

    init: Callable[[Array, Array], dict[str, Tree]]
    """(key, obs) -> params"""
    embed: Callable[[Tree, Array], Tree]
    """(params, obs) -> embeddings"""
    losses: Callable[[Tree, Transition], dict[str, Array]] | None = None
    """(params, transitions) -> named losses, each [N]"""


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
    moments: moments.Moments
    memory: Tree


def assemble(
    model: Model,
    rule: Rule,
    *,
    optimizer: optax.GradientTransformation | None = None,
    batch_size: int = 256,
    clip: float = 5.0,
    settle: float = jnp.inf,
) -> Bonus:
    """Observations are standardized by their running moments, which stop changing after `settle`
    of them, and clipped to ±`clip`. A tree of arrays is first joined into one vector.

    An update goes once through its transitions, with a step of `optimizer` (by default Adam at
    0.001) for each `batch_size` of them.
    """
    checks.count(batch_size=batch_size)
    optimizer = optimizer or optax.adam(1e-3)

    def standardize(state: BonusState, obs: Array) -> Array:
        # A floor relative to the mean keeps rounding errors in a constant from passing for news.
        floor = 1e-3 * jnp.abs(state.moments.mean) + 1e-6
        return jnp.clip(moments.standardize(state.moments, obs, floor=floor), -clip, clip)

    def embedded(state: BonusState, steps: Transition) -> Transition:
        return _embed(lambda obs: model.embed(state.params, standardize(state, obs)), steps)

    def checked(state: BonusState, transitions: Transition) -> Transition:
        steps, leading = as_rollout(transitions), jnp.shape(transitions.reward)
        if steps.obs.shape[2:] != state.moments.mean.shape:
            found, expected = (leading + x for x in (steps.obs.shape[2:], state.moments.mean.shape))
            raise checks.UsageError(f"obs has shape {found}; expected {expected}")
        num_envs = len(jax.tree.leaves(state.memory)[0]) if rule.per_env else leading[-1]
        if leading[-1] != num_envs:
            raise checks.UsageError(
                f"this bonus remembers {num_envs} environments, so reward must have shape "
                f"({num_envs},) or (steps, {num_envs}), but has {leading}"
            )
        return steps

    def init(key: Array, transitions: Transition) -> BonusState:
        steps = as_rollout(transitions)
        params = model.init(key, steps.obs[0].astype(jnp.float32))
        learning = descent.init(optimizer, _trained(params)) if model.losses else None
        state = BonusState(params, learning, moments.init(steps.obs.shape[2:]), ())
        return state._replace(memory=rule.init(jax.eval_shape(embedded, state, steps)))

    def score(state: BonusState, transitions: Transition) -> Array:
        steps = embedded(state, checked(state, transitions))
        scores = rule.score(state.params, state.memory, steps).astype(jnp.float32)
        return jax.lax.stop_gradient(scores).reshape(jnp.shape(transitions.reward))

    def update(
        key: Array, state: BonusState, transitions: Transition, mask: Array | None = None
    ) -> tuple[BonusState, Metrics]:
        steps = checked(state, transitions)
        mask = as_mask(transitions, mask).reshape(steps.reward.shape)
        flat = trees.merge(steps)
        sample, counted = flat.next_obs, mask.ravel() & (state.moments.weight < settle)
        (sample_key, order_key), each = jax.random.split(key), jnp.float32(1)
        if sample[0].size > _LARGE:
            sample, counted, each = some(sample_key, sample, counted, _CHUNK // 4)
        seen = moments.update(state.moments, sample.astype(jnp.float32), mask=counted, each=each)
        state = state._replace(moments=seen)
        state = state._replace(memory=rule.remember(state.memory, embedded(state, steps), mask))
        if not (model.losses and state.descent):
            return state, {}

        def losses(trained: Tree, batch: Transition) -> dict[str, Array]:
            obs, next_obs = standardize(state, batch.obs), standardize(state, batch.next_obs)
            assert model.losses
            return model.losses(state.params | trained, batch._replace(obs=obs, next_obs=next_obs))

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
    return Bonus(jax.jit(init), jax.jit(score), jax.jit(update), per_env=rule.per_env)


def as_rollout(transitions: Transition) -> Transition:
    """Transitions [N, ...] or [T, B, ...] as [T, B, ...], each observation as one array."""
    leading = jnp.shape(transitions.reward)
    if len(leading) not in (1, 2) or 0 in leading:
        raise checks.UsageError(f"reward has shape {leading}; expected (N,) or (steps, envs)")
    for path, leaf in jax.tree.leaves_with_path(transitions):
        name = jax.tree_util.keystr(path).removeprefix(".")
        checks.shape(leading + jnp.shape(leaf)[len(leading) :], **{name: leaf})
    checks.shape(leading, terminated=transitions.terminated, truncated=transitions.truncated)
    steps = transitions if len(leading) == 2 else trees.index(transitions, None)

    def joined(obs: Tree) -> Array:
        if hasattr(obs, "shape"):
            return obs
        if any(networks.is_frame(jnp.shape(leaf)[2:]) for leaf in jax.tree.leaves(obs)):
            raise checks.UsageError("obs holds a frame among others; pick it with bonuses.viewing")
        return jax.vmap(trees.flatten)(obs)

    obs, next_obs = joined(steps.obs), joined(steps.next_obs)
    checks.same_shape(obs=obs, next_obs=next_obs)
    ends = (jnp.asarray(end, bool) for end in (steps.terminated, steps.truncated))
    return Transition(obs, steps.action, steps.reward, next_obs, *ends)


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


def _trained(params: dict[str, Tree]) -> dict[str, Tree]:
    return {name: part for name, part in params.items() if name != "fixed"}


def _embed(embed: Callable[[Array], Tree], steps: Transition) -> Transition:
    """Embeds both observations of each step, but only once those that two steps share."""
    (length, num_envs), count = steps.reward.shape, steps.reward.size
    obs, next_obs = trees.merge((steps.obs, steps.next_obs))

    size = -(-count // -(-count // _CHUNK))
    padded = jnp.pad(next_obs, [(0, -count % size)] + [(0, 0)] * (obs.ndim - 1))
    after = jax.lax.map(embed, padded.reshape(-1, size, *obs.shape[1:]))
    after = trees.index(trees.merge(after), slice(count))

    differs = (obs[num_envs:] != next_obs[:-num_envs]).any(range(1, obs.ndim))
    fresh, size = jnp.concatenate([jnp.ones(num_envs, bool), differs]), min(num_envs, _CHUNK)
    waiting = jnp.flatnonzero(fresh, size=count + size, fill_value=count)

    def fill(part: Array, before: Tree) -> Tree:
        rows = jax.lax.dynamic_slice_in_dim(waiting, part * size, size)
        found = embed(obs[rows])
        return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), before, found)

    before = jax.tree.map(lambda leaf: jnp.roll(leaf, num_envs, axis=0), after)
    before = jax.lax.fori_loop(0, -(-fresh.sum() // size), fill, before)
    before, after = jax.tree.map(
        lambda leaf: leaf.reshape(length, num_envs, *leaf.shape[1:]), (before, after)
    )
    return steps._replace(obs=before, next_obs=after)
