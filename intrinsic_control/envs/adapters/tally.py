"""Averages the numbers that a simulator reports as its episodes end."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_MOST_NAMES = 256  # A simulator may make up new names for ever.


class Tally:
    """For each of several runs. Nested names are joined by slashes."""

    def __init__(self, runs: int) -> None:
        self._sums: list[dict[str, float]] = [defaultdict(float) for _ in range(runs)]
        self._counts: list[Counter[str]] = [Counter() for _ in range(runs)]

    def add(self, run: int, info: Any) -> None:
        sums = self._sums[run]
        for name, value in _numbers(info, ""):
            if name in sums or len(sums) < _MOST_NAMES:
                sums[name] += value
                self._counts[run][name] += 1

    def take(self) -> list[dict[str, float]]:
        """The means since the last call."""
        pairs = [*zip(self._sums, self._counts, strict=True)]
        means = [{name: sums[name] / counts[name] for name in sums} for sums, counts in pairs]
        for sums, counts in pairs:
            sums.clear()
            counts.clear()
        return means


def _numbers(value: Any, name: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        for own, part in value.items():
            yield from _numbers(part, f"{name}/{own}" if name else str(own))
    elif isinstance(value, set | frozenset):  # Such as the rooms that were visited.
        yield name, len(value)
    elif isinstance(value, int | float | np.generic | np.ndarray):
        array = np.asarray(value)
        if array.size == 1 and array.dtype.kind in "biuf" and abs(float(array.item())) < 1e30:
            yield name, float(array.item())
