"""Puts simulators that live outside JAX behind the `Env` contract."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs import batching, host_arrays
from intrinsic_control.envs.adapters import callbacks
from intrinsic_control.types import Array, Box, Env, TimeStep, Tree

Seeds = int | Sequence[int]
"""One run's seed, or one for each run of a sweep."""

_TICKETS = 2**30  # A state is the number of calls so far, modulo this.


def hosted_env(
    name: str,
    *,
    reset: Callable[[], TimeStep],
    step: Callable[[Tree], TimeStep],
    reseed: Callable[[list[int]], None],
    close: Callable[[], None],
    observation_spec: Tree,
    action_spec: Tree,
    info: dict[str, Any],
    num_envs: int,
    seed: Seeds,
) -> Env:
    """`reset()` and `step(action)` work on NumPy batches, and reset in the step that ends.
    `reseed(seeds)` gives each simulator the seed from which its next `reset` starts.

    `info` has the shape and type of each entry for one environment. With several seeds, the
    batches hold `num_envs` environments for each, and `vmap` hands one slice to each run.
    """
    shapes, check_action = timestep_shapes(observation_spec, info, num_envs), checker(action_spec)
    runs = None if np.ndim(seed) == 0 else np.size(seed)
    newest, closed = -1, False

    def check_open() -> None:
        if closed:
            raise UsageError("this environment has been closed")

    def check_state(state: Any) -> None:
        check_open()
        if newest not in np.ravel(state).tolist():
            raise UsageError(
                f"{name} runs outside JAX, so it can only step the state that its last reset or "
                "step returned; to play other episodes meanwhile, make a second environment"
            )

    def reset_on_host() -> tuple[np.ndarray, TimeStep]:
        nonlocal newest
        check_open()
        newest = (newest + 1) % _TICKETS
        return np.full(runs or 1, newest), reset()

    def step_on_host(state: np.ndarray, action: Tree) -> TimeStep:
        nonlocal newest
        check_state(state)
        check_action(action)
        newest = (newest + 1) % _TICKETS
        return step(action)

    def reseed_on_host(keys: np.ndarray) -> np.ndarray:
        pairs = zip(each_seed(seed), keys.tolist(), strict=True)
        reseed(_hashed([[own, *key] for own, key in pairs], num_envs))
        return np.ones(runs or 1, bool)

    @jax.jit
    def traced_reset(key: Array) -> tuple[Array, TimeStep]:
        state = jax.ShapeDtypeStruct((), jnp.int32)
        return callbacks.call(name, reset_on_host, (state, shapes), key, runs=runs)

    @jax.jit
    def traced_step(key: Array, state: Array, action: Tree) -> tuple[Array, TimeStep]:
        action = batching.as_action(action_spec, action, num_envs, cast_categories=False)
        action, broken = _without_nan(action_spec, action, num_envs)
        timestep = callbacks.call(name, step_on_host, shapes, key, state[None], action, runs=runs)
        reward = jnp.where(broken, jnp.nan, timestep.reward)
        return (state + 1) % _TICKETS, timestep._replace(reward=reward)

    @jax.jit
    def traced_reseed(key: Array) -> None:
        done, words = jax.ShapeDtypeStruct((), bool), jax.random.key_data(key)[None]
        callbacks.call(name, reseed_on_host, done, key, words, runs=runs)

    def checked_reset(key: Array) -> tuple[Array, TimeStep]:
        check_open()
        return traced_reset(key)

    def checked_step(key: Array, state: Array, action: Tree) -> tuple[Array, TimeStep]:
        # Raised from inside a callback, the same errors would come wrapped in XLA's.
        check_open()
        if not any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((key, state, action))):
            batching.check_action_shape(action_spec, action, num_envs)
            check_action(action)
            jax.effects_barrier()
            check_state(state)
        return traced_step(key, state, batching.detached(action))

    def close_once_idle() -> None:
        nonlocal closed
        try:
            jax.effects_barrier()
        finally:
            closed = True
            close()

    return Env(
        num_envs=num_envs,
        observation_spec=observation_spec,
        action_spec=action_spec,
        reset=checked_reset,
        step=checked_step,
        reseed=traced_reseed,
        close=close_once_idle,
        restorable=False,
    )


def timestep_shapes(observation_spec: Tree, info: dict[str, Any], num_envs: int) -> TimeStep:
    def blank() -> TimeStep:
        obs, flag = batching.zeros(observation_spec, num_envs), jnp.zeros(num_envs, bool)
        entries = batching.zeros(info, num_envs)
        return TimeStep(obs, obs, jnp.zeros(num_envs, jnp.float32), flag, flag, entries)

    return jax.eval_shape(blank)


def checker(action_spec: Tree) -> Callable[[Tree], None]:
    """Refuses a category that a simulator would use as an index out of bounds."""
    specs = jax.tree.leaves_with_path(action_spec)
    named = [(f"action{jax.tree_util.keystr(path)}", spec) for path, spec in specs]

    def check(action: Tree) -> None:
        for (name, spec), leaf in zip(named, jax.tree.leaves(action), strict=True):
            host_arrays.check_categories(name, spec, leaf)

    return check


def simulator_count(seed: Seeds, num_envs: int) -> int:
    """How many simulators all runs have together."""
    checks.count(num_envs=num_envs)
    return len(each_seed(seed)) * num_envs


def simulator_seeds(seed: Seeds, num_envs: int) -> list[int]:
    """Each environment's seed, run after run. The usual seed + i would make runs share them."""
    checks.count(num_envs=num_envs)
    return _hashed(each_seed(seed), num_envs)


def each_seed(seed: Seeds) -> list[int]:
    """Each run's seed, checked."""
    seeds = np.ravel(np.array(seed, object)).tolist()
    checks.count(**{"the number of seeds": len(seeds)})
    for each in seeds:
        checks.count(0, seed=each)
    return seeds


def _without_nan(spec: Tree, action: Tree, num_envs: int) -> tuple[Tree, Array]:
    """`action` with 0 for NaN, and the environments that had one. A simulator would play NaN as
    some action whose result looks plausible."""
    found = jax.tree.map(lambda like, x: jnp.isnan(x) & isinstance(like, Box), spec, action)
    action = jax.tree.map(lambda nan, x: jnp.where(nan, jnp.zeros_like(x), x), found, action)
    rows = [nan.reshape(num_envs, -1) for nan in jax.tree.leaves(found)]
    return action, jnp.concatenate(rows, axis=1).any(1)


def _hashed(entropies: Sequence[Any], num_envs: int) -> list[int]:
    states = [np.random.SeedSequence(each).generate_state(num_envs) for each in entropies]
    return (np.concatenate(states) >> 1).tolist()
