"""Finds a task by the name that a user gives on the command line."""

import ast
import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from intrinsic_control._core import checks
from intrinsic_control.envs.adapters import (
    envpool_adapter,
    playground_adapter,
    python_file,
    task_options,
    xminigrid_adapter,
)
from intrinsic_control.envs.adapters.craftax_adapter import craftax_classic
from intrinsic_control.envs.adapters.gymnax_adapter import from_gymnax
from intrinsic_control.envs.adapters.seeds import Seeds
from intrinsic_control.envs.task_env import TaskEnv
from intrinsic_control.envs.worlds.arena.tasks import arena
from intrinsic_control.envs.worlds.four_rooms import four_rooms
from intrinsic_control.envs.worlds.hook.tasks import hook_robot
from intrinsic_control.envs.worlds.key_door import key_door
from intrinsic_control.envs.worlds.objects.tasks import object_world
from intrinsic_control.envs.worlds.point_mass import point_mass
from intrinsic_control.envs.worlds.stochastic_chain import stochastic_chain
from intrinsic_control.envs.wrappers.goal_envs import tasks_in_turn
from intrinsic_control.types import Env

_BUILT_IN: dict[str, Callable[..., Env]] = {
    "arena": arena,
    "hook": hook_robot,
    "objects": object_world,
    "KeyDoor": key_door,
    "FourRooms": four_rooms,
    "Chain": stochastic_chain,
    "PointMass": point_mass,
    "Craftax-Classic": craftax_classic,
}
# Each library's module, and its tasks. A name without a library is looked for in this order.
_LIBRARIES: dict[str, tuple[str, Callable[[], Sequence[str]]]] = {
    "gymnax": ("gymnax", lambda: checks.extra("gymnax").registered_envs),
    "envpool": ("envpool", lambda: checks.extra("envpool").list_all_envs()),
    "xminigrid": ("xminigrid", xminigrid_adapter.names),
    "playground": ("mujoco_playground", playground_adapter.names),
}


def make(name: str, *, num_envs: int, seed: Seeds, action_repeat: int = 1, **options: Any) -> Env:
    """A built-in task (arena, hook, objects, KeyDoor, FourRooms, Chain, PointMass) or
    Craftax-Classic, or else the task of that name in gymnax, envpool, xminigrid or playground.
    "envpool:NAME" and so on say which is meant.

    "FILE.py:FUNCTION" runs that file, and gives `FUNCTION(num_envs=..., seed=...)`. Its seed is one
    integer, unless there are several seeds and the simulators live outside JAX.

    `options` go to the task's maker, as does an `action_repeat` other than 1; Atari games start
    from `STANDARD_ATARI`. A `TaskEnv` comes wrapped by `tasks_in_turn`.
    """
    env = _build(name, num_envs, seed, action_repeat, options)
    return tasks_in_turn(env) if isinstance(env, TaskEnv) else env


def make_tasks(
    name: str,
    *,
    num_envs: int,
    seed: Seeds,
    action_repeat: int = 1,
    shuffle_seed: int | None = None,
    **options: Any,
) -> TaskEnv:
    """As `make`, for an agent that chooses its own tasks: the `TaskEnv` of arena, hook, objects or
    FILE.py:FUNCTION as it is. The maker gets `shuffle_seed` unless that is None."""
    if shuffle_seed is not None:
        options["shuffle_seed"] = shuffle_seed
    env = _build(name, num_envs, seed, action_repeat, options)
    if not isinstance(env, TaskEnv):
        env.close()
        raise checks.UsageError(
            f"{name} offers no tasks to choose from; give a TaskEnv, as envs.with_tasks makes"
        )
    return env


