"""Flax NNX modules as networks."""

from collections.abc import Callable
from typing import Any

from intrinsic_control._core import checks
from intrinsic_control.types import Array, Network, Tree


def from_nnx(make: Callable[[Any], Any]) -> Network:
    """The module that `make(rngs)` builds. It may keep no state but its parameters."""
    from flax import nnx  # Slow to import.

    if isinstance(make, nnx.Module):
        raise checks.UsageError("make must build the module, as in lambda rngs: Net(rngs)")
    blank = nnx.eval_shape(lambda: make(nnx.Rngs(0)))
    structure, others = nnx.graphdef(blank), nnx.state(blank, nnx.Not(nnx.Param))
    if kept := ["/".join(map(str, path)) for path, _ in nnx.to_flat_state(others)]:
        raise checks.UsageError(
            f"the module keeps state in {', '.join(kept[:3])}, which no learner would update; "
            "leave out batch norm and dropout"
        )

    def init(key: Array, *inputs: Tree) -> Tree:
        return nnx.to_pure_dict(nnx.state(make(nnx.Rngs(key)), nnx.Param))

    return Network(init, lambda params, *inputs: nnx.merge(structure, params)(*inputs))
