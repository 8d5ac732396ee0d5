"""What the machine offers, and how one run's batches are shared among its devices."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import jax
import psutil
from jax.sharding import PartitionSpec

from intrinsic_control._core import checks
from intrinsic_control.types import Array, Tree

BATCH_AXIS = "batch"
"""Training is data-parallel under a mesh that has an `Auto` axis of this name."""


def shard(batch: Tree, *, axis: int = 0) -> Tree:
    """Shares `axis` of each leaf among the devices of a data-parallel run. No value changes, and
    the compiler adds the sums over devices that the code after it needs."""
    count = jax.sharding.get_abstract_mesh().shape.get(BATCH_AXIS, 1)

    def place(leaf: Array) -> Array:
        if jax.numpy.ndim(leaf) <= axis or leaf.shape[axis] % count:
            return leaf
        return jax.lax.with_sharding_constraint(leaf, PartitionSpec(*[None] * axis, BATCH_AXIS))

    return jax.tree.map(place, batch) if count > 1 else batch


def everywhere(tree: Tree) -> Tree:
    """Gives all of each leaf to each device of the program's mesh, if it has several."""
    several = jax.sharding.get_abstract_mesh().size > 1
    return jax.lax.with_sharding_constraint(tree, PartitionSpec()) if several else tree


def batch_spans_hosts() -> bool:
    """Whether the code that is being traced shares one run's batch among several hosts."""
    mesh = jax.sharding.get_abstract_mesh()
    return hosts() > 1 and BATCH_AXIS in mesh.shape and not mesh.manual_axes


def on_own_rows(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """Has each device of such a run call `function` on its part of the first axis."""
    own = PartitionSpec(BATCH_AXIS)
    return jax.shard_map(function, in_specs=own, out_specs=own, check_vma=False)


def require_memory(size: int, *, what: str, mend: str, on_host: bool = False) -> None:
    """Refuses `size` more bytes if one device cannot hold them, or with `on_host` the machine.

    CPU devices share the machine's memory, as far as a container or `ulimit` lets them.
    """
    stats = None if on_host else jax.local_devices()[0].memory_stats()
    memory = stats["bytes_limit"] if stats else _host_memory()
    if size > memory:
        needed, room = (f"{each / 1e9:,.1f} GB" for each in (size, memory))
        raise checks.UsageError(f"{what} needs {needed}, but there is room for {room}; {mend}")


def hosts() -> int:
    """How many processes share the work. Unlike `jax.process_count`, it starts no lone backend."""
    return jax.process_count() if jax.distributed.is_initialized() else 1


def usable_cores() -> int:
    """The cores that this process may run on, which can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _host_memory() -> int:
    limits = [psutil.virtual_memory().total, *_cgroup_limits()]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in [(psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)]:
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(max(limit - taken, 0))
    return min(limits)


def _cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Of the process's control group and of those above it, in both of Linux's layouts."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        own = Path(group.lstrip("/"))
        for each in (own, *own.parents):
            with suppress(OSError, ValueError):  # It may be hidden, or say "max".
                yield int((root / "sys/fs/cgroup" / mount / each / name).read_text())
