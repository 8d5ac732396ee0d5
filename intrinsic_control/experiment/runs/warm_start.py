"""Begins a run with what another has learned."""

from collections.abc import Iterable, Mapping
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import optax

from intrinsic_control import replay
from intrinsic_control._core import checks, trees
from intrinsic_control.bonuses.combinators import ScheduledState
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.experiment.storage import settings, stored_arrays
from intrinsic_control.experiment.storage.run_folder import RunFolder
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.types import Agent, Array, Policy, Tree

_OF_THE_TASK = "env", "env_options", "action_repeat", "progress_reward", "atari", "shuffle_seed"
_MOST_NAMED = 8
_SCHEDULES = {
    optax.ScaleByScheduleState: ["count"],
    optax.InjectStatefulHyperparamsState: ["count", "hyperparams"],
    ScheduledState: ["1", "2"],
}


def fitting(
    config: RunConfig, like: TrainState, policy: Policy
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The arrays of `config.init_from` that have a place in `like`, and what to say of the rest.

    Schedules begin anew. Replay comes only whole, and only from the same task.
    """
    assert config.init_from is not None
    source = RunFolder(config.init_from)
    stored = source.arrays(like, policy)
    wanted = jax.eval_shape(stored_arrays.named, like)
    places = _places(config.init_level, wanted)
    wanted, stored = ({x: y[x] for x in y if x.startswith(places)} for y in (wanted, stored))

    def drop(place: str) -> None:
        for arrays in (wanted, stored):
            for name in [x for x in arrays if x.startswith(place)]:
                del arrays[name]

    def fits(name: str) -> bool:
        return name in stored and stored[name].shape == wanted[name].shape

    remarks = []
    before, now = source.description()["config"], config.as_json()
    changed = [x for x in _OF_THE_TASK if not settings.same(before.get(x), now.get(x))]
    for kind, parts in _SCHEDULES.items():
        for place, part in product(_nodes(like, kind), parts):
            drop(place + part)
    for place in _nodes(like, replay.Buffer):
        own = [x for x in wanted if x.startswith(place)]
        if own and (changed or not all(map(fits, own))):
            cause = f"{changed[0]} differs" if changed else "it has another shape"
            remarks.append(f"The replay buffer {place[:-1]} starts empty, as {cause}.")
            drop(place)
    taken = {name: stored[name].astype(wanted[name].dtype) for name in wanted if fits(name)}
    misfits = [
        f"{name} has shape {stored[name].shape} there, and {wanted[name].shape} here"
        if name in stored
        else f"{name} is not there"
        for name in wanted
        if name not in taken
    ]
    if not any(name.startswith("params") for name in taken):
        cause = misfits[0] if misfits else "there are none to learn"
        raise checks.UsageError(f"no parameters of {source.path} fit this agent: {cause}")
    remarks += _listed("These do not fit, and start anew:", misfits)
    remarks += _listed("These have no place here:", [x for x in stored if x not in wanted])
    return taken, [
        f"Starting with {len(taken)} of {len(wanted)} arrays from {source.path}.",
        *remarks,
    ]


def inherited(
    key: Array, agent: Agent, state: TrainState, arrays: Mapping[str, Tree]
) -> TrainState:
    """A first `state` with `arrays` in their places. The other run's episodes have ended."""

    def leaf(name: str, own: Tree) -> Array:
        if name not in arrays:
            return own
        if trees.is_key(own):
            return jax.random.wrap_key_data(arrays[name], dtype=own.dtype)
        return jnp.asarray(arrays[name])

    leaves = [leaf(*named) for named in trees.named(state).items()]
    state, timestep = jax.tree.unflatten(jax.tree.structure(state), leaves), state.actor.timestep
    carry = agent.policy.initial_carry(key, state.params, timestep)
    carry = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), carry, state.actor.carry)
    return state._replace(
        agent_state=agent.restart(state.agent_state, state.params, timestep),
        actor=state.actor._replace(carry=carry),
    )


def _places(level: str, names: Iterable[str]) -> tuple[str, ...]:
    """The beginnings of the paths of a level, with those of the encoders that it reads."""
    if not level:
        return "params", "agent_state"
    known = set()
    for parts in (name.split("/")[1:] for name in names if name.startswith("params/")):
        depth = next((n for n, x in enumerate(parts) if x not in ("manager", "worker")), 0)
        known |= {"/".join(parts[: n + 1]) for n in range(depth)}
    if not known:
        raise checks.UsageError("init_level is for a hierarchy, and this agent has one level")
    level = sorted(known)[checks.choice("init_level", level.strip("/"), sorted(known))]
    above = ("worker/" * depth for depth in range(level.count("/") + 1))
    shared = (f"params/{x}{y}/" for x in above for y in ("encoder", "target"))
    return f"params/{level}/", f"agent_state/{level}/", *shared


def _nodes(tree: Tree, kind: type) -> list[str]:
    found = jax.tree.leaves_with_path(tree, is_leaf=lambda node: isinstance(node, kind))
    paths = (path for path, node in found if isinstance(node, kind))
    return [jax.tree_util.keystr(path, simple=True, separator="/") + "/" for path in paths]


def _listed(heading: str, lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _MOST_NAMED} more"] if len(lines) > _MOST_NAMED else []
    return [heading, *(f"  {x}" for x in [*lines[:_MOST_NAMED], *more])] if lines else []
