"""The settings that a sweep varies."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs.adapters import python_file
from intrinsic_control.experiment.storage import settings

_NOT_SWEPT = settings.MAY_DIFFER | {"seed", "num_seeds", "report_every"}


def _flag(text: str) -> bool:
    return bool(checks.choice("a flag", text, ["false", "true"]))


_READERS: dict[type, Callable[[str], Any]] = {
    float: float,
    int: settings.whole,
    bool: _flag,
    str: str,
}


def parse(sweep: Sequence[str] | Mapping[str, Any], config_type: type) -> dict[str, list[Any]]:
    """The values of each field, from "name=1,2" entries or from a mapping."""
    readers = {
        name: _READERS[plain]
        for name, kind in settings.kinds(config_type).items()
        for plain in _READERS
        if kind in (plain, plain | None) and name not in _NOT_SWEPT
    }
    if isinstance(sweep, Mapping):
        entries = [(name, np.atleast_1d(values).astype(str)) for name, values in sweep.items()]
    else:
        pairs = (entry.partition("=") for entry in np.atleast_1d(sweep).tolist())
        entries = [(name, np.array(text.split(","))) for name, _, text in pairs]
    grid: dict[str, list[Any]] = {}
    for name, texts in entries:
        spelled = name.strip().lstrip("-").replace("-", "_")
        name = [*readers][checks.choice("the swept setting", spelled, [*readers])]
        if any(not text.strip() or "," in text for text in texts):
            raise checks.UsageError(f"write a sweep as {name}=A,B, with a value between all commas")
        try:
            values = [readers[name](str(text).strip()) for text in texts]
        except ValueError as error:
            raise checks.UsageError(f"write a sweep as {name}=A,B: {error}") from error
        if any(map(python_file.is_reference, values)):  # A stored sweep would run it unasked.
            raise checks.UsageError("FILE.py:FUNCTION cannot be swept; start a run for each")
        if name in grid or not 0 < len(values) == len({str(x).casefold() for x in values}):
            raise checks.UsageError(f"sweep must name {name} once, with different values")
        grid[name] = values
    return dict(sorted(grid.items()))


def entries(grid: Mapping[str, list[Any]]) -> tuple[str, ...]:
    """The reverse of `parse`."""
    return tuple(f"{name}={','.join(map(str, values))}" for name, values in grid.items())


def with_values[Config](config: Config, values: Mapping[str, Any]) -> Config:
    """`config` with `values`, which may be traced, and so skip its checks."""
    changed = copy.copy(config)
    for name, value in values.items():
        object.__setattr__(changed, name, value)
    return changed
