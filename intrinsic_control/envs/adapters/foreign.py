"""Runs other libraries' JAX code under the settings that it was written for."""

import contextlib
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from intrinsic_control.types import Tree


@contextlib.contextmanager
def usual_settings() -> Iterator[None]:
    with jax.enable_x64(False), jax.numpy_rank_promotion("allow"):
        yield


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """For imports and constructors, whose arrays must not become tracers."""
    with usual_settings(), jax.ensure_compile_time_eval():
        yield


def strongly_typed(state: Tree) -> Tree:
    """Python's numbers would be weakly typed, unlike the same fields after a step."""
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state)


def typed_as(before: Tree, state: Tree) -> Tree:
    return jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), before, state)
