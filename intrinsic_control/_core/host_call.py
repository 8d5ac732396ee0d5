"""An ordered callback on NumPy's arrays.

`io_callback` turns its arguments into JAX's arrays and back, which takes 130 µs where the call
itself takes 10: as long as a step of 30 small simulators.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback
from jax.extend import core
from jax.interpreters import mlir

from intrinsic_control.types import Array

Host = Callable[..., Sequence[np.ndarray]]
_primitive = core.Primitive("host_callback")
_primitive.multiple_results = True


def call(host: Host, like: Sequence[jax.ShapeDtypeStruct], *arrays: Array) -> list[Array]:
    """`host(*arrays)`, whose results are `like` these, in order with `io_callback`'s ordered calls.
    Inside `shard_map`, each device calls it. The arrays are only lent for the call."""
    return _primitive.bind(*arrays, host=host, like=tuple(like))


@cache
def _effect() -> core.Effect:
    (ordered,) = jax.make_jaxpr(lambda: io_callback(print, None, ordered=True))().effects
    return ordered


def _shapes(*_: Any, host: Host, like: Sequence[Any]) -> tuple[list[Any], set[core.Effect]]:
    return [jax.core.ShapedArray(x.shape, x.dtype) for x in like], {_effect()}


def _plain(*arrays: Array, host: Host, like: Sequence[Any]) -> Sequence[Array]:
    return io_callback(lambda *xs: host(*map(np.asarray, xs)), like, *arrays, ordered=True)


def _lowered(context: Any, *operands: Any, host: Host, like: Sequence[Any]) -> Any:
    if getattr(context.module_context.axis_context, "num_devices", 1) > 1:
        # Only `io_callback` can give the call to one device of several.
        return mlir.lower_fun(_plain)(context, *operands, host=host, like=like)
    token, shapes = context.tokens_in.get(_effect()), (context.avals_in, context.avals_out)
    results, token, _ = mlir.emit_python_callback(
        context, host, token, operands, *shapes, has_side_effect=True
    )
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({_effect(): token})))
    return results


_primitive.def_effectful_abstract_eval(_shapes)
_primitive.def_impl(_plain)
mlir.register_lowering(_primitive, _lowered, cacheable=False)
