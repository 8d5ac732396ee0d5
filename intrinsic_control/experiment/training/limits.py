"""Refuses a job that is too large, before anything of its size is built."""

import math

import jax
import numpy as np

from intrinsic_control._core import devices
from intrinsic_control._core.checks import UsageError
from intrinsic_control.types import Env

MEND = "use fewer environments, a shorter unroll, smaller networks or a smaller replay"
_MOST_ITERATIONS = 2**31 - 1


def check_steps(steps: int, steps_per_iteration: int) -> None:
    if steps > (most := _MOST_ITERATIONS * steps_per_iteration):
        raise UsageError(
            f"steps is {steps:,}, but a run has fewer than 2**31 iterations, which here make "
            f"{most:,} steps; lower it, or use more environments or a longer unroll"
        )


def step_bytes(env: Env) -> int:
    """The least that one step of all environments takes: two observations and a reward."""
    specs = jax.tree.leaves(env.observation_spec)
    each = sum(math.prod(x.shape) * min(np.dtype(x.dtype).itemsize, 4) for x in specs)
    return env.num_envs * (2 * each + 4)


def check_trajectory(env: Env, unroll_length: int, *, shared: bool) -> None:
    """It needs no tracing, which sizes beyond 32 bits can break."""
    sharers = jax.device_count() if shared or jax.process_count() > 1 else 1
    what = f"an unroll of {unroll_length:,} steps in {env.num_envs:,} environments"
    size = unroll_length * step_bytes(env) // sharers
    devices.require_memory(size, what=what, mend="use fewer environments or a shorter unroll")


def compiled_bytes(program: jax.stages.Compiled, local_devices: int = 1) -> int:
    """What a call takes on one device, or on all CPU devices together; 0 if XLA does not say."""
    if (found := program.memory_analysis()) is None:
        return 0
    size = found.argument_size_in_bytes + found.temp_size_in_bytes
    size += found.output_size_in_bytes - found.alias_size_in_bytes
    return size * (local_devices if jax.default_backend() == "cpu" else 1)
