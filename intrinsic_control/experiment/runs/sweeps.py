"""The settings that a sweep varies."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.experiment.storage import settings

Config = TypeVar("Config")


def parse(sweep: Sequence[str] | Mapping[str, Any], config_type: type) -> dict[str, list[float]]:
    """The values of each float field, from "name=1,2" entries or from a mapping."""
    floats = [
        name
        for name, kind in settings.kinds(config_type).items()
        if kind in (float, float | None) and name != "checkpoint_seconds"
    ]
    if isinstance(sweep, Mapping):
        entries = [(name, np.atleast_1d(values).astype(str)) for name, values in sweep.items()]
    else:
        pairs = (entry.partition("=") for entry in np.atleast_1d(sweep).tolist())
        entries = [(name, np.array(text.split(","))) for name, _, text in pairs]
    grid: dict[str, list[float]] = {}
    for name, texts in entries:
        spelled = name.strip().lstrip("-").replace("-", "_")
        name = floats[checks.choice("only floats can be swept, and the name", spelled, floats)]
        try:
            values = [float(text) for text in texts]
        except ValueError as error:
            raise checks.UsageError(f"write a sweep as {name}=0.1,0.2: {error}") from error
        if name in grid or not 0 < len(values) == len(set(values)):
            raise checks.UsageError(f"sweep must name {name} once, with different values")
        grid[name] = values
    return dict(sorted(grid.items()))


def with_values(config: Config, values: Mapping[str, Any]) -> Config:
    """`config` with `values`, which may be traced, and so skip its checks."""
    changed = copy.copy(config)
    for name, value in values.items():
        object.__setattr__(changed, name, value)
    return changed
