"""Averages the numbers that a simulator reports as its episodes end."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from intrinsic_control.envs import host_arrays

_MOST_NAMES = 256  # A simulator may make up new names for ever.


class Tally:
    """For each of several runs. Nested names are joined by slashes. An episode that lacks a name
    counts as 0, since many simulators mention only a success."""

    def __init__(self, runs: int) -> None:
        self._sums: list[dict[str, float]] = [defaultdict(float) for _ in range(runs)]
        self._episodes, self._lock = [0] * runs, threading.Lock()

    def add(self, run: int, info: Any) -> None:
        with self._lock:  # Each of a host's devices has a thread.
            sums = self._sums[run]
            self._episodes[run] += 1
            for name, value in _numbers(info, ""):
                if name in sums or len(sums) < _MOST_NAMES:
                    sums[name] += value

    def take(self) -> list[dict[str, float]]:
        """The means since the last call."""
        pairs = zip(self._sums, self._episodes, strict=True)
        means = [{name: sums[name] / count for name in sums} for sums, count in pairs]
        self._sums, self._episodes = [defaultdict(float) for _ in means], [0] * len(means)
        return means


def _numbers(value: Any, name: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        for own, part in value.items():
            yield from _numbers(part, f"{name}/{own}" if name else str(own))
    elif isinstance(value, set | frozenset):  # Such as the rooms that were visited.
        yield name, len(value)
    elif isinstance(value, int | float) or np.prod(getattr(value, "shape", 0)) == 1:
        array = host_arrays.to_numpy(value)
        if array.dtype.kind in "biuf" and abs(float(array.item())) < 1e30:
            yield name, float(array.item())
