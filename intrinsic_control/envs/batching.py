"""Turns the functions of one pure-JAX environment into a batch with same-step reset."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import checks, trees
from intrinsic_control.specs import Spec
from intrinsic_control.types import Array, Env, TimeStep, Tree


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
) -> Env:
    """Batches `reset(key) -> state`, `step(key, state, action) -> (state, outcome)` and
    `observe(state) -> obs`, which describe one environment that never resets itself.

    Each action is held for `action_repeat` steps, or until the episode ends, and the rewards of
    those steps are summed. A held action always counts for `action_repeat` steps.
    """
    checks.count(num_envs=num_envs, action_repeat=action_repeat)

    def reset_all(key: Array) -> Tree:
        return jax.vmap(reset)(jax.random.split(key, num_envs))

    def step_all(key: Array, state: Tree, action: Tree) -> tuple[Tree, Outcome]:
        state, outcome = jax.vmap(step)(jax.random.split(key, num_envs), state, action)
        return state, Outcome(
            outcome.reward.astype(jnp.float32),
            outcome.terminated.astype(bool),
            outcome.truncated.astype(bool),
            outcome.info,
        )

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
        obs = jax.vmap(observe)(state)
        return state, TimeStep(obs, obs, *blank_outcome(key, state))

    @jax.jit
    def step_batch(key: Array, state: Tree, action: Tree) -> tuple[Tree, TimeStep]:
        step_key, reset_key = jax.random.split(key)
        action = as_action(action_spec, action, num_envs)
        state, outcome = (hold if action_repeat > 1 else step_all)(step_key, state, action)
        final_obs = jax.vmap(observe)(state)
        done = outcome.terminated | outcome.truncated

        def restart() -> tuple[Tree, Tree]:
            restarted = trees.select(done, reset_all(reset_key), state)
            return restarted, jax.vmap(observe)(restarted)

        # Most steps end no episode, and a reset can cost more than a step.
        state, obs = jax.lax.cond(trees.anywhere(done), restart, lambda: (state, final_obs))
        return state, TimeStep(obs, final_obs, *outcome)

    return Env(
        num_envs=num_envs,
        observation_spec=observation_spec,
        action_spec=action_spec,
        reset=reset_batch,
        step=step_batch,
        steps_per_action=action_repeat,
    )


def zeros(spec: Tree, num_envs: int) -> Tree:
    """A batch of zeros with the shapes and types of `spec`."""

    def blank(leaf: Spec) -> Array:
        return jnp.zeros((num_envs, *leaf.shape), jax.dtypes.canonicalize_dtype(leaf.dtype))

    return jax.tree.map(blank, spec)


def as_action(spec: Tree, action: Tree, num_envs: int) -> Tree:
    """`action` in the types of `spec`, or an error if it has another structure or shape."""
    expected = jax.eval_shape(lambda: zeros(spec, num_envs))
    structure: object = jax.tree.structure(expected)
    if structure != jax.tree.structure(action):
        shapes = jax.tree.map(lambda leaf: list(leaf.shape), expected)
        raise checks.UsageError(f"action must be made of arrays with these shapes: {shapes}")

    def convert(path: Tree, like: Array, leaf: Array) -> Array:
        checks.shape(like.shape, **{f"action{jax.tree_util.keystr(path)}": leaf})
        return jnp.asarray(leaf).astype(like.dtype)

    return jax.tree.map_with_path(convert, expected, action)
