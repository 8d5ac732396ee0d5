"""Format 1 laid out each kind of hierarchy in its own way. This renames its arrays by level."""

from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np

from intrinsic_control._core import trees
from intrinsic_control.agents.hierarchies import HierarchyState
from intrinsic_control.migrations import shared_replay
from intrinsic_control.migrations.named import Named
from intrinsic_control.options.executor import OptionCarry
from intrinsic_control.types import Policy, Tree

_BOOKKEEPING = "episode", "spans", "open_episode", "open_since", "steps"


def by_level(
    like: Tree, stored: Mapping[str, np.ndarray], policies: Sequence[Policy | None], *, swept: bool
) -> dict[str, np.ndarray]:
    """The arrays of a checkpoint under the names of `like`, for one run or for each of a sweep."""
    carries = [path for path, _ in _nodes(like, OptionCarry)]
    if not carries or f"{carries[0]}/decision/tested" in stored:
        return dict(stored)
    if not swept:
        return _of_one_run(like, stored, policies[0])
    one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), like)
    runs = [_of_one_run(one, trees.index(dict(stored), n), x) for n, x in enumerate(policies)]
    return jax.tree.map(lambda *each: np.stack(each), *runs)


def _of_one_run(like: Tree, stored: Mapping[str, np.ndarray], policy: Policy | None) -> Tree:
    arrays, wanted = Named(stored), trees.named(like)
    states = _nodes(like, HierarchyState)
    for carry, _ in _nodes(like, OptionCarry):
        if arrays.has(f"{carry}/0/chain"):
            _plan_carry(arrays, carry)
        elif arrays.has(f"{carry}/manager/1") and f"{carry}/manager/seed" in wanted:
            _selector_carry(arrays, carry, wanted[f"{carry}/manager/chain/plan/tasks"].shape[1])
        arrays.copy(f"{carry}/obs", f"{carry}/decision/obs")
        arrays.copy(f"{carry}/goal", f"{carry}/decision/goal")
        if f"{carry}/manager/seed" in wanted:
            arrays.copy(f"{carry}/manager", f"{carry}/decision/extras")
        new = [f"{carry}/{x}" for x in ("decision", "worker_return", "option_return")]
        new += [f"{carry}/manager/{x}" for x in ("seed", "steps", "chain")]
        if found := next(states, None):
            state, node = found
            _state(arrays, state, node, carry, policy)
            new += [f"{state}/options", f"{state}/iterations"]
        arrays.fill({name: x for name, x in wanted.items() if name.startswith(tuple(new))})
        policy = getattr(policy, "worker", None)
    return dict(arrays)


def _state(arrays: Named, path: str, like: HierarchyState, carry: str, policy: Tree) -> None:
    worker, manager, buffer = f"{path}/worker", f"{path}/manager", f"{path}/buffer"
    if not (arrays.has(f"{path}/iterations") or arrays.has(buffer)):  # One joint learner.
        arrays.move(path, f"{worker}/learner")
        return
    known = {name.split("/")[0] for name in trees.named(like.worker)}
    if not any(arrays.has(f"{worker}/{name}") for name in known):
        arrays.move(worker, f"{worker}/learner")
    if arrays.has(f"{manager}/queue"):
        arrays.move(f"{manager}/updates", f"{manager}/clock")
        _queue(arrays, manager, carry)
    for name in _BOOKKEEPING:
        arrays.copy(f"{buffer}/{name}", f"{worker}/buffer/{name}")
    if arrays.has(f"{buffer}/items/elapsed"):
        arrays.move(manager, f"{manager}/learner")
        shared_replay.split(arrays, path, like, carry, policy)
    elif arrays.has(f"{buffer}/items/entered"):
        _planning(arrays, path, has_model=like.manager.surprise.buffer is not None)
    arrays.drop(buffer)


