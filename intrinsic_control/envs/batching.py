"""Turns the functions of one pure-JAX environment into a batch with same-step reset."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, trees
from intrinsic_control._core.specs import Categories, Spec
from intrinsic_control.envs import footprint, host_arrays, spaces
from intrinsic_control.types import Array, ArrayLike, Box, Env, MultiBinary, TimeStep, Tree

Render = Callable[[Tree, Mapping[str, ArrayLike]], np.ndarray | None]
_KEYS_AND_FLAGS = 128  # Bytes for each environment, with what drawing random numbers takes.


class Outcome(NamedTuple):
    """What one step of one environment produced."""

    reward: Array
    terminated: Array
    truncated: Array
    info: dict[str, Array]


def from_functions(
    *,
    reset: Callable[[Array], Tree],
    step: Callable[[Array, Tree, Tree], tuple[Tree, Outcome]],
    observe: Callable[[Tree], Tree],
    observation_spec: Tree,
    action_spec: Tree,
    num_envs: int,
    action_repeat: int = 1,
    costly_reset: bool = False,
    render: Render | None = None,
) -> Env:
    """Batches `reset(key) -> state`, `step(key, state, action) -> (state, outcome)` and
    `observe(state) -> obs`, which describe one environment that never resets itself.

    Each action is held for `action_repeat` steps, or until the episode ends, and the rewards of
    those steps are summed. A held action always counts for `action_repeat` steps.

    When an episode ends, `reset` is computed for the whole batch, which suits one that is cheap.
    With `costly_reset` it is computed for those that ended, one by one. The results are the same.

    `render(state, marks)` gives one environment's `uint8` picture [H, W, 3], for films. `marks`
    maps labels to goals, which it may draw.

    The specs may be Gymnasium's or gymnax's spaces. Where `observation_spec` has another shape or
    type than what `observe` gives, the `Env` has the latter.
    """
    checks.count(num_envs=num_envs, action_repeat=action_repeat)
    action_spec = spaces.to_spec(action_spec)

    def first() -> tuple[Tree, Tree]:
        state = jax.tree.map(jnp.asarray, reset(jax.random.key(0)))
        return state, observe(state)

    observation_spec = described(observation_spec, jax.eval_shape(first), num_envs)

    def observe_all(state: Tree) -> Tree:
        return _categories_in_32_bits(observation_spec, jax.vmap(observe)(state))

    def reset_all(key: Array) -> Tree:
        return jax.vmap(reset)(jax.random.split(key, num_envs))

    def reset_ended(key: Array, state: Tree, done: Array) -> Tree:
        keys = jax.random.split(key, num_envs)

        def once(loop: tuple[Tree, Array]) -> tuple[Tree, Array]:
            state, waiting = loop
            env = waiting.argmax()
            state = jax.tree.map(lambda old, new: old.at[env].set(new), state, reset(keys[env]))
            return state, waiting.at[env].set(False)

        return jax.lax.while_loop(lambda loop: loop[1].any(), once, (state, done))[0]

    def step_one(key: Array, before: Tree, action: Tree) -> tuple[Tree, Outcome]:
        state, outcome = step(key, before, action)
        return state, checked_outcome(outcome)

    def step_all(key: Array, state: Tree, action: Tree) -> tuple[Tree, Outcome]:
        return jax.vmap(step_one)(jax.random.split(key, num_envs), state, action)

    def blank_outcome(key: Array, state: Tree) -> Outcome:
        shapes = jax.eval_shape(step_all, key, state, zeros(action_spec, num_envs))[1]
        return jax.tree.map(jnp.zeros_like, shapes)

    def hold(key: Array, state: Tree, action: Tree) -> tuple[Tree, Outcome]:
        def once(held: tuple[Tree, Outcome], key: Array) -> tuple[tuple[Tree, Outcome], None]:
            state, so_far = held
            state, outcome = step_all(key, state, action)
            outcome = outcome._replace(reward=so_far.reward + outcome.reward)
            return trees.select(so_far.terminated | so_far.truncated, held, (state, outcome)), None

        start = state, blank_outcome(key, state)
        return jax.lax.scan(once, start, jax.random.split(key, action_repeat))[0]

    @jax.jit
    def reset_batch(key: Array) -> tuple[Tree, TimeStep]:
        state = reset_all(key)
        obs = observe_all(state)
        return state, TimeStep(obs, obs, *blank_outcome(key, state))

    @jax.jit
    def step_batch(key: Array, state: Tree, action: Tree) -> tuple[Tree, TimeStep]:
        step_key, reset_key = jax.random.split(key)
        action = as_action(action_spec, action, num_envs)
        state, outcome = (hold if action_repeat > 1 else step_all)(step_key, state, action)
        final_obs = observe_all(state)
        done = outcome.terminated | outcome.truncated

        def restart() -> tuple[Tree, Tree]:
            if costly_reset:
                restarted = reset_ended(reset_key, state, done)
            else:
                restarted = trees.select(done, reset_all(reset_key), state)
            return restarted, observe_all(restarted)

        # Most steps end no episode, and a reset can cost more than a step.
        state, obs = jax.lax.cond(trees.anywhere(done), restart, lambda: (state, final_obs))
        return state, TimeStep(obs, final_obs, *outcome)

    return Env(
        num_envs=num_envs,
        observation_spec=observation_spec,
        action_spec=action_spec,
        reset=reset_batch,
        step=lambda key, state, action: step_batch(key, state, detached(action)),
        steps_per_action=action_repeat,
        picture=of_first(render),
    )


def of_first(render: Render | None) -> Render | None:
    """One environment's `render` as the `picture` of a batch."""
    if render is None:
        return None
    try:
        inspect.signature(render).bind(None, {})
    except TypeError as error:
        raise checks.UsageError(f"render must take (state, marks): {error}") from error
    return lambda state, marks: render(trees.index(jax.device_get(state), 0), marks)


