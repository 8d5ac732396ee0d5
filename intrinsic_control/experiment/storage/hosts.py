"""Keeps the processes of a run on several hosts in step."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental import multihost_utils

from intrinsic_control._core.checks import UsageError
from intrinsic_control.types import ArrayLike


def is_first() -> bool:
    """Whether this process writes what all share."""
    return jax.process_index() == 0


def highest(values: ArrayLike) -> np.ndarray:
    """The largest of each whole number over all processes, which must all call this."""
    values = np.asarray(values, np.int64)
    if jax.process_count() == 1:
        return values
    halves = np.array(np.divmod(values, 2**31), np.int32)  # JAX would drop the upper 32 bits.
    gathered = multihost_utils.process_allgather(halves).astype(np.int64)
    return (gathered[:, 0] * 2**31 + gathered[:, 1]).max(0)


@contextmanager
def together() -> Iterator[None]:
    """Waits for all processes at the end of the block. If one has failed, all stop."""
    try:
        yield
    except Exception, KeyboardInterrupt:
        highest(jax.process_index())
        raise
    if (failed := highest(-1)) >= 0:
        raise UsageError(f"process {failed} has stopped; its output says why")
