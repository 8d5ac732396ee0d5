"""How hard XLA optimises a run's programs. Neither function may be called within another `jit`."""

import os
from collections.abc import Callable
from typing import Any

import jax

_LEVEL = "xla_backend_optimization_level"


def jit(function: Callable[..., Any], **options: Any) -> jax.stages.Wrapped:
    """On a CPU, the default level takes half as long again to compile, and runs no faster."""
    chosen = jax.config.values["jax_disable_most_optimizations"]
    chosen |= _LEVEL in os.environ.get("XLA_FLAGS", "")
    level = {_LEVEL: 2} if jax.default_backend() == "cpu" and not chosen else None
    return jax.jit(function, compiler_options=level, **options)


def jit_for_one_call(function: Callable[..., Any], **options: Any) -> jax.stages.Wrapped:
    """For a program without loops, where optimising would cost more than it saves."""
    return jax.jit(function, compiler_options={_LEVEL: 0}, **options)
