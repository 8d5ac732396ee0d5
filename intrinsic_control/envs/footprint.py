"""Refuses a batch of environments that would not fit in memory, before it is built."""

from collections.abc import Callable

import psutil

from intrinsic_control._core import devices

_HARMLESS = 2**27  # Bytes for which no device is asked, since asking starts JAX's backend.
_MEASURABLE = 2**25  # Growth of the process that stands clear of the allocator's noise.
_SAMPLED_SHARE = 16


def require_room(count: int, bytes_each: float, *, on_host: bool = False) -> None:
    """Refuses `count` environments if they would not fit."""
    if count * bytes_each > _HARMLESS:
        what, mend = f"a batch of {count:,} environments", "use fewer environments or seeds"
        devices.require_memory(int(count * bytes_each), what=what, mend=mend, on_host=on_host)


def sample_within_room[Sample](count: int, build: Callable[[int], Sample]) -> list[Sample]:
    """Simulators do not state their size, so this weighs growing samples from `build(size)`, and
    refuses `count` by their weight. It returns the samples: a sixteenth of `count` at most."""
    if count < 16 * _SAMPLED_SHARE:
        return []
    samples, process = [build(1)], psutil.Process()  # The first also loads what all of them share.
    before, weighed, size = process.memory_info().rss, 0, 2
    while weighed + size < count // _SAMPLED_SHARE:
        samples.append(build(size))
        weighed, size = weighed + size, 2 * size
        if (growth := process.memory_info().rss - before) > _MEASURABLE:
            require_room(count, growth / weighed, on_host=True)
            break
    return samples