def _queue(arrays: Named, manager: str, carry: str) -> None:
    """It held decisions, each of which closed the one before. The newest is the open option."""
    old, size = arrays.take(f"{manager}/queue/items"), arrays.pop(f"{manager}/queue/size")
    envs, following = np.arange(len(size)), {x: np.roll(y, -1, axis=0) for x, y in old.items()}
    ended, lengths = following["choice/terminated"], following["length"]
    rows = {
        "reward": following["choice/reward"],
        "next_value": following["choice/final_value"],
        "terminated": ended,
        "truncated": following["choice/first"] & ~ended,
        "discount": np.ones(ended.shape),
        "mask": np.ones_like(ended),
    }
    for name, stored in old.items():
        part, _, rest = name.partition("/")
        if part != "length":
            rows["/".join(filter(None, [part.replace("choice", "choices"), rest]))] = stored
            opened = "/".join(filter(None, [part.replace("choice", "extras"), rest]))
            arrays[f"{carry}/decision/{opened}"] = stored[np.maximum(size - 1, 0), envs]
    # An option that a restart had cut off has no outcome.
    kept = (lengths > 0) & (np.arange(len(ended))[:, None] < size[None] - 1)
    order = np.argsort(~kept, axis=0, stable=True), envs[None]
    arrays.put(f"{manager}/buffer/items", trees.named(trees.index((rows, lengths), order)))
    arrays[f"{manager}/buffer/size"] = kept.sum(0)


def _planning(arrays: Named, path: str, *, has_model: bool) -> None:
    old, new = f"{path}/buffer/items", f"{path}/worker/buffer/items"
    for name in ("action", "reward", "terminated", "truncated"):
        arrays.copy(f"{old}/transition/{name}", f"{new}/{name}")
    for side in ("obs", "next_obs"):
        arrays.copy(f"{old}/transition/{side}", f"{new}/{side}/obs/observation")
        for before, now in [("task", "task"), ("goal", "place"), ("entered", "entered")]:
            arrays.copy(f"{old}/{before}", f"{new}/{side}/goal/{now}")
    arrays.move(f"{path}/surprise", f"{path}/manager/surprise/learner")
    if has_model:
        arrays.copy(f"{old}/transition", f"{path}/manager/surprise/buffer/items")
        for name in _BOOKKEEPING:
            arrays.copy(f"{path}/buffer/{name}", f"{path}/manager/surprise/buffer/{name}")
    for name in ("trackers", "practice"):
        arrays.move(f"{path}/{name}", f"{path}/manager/{name}")


def _plan_carry(arrays: Named, carry: str) -> None:
    begun = arrays[f"{carry}/0/chain/plan/tasks"][:, 0] >= 0
    arrays[f"{carry}/elapsed"] = begun * (arrays[f"{carry}/0/chain/elapsed"] + 1)
    for before, now in [
        ("0/chain", "manager/chain"),
        ("0/seed", "manager/seed"),
        ("0/task", "goal/task"),
        ("0/goal", "goal/place"),
        ("0/entered", "goal/entered"),
        ("1", "worker"),
    ]:
        arrays.move(f"{carry}/{before}", f"{carry}/{now}")
    # The step before was not kept, and nothing in a plan looks at it.
    for name in ("obs", "features"):
        arrays.copy("actor/timestep/obs", f"{carry}/{name}")
        arrays.drop(f"{carry}/{name}/goals")
    arrays.copy("actor/timestep/obs/goals", f"{carry}/decision/obs/goals")


def _selector_carry(arrays: Named, carry: str, num_tasks: int) -> None:
    """Each environment had a selector of its own. They become one, with their mean values."""
    params = carry.replace("actor/carry", "params", 1)
    for name, each in arrays.take(f"{carry}/manager/0").items():
        merged = each.mean(0) if np.issubdtype(each.dtype, np.floating) else each[0]
        arrays.put(f"{params}/manager/selector", {name: merged})
    goals = arrays.pop(f"{carry}/manager/1")[:, None]
    arrays[f"{carry}/manager/chain/plan/tasks"] = np.where(np.arange(num_tasks)[None], -1, goals)


def _nodes(tree: Tree, kind: type, prefix: str = "") -> Iterator[tuple[str, Tree]]:
    """Those of that kind, outermost first. One may be in the `worker` of another."""
    for path, node in jax.tree.leaves_with_path(tree, lambda node: isinstance(node, kind)):
        if isinstance(node, kind):
            name = "/".join(
                filter(None, [prefix, jax.tree_util.keystr(path, simple=True, separator="/")])
            )
            yield name, node
            yield from _nodes(node.worker, kind, f"{name}/worker")  # type: ignore[attr-defined]
