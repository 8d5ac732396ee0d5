"""The values of settings, as people type them and as `run.json` holds them."""

import dataclasses
import enum
import json
import math
import types
import typing
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import PurePath
from typing import Any

import jax
import numpy as np

from intrinsic_control._core.checks import UsageError

OF_ONE_CALL = {"out", "evaluate", "draw", "data_parallel", "distributed", "cluster", "wandb"}
"""The settings that a resumed run does not take from `run.json`."""
MAY_DIFFER = OF_ONE_CALL | {"steps", "checkpoint_seconds", "from_preset"}
MAY_DIFFER |= {"tensorboard", "figure_format", "figure_size"}
"""These choose how far and where a run goes, never what it computes."""


def _kinds(config_type: type) -> dict[str, Any]:
    hints: dict[str, Any] = {}
    for base in reversed(config_type.__mro__):
        with suppress(NameError):  # A class that names its types in strings may hide some.
            hints |= typing.get_type_hints(base)
    return {x.name: hints.get(x.name, x.type) for x in dataclasses.fields(config_type) if x.init}


kinds: Callable[[type], dict[str, Any]] = cache(_kinds)
"""The type of each setting that a configuration's constructor takes."""


def whole(number: Any, name: str = "the value") -> int:
    """An integer, however it is written.

    >>> whole("2.5e5"), whole("1_000"), whole(1e6)
    (250000, 1000, 1000000)
    """
    with suppress(ValueError, ArithmeticError):
        if math.isfinite(float(number)) and (exact := Decimal(number)) == int(exact):
            return int(exact)
    raise UsageError(f"{name} must be an integer, but is {number}")


def plain(name: str, value: Any, kind: Any) -> Any:
    """`value` with Python's numbers for NumPy's, and an `int` wherever `kind` asks for one."""
    choices = _choices(kind)
    is_array = isinstance(value, np.generic | np.ndarray | jax.Array)
    if is_array and not isinstance(value, jax.core.Tracer):
        if value.ndim == 0:
            value = _number(value)
        elif any(typing.get_origin(choice) is tuple for choice in choices):
            value = tuple(value)
    if type(value) in (tuple, list):
        pairs = zip(value, _item_kinds(kind, len(value)), strict=True)
        return type(value)(plain(name, *pair) for pair in pairs)
    if isinstance(value, float) and int in choices and float not in choices:
        return whole(value, name)
    return value


def as_json(settings: dict[str, Any]) -> dict[str, Any]:
    """What JSON has no form for, such as a path or an infinity, becomes text."""

    def other(value: Any) -> Any:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.asdict(value)
        return _number(value) if isinstance(value, np.generic) else str(value)

    return json.loads(json.dumps(settings, default=other), parse_constant=str)


def from_json(value: Any, kind: Any) -> Any:
    """The reverse of `as_json`, for one setting."""
    choices = _choices(kind)
    if isinstance(value, list):
        items = map(from_json, value, _item_kinds(kind, len(value)), strict=True)
        return list(items) if list in [typing.get_origin(x) or x for x in choices] else tuple(items)
    for choice in choices:
        if isinstance(value, dict) and typing.get_origin(choice) is dict:
            key_kind, item_kind = typing.get_args(choice)
            return {from_json(k, key_kind): from_json(x, item_kind) for k, x in value.items()}
        if not isinstance(choice, type) or str in choices:
            continue
        if isinstance(value, dict) and dataclasses.is_dataclass(choice):
            own = kinds(choice)
            return choice(
                **{name: from_json(value[name], own[name]) for name in own & value.keys()}
            )
        if issubclass(choice, enum.Enum):
            return next((x for x in choice if value in (str(x), x.value)), value)
        if isinstance(value, str) and choice is bool:
            return value == "True"
        if isinstance(value, str) and issubclass(choice, int | float | PurePath):
            with suppress(ValueError):
                return choice(value)
    return value


def same(stored: Any, given: Any) -> bool:
    """Of two values in JSON. Format 1 holds NumPy's numbers as text."""
    if isinstance(stored, list) and isinstance(given, list):
        return len(stored) == len(given) and all(map(same, stored, given, strict=True))
    return stored == given or (isinstance(given, int | float) and stored == str(given))


def _number(scalar: Any) -> Any:
    # By way of its digits, float32's 0.1 stays 0.1.
    scalar = np.asarray(scalar)[()]
    return float(str(scalar)) if isinstance(scalar, np.floating) else np.asarray(scalar).item()


def _choices(kind: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return typing.get_args(kind) if is_union else (kind,)


def _item_kinds(kind: Any, count: int) -> list[Any]:
    for choice in _choices(kind):
        items = [item for item in typing.get_args(choice) if item is not Ellipsis]
        if len(items) in (1, count):
            return items * count if len(items) == 1 else items
    return [Any] * count
