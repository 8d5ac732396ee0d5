"""MuJoCo as a pure function of JAX arrays, which `vmap` turns into one batch on all cores."""

import importlib
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, devices
from intrinsic_control.types import Array

_START_TIME = 1.0


def simulator(model: Any, *, substeps: int) -> Callable[[Array, Array, Array], tuple[Array, Array]]:
    """Makes `(qpos, qvel, ctrl) -> (qpos, qvel)`, for a `model` whose actuators keep no state.

    Nothing stays on the host between calls, so states can be saved and stepped again. A simulation
    that diverges gives NaN.
    """
    mujoco, threads = checks.extra("mujoco"), devices.usable_cores()
    pool = importlib.import_module("mujoco.rollout").Rollout(nthread=threads if threads > 1 else 0)
    scratch = [mujoco.MjData(model) for _ in range(threads)]
    size, lock = model.nq + model.nv, threading.Lock()
    at_rest = np.concatenate([model.qpos0, np.zeros(model.nv + model.nu)])

    def on_host(inputs: Array) -> np.ndarray:
        rows = np.asarray(inputs, np.float64).reshape(-1, size + model.nu)
        # MuJoCo puts a state that is too large or not finite back to the model's default pose.
        sound = (np.abs(rows) < mujoco.mjMAXVAL).all(1)
        rows = np.where(sound[:, None], rows, at_rest)
        timed = np.pad(rows[:, :size], [(0, 0), (1, 0)], constant_values=_START_TIME)
        with lock:  # XLA may run two callbacks at once, and they would share `scratch`.
            states = pool.rollout(model, scratch, timed, rows[:, None, size:], nstep=substeps)[0]
        # If that happens on the way, the clock is put back too, or stops.
        sound &= states[:, -1, 0] > _START_TIME + (substeps - 0.5) * model.opt.timestep
        states = np.where(sound[:, None], states[:, -1, 1:], np.nan)
        return states.astype(np.float32).reshape(*inputs.shape[:-1], size)

    def call(inputs: Array) -> Array:
        like = jax.ShapeDtypeStruct((*inputs.shape[:-1], size), np.float32)
        return jax.pure_callback(on_host, like, inputs, vmap_method="broadcast_all")

    simulate = jax.custom_batching.custom_vmap(call)

    @simulate.def_vmap
    def in_batch(count: int, batched: list[bool], inputs: Array) -> tuple[Array, bool]:
        shared = devices.batch_spans_hosts() and count % jax.sharding.get_abstract_mesh().size == 0
        return (devices.on_own_rows(call) if shared else call)(inputs), True

    def step(qpos: Array, qvel: Array, ctrl: Array) -> tuple[Array, Array]:
        state = simulate(jnp.concatenate([qpos, qvel, ctrl], dtype=jnp.float32))
        return state[: model.nq], state[model.nq :]

    return step