def parse_options(pairs: Sequence[str], **defaults: Any) -> dict[str, Any]:
    """Options for `make` from a command line's name=value pairs, whose values are Python's. With
    `defaults`, it gives all of those, and refuses other names and types."""
    try:
        found = {name: ast.literal_eval(value) for name, value in (x.split("=", 1) for x in pairs)}
    except (ValueError, SyntaxError) as error:
        raise checks.UsageError(f"options must be like size=20 or mode='x', not {pairs}") from error
    if taken := found.keys() & {"name", "seed", "num_envs", "action_repeat"}:
        raise checks.UsageError(f"{', '.join(taken)} is no option of the task; see --help")
    return defaults | task_options.known("the task", defaults, found) if defaults else found


def full_name(name: str) -> str:
    """`name` with its source, or with its file's whole path, so that neither another extra nor
    another working directory can change what it means."""
    source, task = _find(name)
    return f"{source}:{task}" if source in _LIBRARIES else task


def is_atari(name: str) -> bool:
    """Whether `name` is a game that takes the Atari presets."""
    source, task = _find(name)
    return source == "envpool" and envpool_adapter.is_atari(task)


def _build(
    name: str, num_envs: int, seed: Seeds, action_repeat: int, options: dict[str, Any]
) -> Env:
    source, task = _find(name)
    if action_repeat != 1:
        if source in _LIBRARIES.keys() - {"playground"}:
            raise checks.UsageError(f"{task} takes no action_repeat; leave it at 1")
        options = {**options, "action_repeat": action_repeat}
    if source == "file":
        return python_file.build(task, num_envs=num_envs, seed=seed, **options)
    if source == "gymnax":
        return from_gymnax(task, num_envs=num_envs, **options)
    if source == "xminigrid":
        return xminigrid_adapter.from_xminigrid(task, num_envs=num_envs, **options)
    if source == "playground":
        return playground_adapter.from_playground(task, num_envs=num_envs, **options)
    if source == "envpool":
        usual = envpool_adapter.STANDARD_ATARI if envpool_adapter.is_atari(task) else {}
        return envpool_adapter.from_envpool(
            task, num_envs=num_envs, seed=seed, **{**usual, **options}
        )
    parameters = inspect.signature(_BUILT_IN[task]).parameters
    defaults = {name: x.default for name, x in parameters.items() if name != "num_envs"}
    return _BUILT_IN[task](num_envs=num_envs, **task_options.known(task, defaults, options))


def _seems_to_lack(task: str, source: str) -> bool:
    """Importing gymnax takes longer than building a simulator, so its list is first skimmed."""
    if source != "gymnax" or source in sys.modules:
        return False
    listing = Path(getattr(find_spec(source), "origin", "")).with_name("registration.py")
    return listing.exists() and task.casefold() not in listing.read_text("utf-8").casefold()


def _find(name: str) -> tuple[str, str]:
    """Where the task comes from ("file", "built-in" or a library), and its name."""
    if python_file.is_reference(name):
        return "file", python_file.absolute(name)
    if name.strip().lower().endswith(".py"):
        raise checks.UsageError(f"name a function of the file, as in {name.strip()}:make_env")
    source, _, task = name.strip().rpartition(":")
    if source:
        if source.casefold() not in _LIBRARIES:
            raise checks.UsageError(
                f"{name!r} is none of {':NAME, '.join(_LIBRARIES)}:NAME and FILE.py:FUNCTION"
            )
        return source.casefold(), task
    known: list[str] = []
    installed = [source for source, (module, _) in _LIBRARIES.items() if find_spec(module)]
    for source in ("built-in", *sorted(installed, key=partial(_seems_to_lack, task))):
        names = _BUILT_IN if source == "built-in" else _LIBRARIES[source][1]()
        folded = {name.casefold(): name for name in names}
        if task.casefold() in folded:
            return source, task if task in names else folded[task.casefold()]
        known += names
    hints = [
        f"did you mean {near}?" for near in envpool_adapter.similar_names(task, known, count=1)
    ]
    hints += [
        f"The {extra} extra is not installed." for extra in _LIBRARIES if extra not in installed
    ]
    raise checks.UsageError(" ".join([f"no task is called {task!r};", *hints]).rstrip(";"))
