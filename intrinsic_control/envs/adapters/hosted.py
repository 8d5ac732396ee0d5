"""Puts simulators that live outside JAX behind the `Env` contract."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs import batching, host_arrays
from intrinsic_control.envs.adapters import callbacks
from intrinsic_control.envs.adapters.callbacks import Rows
from intrinsic_control.envs.adapters.shares import TICKETS, Share, Shares
from intrinsic_control.types import Array, Box, Env, TimeStep, Tree


def hosted_env(name: str, shares: Shares) -> Env:
    """With several seeds, `shares` has `num_envs` simulators for each, and `vmap` hands one slice
    to each run."""
    (observation_spec, action_spec, info_spec), num_envs = shares.specs, shares.num_envs
    shapes = timestep_shapes(observation_spec, info_spec, num_envs)
    tickets, check_action = jax.ShapeDtypeStruct((num_envs,), jnp.int32), checker(action_spec)

    def call(host: Callable[..., Tree], shapes: Tree, key: Array, *inputs: Tree) -> Tree:
        return callbacks.call(name, host, shapes, key, *inputs, runs=shares.runs)

    def at(state: Any, share: Share | None) -> Share:
        if share is None or share.ticket not in state.tolist():
            raise UsageError(
                f"{name} runs outside JAX, so it can only step the state that its last reset or "
                "step returned; to play other episodes meanwhile, make a second environment"
            )
        return share

    def reset_on_host(rows: Rows) -> tuple[np.ndarray, TimeStep]:
        share = shares.open(rows)
        timestep = share.reset()
        return np.full(rows.size, share.ticket), timestep

    def step_on_host(rows: Rows, state: np.ndarray, action: Tree) -> TimeStep:
        share = at(state, shares.get(rows))
        check_action(action)
        return share.step(action)

    def reseed_on_host(rows: Rows, keys: np.ndarray) -> np.ndarray:
        shares.open(rows).reseed(keys)
        return np.zeros(rows.size)

    def retire_on_host(rows: Rows, finished: np.ndarray) -> np.ndarray:
        shares.open(rows).retire(finished, shapes)
        return np.zeros(rows.size)

    @callbacks.jit
    def traced_reset(key: Array) -> tuple[Array, TimeStep]:
        state, timestep = call(reset_on_host, (tickets, shapes), key)
        return state[0], timestep

    @callbacks.jit
    def traced_step(key: Array, state: Array, action: Tree) -> tuple[Array, TimeStep]:
        action = batching.as_action(action_spec, action, num_envs, cast_categories=False)
        action, broken = _without_nan(action_spec, action, num_envs)
        timestep = call(step_on_host, shapes, key, jnp.full(num_envs, state), action)
        reward = jnp.where(broken, jnp.nan, timestep.reward)
        return (state + 1) % TICKETS, timestep._replace(reward=reward)

    @callbacks.jit
    def reseed(key: Array) -> None:
        call(reseed_on_host, tickets, key, jax.lax.broadcast(jax.random.key_data(key), [num_envs]))

    @callbacks.jit
    def retire(finished: Array) -> None:
        checks.shape((num_envs,), finished=finished)
        call(retire_on_host, tickets, finished, finished)

    def checked_reset(key: Array) -> tuple[Array, TimeStep]:
        shares.check_open()
        return traced_reset(key)

    def checked_step(key: Array, state: Array, action: Tree) -> tuple[Array, TimeStep]:
        # Raised from inside a callback, the same errors would come wrapped in XLA's.
        shares.check_open()
        if not any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((key, state, action))):
            batching.check_action_shape(action_spec, action, num_envs)
            check_action(action)
            jax.effects_barrier()
            at(np.ravel(state), shares.first)
        return traced_step(key, state, batching.detached(action))

    def close_once_idle() -> None:
        try:
            jax.effects_barrier()
        finally:
            shares.close()

    return Env(
        num_envs=num_envs,
        observation_spec=observation_spec,
        action_spec=action_spec,
        reset=checked_reset,
        step=checked_step,
        reseed=reseed,
        retire=retire,
        close=close_once_idle,
        restorable=False,
        picture=lambda *_: shares.first.simulators.picture(),
    )


def timestep_shapes(observation_spec: Tree, info: dict[str, Any], num_envs: int) -> TimeStep:
    def blank() -> TimeStep:
        obs, flag = batching.zeros(observation_spec, num_envs), jnp.zeros(num_envs, bool)
        entries = batching.zeros(info, num_envs)
        return TimeStep(obs, obs, jnp.zeros(num_envs, jnp.float32), flag, flag, entries)

    return jax.eval_shape(blank)


def checker(action_spec: Tree) -> Callable[[Tree], None]:
    """Refuses a category that a simulator would use as an index out of bounds."""
    specs = enumerate(jax.tree.leaves_with_path(action_spec))
    named = [
        (number, f"action{jax.tree_util.keystr(path)}", spec)
        for number, (path, spec) in specs
        if not isinstance(spec, Box)
    ]

    def check(action: Tree) -> None:
        for number, name, spec in named:
            host_arrays.check_categories(name, spec, jax.tree_util.tree_leaves(action)[number])

    return check


def _without_nan(spec: Tree, action: Tree, num_envs: int) -> tuple[Tree, Array]:
    """`action` with 0 for NaN, and the environments that had one. A simulator would play NaN as
    some action whose result looks plausible."""
    found = jax.tree.map(lambda like, x: jnp.isnan(x) & isinstance(like, Box), spec, action)
    action = jax.tree.map(lambda nan, x: jnp.where(nan, jnp.zeros_like(x), x), found, action)
    rows = [nan.reshape(num_envs, -1) for nan in jax.tree.leaves(found)]
    return action, jnp.concatenate(rows, axis=1).any(1)
