"""Checks the options of a task against its defaults."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from intrinsic_control._core.checks import UsageError


def typed_like(defaults: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, with 1e3 as 1000 unless its default is a float. Where the default is a number,
    text, None and NaN are refused."""

    def typed(name: str, value: Any) -> Any:
        default = defaults.get(name)
        missing = value is None or (isinstance(value, float) and np.isnan(value))
        if isinstance(default, Real) and (missing or isinstance(value, str)):
            raise UsageError(f"{name} must be like its default, {default!r}, but is {value!r}")
        whole = isinstance(value, float) and value.is_integer()
        return int(value) if whole and isinstance(default, Integral | None) else value

    return {name: typed(name, value) for name, value in options.items()}


def known(task: str, defaults: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`typed_like`, for a `task` whose options all have `defaults`."""
    if unknown := sorted(options.keys() - defaults.keys()):
        raise UsageError(
            f"{task} takes no {', '.join(unknown)}; it takes {', '.join(sorted(defaults))}"
        )
    return typed_like(defaults, options)
