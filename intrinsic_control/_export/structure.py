"""Trees of specs as JSON."""

from collections import namedtuple
from dataclasses import fields
from typing import Any, get_args

import numpy as np

from intrinsic_control._core.masks import Restricted
from intrinsic_control._core.specs import Spec
from intrinsic_control.envs.task_env import TaskAction
from intrinsic_control.types import Tree

_SPECS = {kind.__name__: kind for kind in get_args(Spec)}
_RECORDS = {kind.__name__: kind for kind in (TaskAction, Restricted)}


def as_json(spec: Tree) -> Any:
    if spec is None:
        return None
    if isinstance(spec, dict):
        return {"dict": [[name, as_json(part)] for name, part in spec.items()]}
    if isinstance(spec, tuple | list):
        found = {"kind": type(spec).__name__, "parts": [as_json(part) for part in spec]}
        return found | {"fields": getattr(spec, "_fields", None)}
    if not isinstance(spec, Spec):
        raise TypeError(f"a {type(spec).__name__} in a space is no dict, tuple or spec")
    values = {field.name: _plain(field.name, getattr(spec, field.name)) for field in fields(spec)}
    return {"spec": type(spec).__name__, "values": values}


def from_json(found: Any) -> Tree:
    if found is None:
        return None
    if "dict" in found:
        return {name: from_json(part) for name, part in found["dict"]}
    if "spec" in found:
        readers: dict[str, Any] = {"shape": tuple, "dtype": np.dtype}
        readers |= dict.fromkeys(["low", "high"], np.asarray)
        values = {name: readers.get(name, lambda x: x)(x) for name, x in found["values"].items()}
        return _SPECS[found["spec"]](**values)
    kind, parts = found["kind"], [from_json(part) for part in found["parts"]]
    if found["fields"] is None:
        return parts if kind == "list" else tuple(parts)
    return (_RECORDS.get(kind) or namedtuple(kind, found["fields"]))(*parts)


def _plain(name: str, value: Any) -> Any:
    if name == "dtype":
        return np.dtype(value).name
    array = np.asarray(value)
    uniform = name in ("low", "high") and array.size and (array == array.flat[0]).all()
    return array.flat[0].item() if uniform else array.tolist()
