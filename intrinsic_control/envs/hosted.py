"""Puts simulators that live outside JAX behind the `Env` contract."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from intrinsic_control.checks import UsageError
from intrinsic_control.envs import batching, spaces
from intrinsic_control.types import Array, Discrete, Env, TimeStep, Tree


def hosted_env(
    name: str,
    *,
    reset: Callable[[], TimeStep],
    step: Callable[[Tree], TimeStep],
    close: Callable[[], None],
    observation_spec: Tree,
    action_spec: Tree,
    info: dict[str, Any],
    num_envs: int,
) -> Env:
    """`reset()` and `step(action)` work on NumPy batches, and reset in the step that ends.

    `info` has the shape and type of each entry for one environment.
    """
    shapes, closed = timestep_shapes(observation_spec, info, num_envs), False

    def checked(action: Tree) -> Tree:
        if closed:
            raise UsageError("this environment has been closed")
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(action)):
            check_action(action_spec, action)
        return action

    @jax.jit
    def traced_reset(key: Array) -> tuple[Array, TimeStep]:
        return jnp.zeros((), jnp.int32), call(name, reset, shapes, key)

    @jax.jit
    def traced_step(key: Array, state: Array, action: Tree) -> tuple[Array, TimeStep]:
        action = batching.as_action(action_spec, action, num_envs)
        return state, call(name, lambda action: step(checked(action)), shapes, key, action)

    def close_once_idle() -> None:
        nonlocal closed
        jax.effects_barrier()
        closed = True
        close()

    return Env(
        num_envs=num_envs,
        observation_spec=observation_spec,
        action_spec=action_spec,
        reset=traced_reset,
        # Raised from inside a callback, the same errors would come wrapped in XLA's.
        step=lambda key, state, action: traced_step(key, state, checked(action)),
        close=close_once_idle,
        restorable=False,
    )


def timestep_shapes(observation_spec: Tree, info: dict[str, Any], num_envs: int) -> TimeStep:
    def blank() -> TimeStep:
        obs, flag = batching.zeros(observation_spec, num_envs), jnp.zeros(num_envs, bool)
        entries = batching.zeros(info, num_envs)
        return TimeStep(obs, obs, jnp.zeros(num_envs, jnp.float32), flag, flag, entries)

    return jax.eval_shape(blank)


def call(
    name: str, host: Callable[..., TimeStep], shapes: TimeStep, key: Array, *inputs: Tree
) -> TimeStep:
    """`host(*inputs)` from traced code, in order, with its result cast to `shapes`."""

    def on_host(*inputs: Tree) -> TimeStep:
        result = host(*jax.tree.map(np.array, inputs))
        return jax.tree.map(
            lambda like, leaf: np.asarray(leaf, like.dtype).reshape(like.shape), shapes, result
        )

    @jax.custom_batching.custom_vmap
    def unbatched(key: Array, *inputs: Tree) -> TimeStep:
        return io_callback(on_host, shapes, *inputs, ordered=True)

    @unbatched.def_vmap
    def refuse(*_: Any) -> Any:
        raise UsageError(
            f"{name} runs outside JAX, so it cannot be vmapped; "
            "raise num_envs, or make one environment for each seed"
        )

    return unbatched(key, *inputs)


def check_action(spec: Tree, action: Tree) -> None:
    """Refuses a discrete action that a simulator would use as an index out of bounds."""
    if isinstance(spec, Discrete) and not isinstance(action, dict):
        spaces.check_discrete("actions", spec, action)


def simulator_seeds(seed: int, num_envs: int) -> list[int]:
    """Each environment's seed. The usual seed + i would make runs 0 and 1 share them."""
    return (np.random.SeedSequence(seed).generate_state(num_envs) >> 1).tolist()