def within(env: Env) -> dict[str, Any]:
    """What a wrapper keeps of `env`, if the state of that is the first part of its own."""
    names = "num_envs", "close", "steps_per_action", "restorable", "reseed", "episode_info"
    inner, retire = env.picture, env.retire and partial(env.retire)
    picture = inner and (lambda state, marks: inner(state[0], marks))
    return {name: getattr(env, name) for name in names} | {"picture": picture, "retire": retire}


def zeros(spec: Tree, num_envs: int) -> Tree:
    """A batch of zeros with the shapes and types of `spec`. Where 0 is no category, the nearest."""

    def blank(leaf: Spec) -> Array:
        dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jnp.full((num_envs, *leaf.shape), host_arrays.blank(leaf), dtype)

    return jax.tree.map(blank, spaces.to_spec(spec))


def as_action(spec: Tree, action: Tree, num_envs: int, *, cast_categories: bool = True) -> Tree:
    """`action` in the types of `spec`, or an error if it has another structure or shape. A cast of
    categories would hide a wrong one from a caller that checks them later."""
    check_action_shape(spec, action, num_envs)

    def convert(like: Spec, leaf: Array) -> Array:
        leaf, dtype = jnp.asarray(leaf), jax.dtypes.canonicalize_dtype(like.dtype)
        if isinstance(like, Categories | MultiBinary):
            return leaf.astype(dtype) if cast_categories else leaf
        if isinstance(like, Box) and dtype.kind in "biu" and leaf.dtype != dtype:
            # A cast would lean toward 0, and wrap round the ends of the type.
            leaf = jnp.clip(jnp.round(leaf), *(np.asarray(x, float)[None] for x in _bounds(like)))
        return leaf.astype(dtype)

    return jax.tree.map(convert, spec, action)


def check_action_shape(spec: Tree, action: Tree, num_envs: int) -> None:
    """Refuses an action of another structure or shape than `spec` has."""
    leaves, structure = jax.tree.flatten_with_path(spec)
    if structure != jax.tree.structure(action):  # type: ignore[operator]
        shapes = jax.tree.map(lambda leaf: [num_envs, *leaf.shape], spec)
        raise checks.UsageError(f"action must be made of arrays with these shapes: {shapes}")
    for (path, like), leaf in zip(leaves, jax.tree.leaves(action), strict=True):
        checks.shape((num_envs, *like.shape), **{f"action{jax.tree_util.keystr(path)}": leaf})


def detached(action: Tree) -> Tree:
    """Copies NumPy's arrays, which JAX may read after the caller has filled them again."""

    def copy(leaf: np.ndarray) -> np.ndarray:
        return host_arrays.narrowed(leaf.copy(), jax.dtypes.canonicalize_dtype(leaf.dtype))

    return jax.tree.map(lambda leaf: copy(leaf) if isinstance(leaf, np.ndarray) else leaf, action)


def checked_outcome(outcome: Outcome) -> Outcome:
    """One environment's `Outcome`, in arrays of the types that a timestep has."""
    if not isinstance(getattr(outcome, "info", None), Mapping):
        raise checks.UsageError("step must return (state, envs.Outcome(...)), whose info is a dict")
    numbers = {f"Outcome.{name}": getattr(outcome, name) for name in Outcome._fields[:3]}
    checks.shape((), **numbers)
    (reward, terminated, truncated), info = map(jnp.asarray, numbers.values()), outcome.info
    return Outcome(
        reward.astype(jnp.float32), terminated.astype(bool), truncated.astype(bool), info
    )


def described(observation_spec: Tree, first: tuple[Tree, Tree], num_envs: int) -> Tree:
    """The spec of the observation in one environment's `first` (state, obs), once it is clear that
    `num_envs` of them fit in memory."""
    state, obs = first
    # A step holds the old, the new and the reset state, and two timesteps.
    footprint.require_room(
        num_envs, 3 * trees.nbytes(state) + 4 * trees.nbytes(obs) + _KEYS_AND_FLAGS
    )
    return spaces.fitted(spaces.to_spec(observation_spec), obs)


def _categories_in_32_bits(spec: Tree, obs: Tree) -> Tree:
    def narrow(like: Spec, leaf: Array) -> Array:
        wide = isinstance(like, Categories) and leaf.dtype == np.int64  # Only in 64-bit mode.
        return leaf.astype(like.dtype) if wide else leaf

    return jax.tree.map(narrow, spec, obs)


def _bounds(spec: Box) -> list[np.ndarray]:
    return [np.broadcast_to(bound, spec.shape) for bound in (spec.low, spec.high)]
