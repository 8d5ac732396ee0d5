"""A user's environment, named as FILE.py:FUNCTION."""

import filecmp
import hashlib
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from types import ModuleType
from typing import Any

import numpy as np

from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs.adapters.seeds import Seeds, each_seed, simulator_count, simulator_seeds
from intrinsic_control.types import Env


def is_reference(name: Any) -> bool:
    """Whether `name` is like FILE.py:FUNCTION, so that building it would run that file."""
    return isinstance(name, str) and _split(name)[0].lower().endswith(".py")


def absolute(reference: str) -> str:
    """`reference` as it holds in any working directory. The file is not opened."""
    file, function = _split(reference)
    path = Path(os.path.expanduser(file))
    # Only the folder is resolved, since a link's target need not end in .py.
    return f"{path.parent.resolve() / path.name}:{function}"


def has_moved(old: str, new: str) -> bool:
    """Whether `new` is `old` in another folder: the names of the file and of the function are the
    same, and the old file is gone or equal."""
    (old_file, old_function), (new_file, new_function) = _split(old), _split(new)
    # Windows' paths split at either slash, so a run may come from another system.
    names = PureWindowsPath(old_file).name, PureWindowsPath(new_file).name
    if old_function != new_function or names[0] != names[1]:
        return False
    try:
        return filecmp.cmp(old_file, new_file, shallow=False)
    except OSError, ValueError:  # If the new one is missing, `build` says so.
        return True


def build(reference: str, *, num_envs: int, seed: Seeds, **options: Any) -> Env:
    """`FUNCTION(num_envs=..., seed=..., **options)`, whose seed is an integer below 2**32.

    With a sweep's seeds it gets the first. Only if that gives simulators outside JAX is it called
    again with the tuple of them all, since each run then needs simulators of its own.
    """
    simulator_count(seed, num_envs)  # It refuses a bad count or seed.
    function, seeds = _function(reference), tuple(map(_in_32_bits, each_seed(seed)))
    try:
        inspect.signature(function).bind(num_envs=num_envs, seed=seed, **options)
    except TypeError as error:
        keywords = ", ".join(["num_envs", "seed", *options])
        raise UsageError(f"{reference} must take the keywords {keywords}: {error}") from error

    env = _checked(reference, function(num_envs=num_envs, seed=seeds[0], **options), num_envs)
    if env.restorable or np.ndim(seed) == 0:
        return env
    env.close()
    try:
        return _checked(reference, function(num_envs=num_envs, seed=seeds, **options), num_envs)
    except TypeError as error:
        raise UsageError(
            f"{reference} makes simulators outside JAX, so in a sweep its seed is a tuple, to be "
            f"passed as it is to envs.from_gymnasium or envs.from_envpool: {error}"
        ) from error


def _split(reference: str) -> tuple[str, str]:
    """At the last colon, since a path may hold others."""
    file, _, function = reference.strip().rpartition(":")
    return file, function


def _in_32_bits(seed: int) -> int:
    """Evaluation's seeds are larger. NumPy would refuse them, and JAX cut them to a run's own."""
    return int(seed) if seed < 2**32 else simulator_seeds(seed, 1)[0]


def _function(reference: str) -> Callable[..., Any]:
    file, name = _split(absolute(reference))
    module = _module(Path(file))
    if not callable(function := vars(module).get(name)):
        own = [
            own_name
            for own_name, x in vars(module).items()
            if inspect.isfunction(x) and x.__module__ == module.__name__
        ]
        raise UsageError(f"{file} has no function {name!r}; it has {', '.join(own) or 'none'}")
    return function


def _module(path: Path) -> ModuleType:
    """Runs the file once, or again if it has changed, under a name that hides no other module."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"{path} cannot be read ({error.strerror}); give the file's path in full, or from the "
            "working directory"
        ) from error
    name = f"_env_{hashlib.sha256(os.fsencode(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        # As for a script, its siblings can be imported, also later from inside its functions.
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.insert(0, folder)
        module = sys.modules[name] = ModuleType(name)  # Dataclasses look their module up there.
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _checked(reference: str, env: Any, num_envs: int) -> Env:
    if not isinstance(env, Env):
        raise UsageError(
            f"{reference} returned {type(env).__name__}, not an Env; make one with "
            "envs.from_functions, from_world, from_gymnasium or from_gymnax"
        )
    if env.num_envs != num_envs:
        env.close()
        raise UsageError(
            f"{reference} was asked for {num_envs} environments, but made {env.num_envs}; pass its "
            "num_envs on"
        )
    return env
