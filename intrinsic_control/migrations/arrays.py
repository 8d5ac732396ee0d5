"""Puts stored arrays into today's state, whichever release wrote them.

Format 1 read categories as numbers, took any four planes for a stack, floored deviations at fixed
values, and drew Gaussian actions in the task's own units. What began in it goes on that way, since
its parameters mean nothing otherwise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import jax
import numpy as np

from intrinsic_control._core import observations, trees
from intrinsic_control._core.checks import UsageError
from intrinsic_control._core.moments import Moments
from intrinsic_control._core.observations import Frame, Reader
from intrinsic_control.bonuses.assembly import BonusState
from intrinsic_control.bonuses.combinators import NormalizedState
from intrinsic_control.types import Tree

Path = tuple[str, ...]

_ZERO_IN_FORMAT_1 = "finished_laps", "practice_laps"
_ABSENT_IN_FORMAT_1 = "input_moments", "first_action"
_NAME_IN_FORMAT_1 = {"unit_log_std": "log_std"}


def restored(
    like: Tree,
    stored: Mapping[str, np.ndarray],
    *,
    began_in: int,
    where: str,
    separator: str = "/",
    part: bool = False,
) -> Tree:
    """The arrays of `stored`, which `trees.named` named, in the structure and types of `like`.

    What `began_in` format 1 gains what that lacked, and goes on reading observations as it did,
    so the result's shapes and structure may differ from those of `like`. Unless `like` may be a
    `part` of what is stored, an array without a place is an error.
    """
    if began_in > 1:
        return _Source(stored, where, separator).whole(like, part)
    return _Format1(stored, where, separator, _has_other_inputs(like)).whole(like, part)


@dataclass(frozen=True)
class _Source:
    stored: Mapping[str, np.ndarray]
    where: str
    separator: str

    def whole(self, like: Tree, part: bool) -> Tree:
        state = self.fill(like, ())
        surplus = sorted(self.stored.keys() - trees.named(state, separator=self.separator))
        if surplus and not part:
            raise self.misfit(f"only the stored one has {surplus[0]}")
        return state

    def fill(self, like: Tree, path: Path) -> Tree:
        children, structure = jax.tree.flatten_with_path(like, lambda node: node is not like)
        if children and not children[0][0]:
            return self.array(like, self.separator.join(path))
        paths = [(*path, jax.tree_util.keystr(key, simple=True)) for key, _ in children]
        return jax.tree.unflatten(
            structure, map(self.fill, (x for _, x in children), paths, strict=True)
        )

    def array(self, like: Tree, name: str, *, any_shape: bool = False) -> np.ndarray:
        if name not in self.stored:
            raise self.misfit(f"the stored one has no {name}")
        found, shape = self.stored[name], np.shape(like)
        if found.shape != shape and not any_shape:
            raise self.misfit(f"{name} has shape {found.shape}, but {shape} is expected")
        return found.astype(like.dtype if hasattr(like, "dtype") else type(like), copy=False)

    def misfit(self, cause: str) -> UsageError:
        return UsageError(
            f"{self.where} holds another agent, bonus or task, or one of other sizes: {cause}"
        )


@dataclass(frozen=True)
class _Format1(_Source):
    has_other_inputs: bool
    """Whether the stored networks were given inputs other than today's."""

    def fill(self, like: Tree, path: Path) -> Tree:
        if self.has_other_inputs:
            if isinstance(like, BonusState):
                like = like._replace(reader=_of_format_1(like.reader))
            like = observations.detach(like)
            if not _is_dense(like) and self._has(*path, "params", "Dense_0"):
                return self._as_stored(path)  # Frames that went through a dense layer.
        if type(like) is dict:
            kept = [name for name in like if name not in _ABSENT_IN_FORMAT_1]
            if "inverse" in like:  # An embedding had no layer norm, and RIDE no forward model.
                kept = [x for x in kept if x not in ("fixed", "forward") or self._has(*path, x)]
            like = {_NAME_IN_FORMAT_1.get(name, name): like[name] for name in kept}
        if isinstance(like, BonusState) and not isinstance(like.moments, Moments):
            like = like._replace(moments=like.moments[0])
        if isinstance(like, Moments) and not self._has(*path, "floor"):
            seen = super().fill({name: getattr(like, name) for name in Moments._fields[:3]}, path)
            lost = tuple(np.zeros_like(seen[name]) for name in Moments._fields[:3])
            return Moments(**seen, floor=np.full_like(seen["mean"], 0.01), lost=lost)
        state = super().fill(like, path)
        if isinstance(state, BonusState | NormalizedState) and not self._has(
            *path, "moments", "floor"
        ):
            floor = (1e-3 * np.abs(state.moments.mean) + 1e-6) * isinstance(state, BonusState)
            old: Tree = state.moments
            return state._replace(moments=old._replace(floor=np.asarray(floor)))
        return state

    def array(self, like: Tree, name: str, *, any_shape: bool = False) -> np.ndarray:
        if name not in self.stored:
            if name.endswith(_ZERO_IN_FORMAT_1) or name.startswith("metric_sums"):
                return np.zeros(like.shape, like.dtype)
            if "manager/selector/" in name:  # A stored policy began with a fresh selector.
                return np.asarray(
                    like if hasattr(like, "__array__") else np.zeros(like.shape, like.dtype)
                )
        # A policy's layers keep their widths, so an edited script is still told apart.
        width = name.startswith("params") and name.endswith("bias")
        return super().array(like, name, any_shape=self.has_other_inputs and not width)

    def _has(self, *path: str) -> bool:
        prefix = self.separator.join([*path, ""])
        return prefix[:-1] in self.stored or any(name.startswith(prefix) for name in self.stored)

    def _as_stored(self, path: Path) -> Tree:
        name = self.separator.join(path)
        if name in self.stored:
            return self.stored[name]
        below = (x.removeprefix(name + self.separator) for x in self.stored)
        keys = {x.split(self.separator)[0] for x in below if x not in self.stored}
        return {key: self._as_stored((*path, key)) for key in keys}


def _has_other_inputs(like: Tree) -> bool:
    def differs(node: Tree) -> bool:
        if isinstance(node, BonusState):
            return node.reader != _of_format_1(node.reader) or _has_other_inputs(node.params)
        return isinstance(node, Reader)

    return any(map(differs, jax.tree.leaves(like, lambda x: isinstance(x, BonusState | Reader))))


def _is_dense(node: Tree) -> bool:
    return isinstance(node, dict) and "params" in node and "frames" not in node


def _of_format_1(reader: Reader | None) -> Reader | None:
    """A bonus knew one kind of frame, alone."""
    first, *others = reader.leaves if reader else [None]
    if not reader or others or not (isinstance(first, Frame) and len(first.shape) == 3):
        return None
    plain = replace(reader, leaves=(first._replace(stack=1),))
    return plain.with_four_stacked() if reader.newest_frame else plain
