"""Finds a task by the name that a user gives on the command line."""

import ast
import difflib
import inspect
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from intrinsic_control._core import checks
from intrinsic_control.envs.adapters.envpool_adapter import from_envpool, usual_options
from intrinsic_control.envs.adapters.gymnax_adapter import from_gymnax
from intrinsic_control.envs.adapters.hosted import Seeds
from intrinsic_control.envs.adapters.task_options import typed_like
from intrinsic_control.envs.worlds.arena.tasks import arena
from intrinsic_control.envs.worlds.four_rooms import four_rooms
from intrinsic_control.envs.worlds.hook.tasks import hook_robot
from intrinsic_control.envs.worlds.key_door import key_door
from intrinsic_control.envs.worlds.point_mass import point_mass
from intrinsic_control.envs.worlds.stochastic_chain import stochastic_chain
from intrinsic_control.envs.wrappers.goal_envs import tasks_in_turn
from intrinsic_control.types import Env

_BUILT_IN: dict[str, Any] = {
    "arena": lambda **settings: tasks_in_turn(arena(**settings)),
    "hook": lambda **settings: tasks_in_turn(hook_robot(**settings)),
    "KeyDoor": key_door,
    "FourRooms": four_rooms,
    "Chain": stochastic_chain,
    "PointMass": point_mass,
}
_TASK_LISTS = {
    "gymnax": lambda gymnax: gymnax.registered_envs,
    "envpool": lambda envpool: envpool.list_all_envs(),
}


def make(name: str, *, num_envs: int, seed: Seeds, action_repeat: int = 1, **options: Any) -> Env:
    """A built-in task (arena, hook, KeyDoor, FourRooms, Chain), or else gymnax's of that name, or
    else envpool's.

    "envpool:CartPole-v1" and "gymnax:CartPole-v1" say which is meant. `options` go to the
    task's maker; Atari games start from `STANDARD_ATARI`.
    """
    source, task = _find(name)
    if source == "built-in":
        parameters = inspect.signature(_BUILT_IN[task]).parameters
        known = parameters.keys() - {"num_envs", "settings"}
        if options.keys() - known:
            takes = f"only {', '.join(sorted(known))}" if known else "no options"
            raise checks.UsageError(f"{task} takes {takes}, but got {options}")
        options = typed_like({name: parameters[name].default for name in known}, options)
    if source == "built-in" and task in ("arena", "hook"):
        return _BUILT_IN[task](num_envs=num_envs, action_repeat=action_repeat)
    if action_repeat != 1:
        raise checks.UsageError(f"action_repeat is for arena and hook, not for {task}")
    if source == "envpool":
        return from_envpool(
            task, num_envs=num_envs, seed=seed, **{**usual_options(task), **options}
        )
    if source == "gymnax":
        return from_gymnax(task, num_envs=num_envs, **options)
    return _BUILT_IN[task](num_envs=num_envs, **options)


def parse_options(pairs: Sequence[str]) -> dict[str, Any]:
    """Options for `make` from a command line's name=value pairs, whose values are Python's."""
    try:
        found = {name: ast.literal_eval(value) for name, value in (x.split("=", 1) for x in pairs)}
    except (ValueError, SyntaxError) as error:
        raise checks.UsageError(f"options must be like size=20 or mode='x', not {pairs}") from error
    if taken := found.keys() & {"name", "seed", "num_envs", "action_repeat"}:
        raise checks.UsageError(f"{', '.join(taken)} is no option of the task; see --help")
    return found


def full_name(name: str) -> str:
    """`name` with its source, so that installing another extra cannot change what it means."""
    source, task = _find(name)
    return task if source == "built-in" else f"{source}:{task}"


def _find(name: str) -> tuple[str, str]:
    """Where the task comes from ("built-in", "gymnax" or "envpool"), and its name there."""
    source, _, task = name.strip().rpartition(":")
    if source:
        return list(_TASK_LISTS)[checks.choice("the source", source, list(_TASK_LISTS))], task
    known: list[str] = []
    for source in ("built-in", *filter(find_spec, _TASK_LISTS)):
        names = _BUILT_IN if source == "built-in" else _TASK_LISTS[source](checks.extra(source))
        folded = {name.casefold(): name for name in names}
        if task.casefold() in folded:
            return source, task if task in names else folded[task.casefold()]
        known += names
    hints = [f"did you mean {near}?" for near in difflib.get_close_matches(task, known, n=1)]
    hints += [
        f"The {extra} extra is not installed." for extra in _TASK_LISTS if not find_spec(extra)
    ]
    raise checks.UsageError(" ".join([f"no task is called {task!r};", *hints]).rstrip(";"))
