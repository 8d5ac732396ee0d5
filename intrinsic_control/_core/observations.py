"""The one place where observations are prepared for networks, from their spec.

Environments emit raw values, and so the user's own functions see raw values. A network of ours
learns the spec when it is initialized, and keeps what it needs of that among its parameters, as a
`Reader`, so that it reads the same way when it acts, learns and is evaluated.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, masks, trees
from intrinsic_control._core.specs import Categories, Spec
from intrinsic_control.types import Array, Box, Discrete, Specs, TimeStep, Tree

Features = Callable[[Tree], Array]
"""(a batch of observations) -> [N, F]"""

SMALLEST_GREY_FRAME = 48  # With two axes, anything smaller is more likely a table than a picture.
_WRAPPED = "wrapped"
_SMALLEST_FRAME = 16
_MOST_CATEGORIES = 2**17


class Frame(NamedTuple):
    """A picture [H, W] or [H, W, C], or a stack of pictures with channels."""

    shape: tuple[int, ...]
    stack: int


@jax.tree_util.register_static
@dataclass(frozen=True)
class Reader:
    """How to read each leaf of an observation. It holds no arrays."""

    leaves: tuple[Categories | Frame | None, ...]
    """None stands for plain numbers."""
    newest_frame: bool = False
    """Whether to drop the older frames of a stack."""

    def one_hot(self, obs: Tree) -> Tree:
        """`obs` with its categories one-hot, under any leading axes."""
        leaves, structure = jax.tree.flatten(obs)
        if len(leaves) != len(self.leaves):
            raise checks.UsageError(
                f"obs has {len(leaves)} arrays, but its spec has {len(self.leaves)}"
            )
        pairs = zip(self.leaves, leaves, strict=True)
        encoded = [one_hot(kind, x) if isinstance(kind, Categories) else x for kind, x in pairs]
        return jax.tree.unflatten(structure, encoded)

    def with_four_stacked(self) -> Reader:
        """This reader, once it is known that a frame with four channels is a stack."""
        return replace(
            self,
            leaves=tuple(
                x._replace(stack=4) if isinstance(x, Frame) and x.shape[2:] == (4,) else x
                for x in self.leaves
            ),
        )

    def split(self, obs: Tree) -> tuple[list[Array], list[Array]]:
        """The frames of a batch, and its other leaves with their categories one-hot."""
        frames, others = [], []
        for kind, leaf in zip(self.leaves, jax.tree.leaves(self.one_hot(obs)), strict=True):
            if isinstance(kind, Frame):
                frames.append(_newest(kind, leaf) if self.newest_frame else leaf)
            else:
                others.append(leaf)
        return frames, others


def reader(spec: Tree, *, frames: bool = False) -> Reader | None:
    """The reader for `spec`, which may also tell `frames` from vectors; None if plain numbers are
    all that there is to read."""
    kinds = tuple(_kind(leaf, frames) for leaf in jax.tree.leaves(spec))
    return Reader(kinds) if any(kinds) else None


def reader_for(timestep: TimeStep, features: Features = trees.flatten) -> Reader | None:
    """The reader of a network that takes `features`. The user's own get raw observations."""
    prepared = features is trees.flatten or getattr(features, "takes_one_hot", False)
    return reader(masks.inputs(spec_of(timestep))) if prepared else None


def takes_one_hot[Function: Callable](features: Function) -> Function:
    """Marks `features` as a function that wants its categories one-hot."""
    features.takes_one_hot = True  # type: ignore[attr-defined]
    return features


def attach(params: Tree, **readers: Reader | None) -> Tree:
    """`params` with the readers that are needed."""
    needed = {name: found for name, found in readers.items() if found}
    if not needed:
        return params
    return {**(params if type(params) is dict else {_WRAPPED: params}), **needed}


def readers(params: Tree) -> dict[str, Reader]:
    """The readers that `attach` added."""
    parts = params.items() if isinstance(params, dict) else ()
    return {name: part for name, part in parts if isinstance(part, Reader)}


def detach(params: Tree) -> Tree:
    """What `attach` was given."""
    if not (added := readers(params)):
        return params
    own = {name: part for name, part in params.items() if name not in added}
    return own.get(_WRAPPED, own)


def prepare(params: Tree, obs: Tree) -> Tree:
    """`obs` as the network with these parameters reads it."""
    found, obs = readers(params).get("reader"), masks.inputs(obs)
    return found.one_hot(obs) if found else obs


def read(params: Tree, obs: Tree, features: Features = trees.flatten) -> Array:
    """A batch as the input [N, F] of the network with these parameters."""
    return features(prepare(params, obs))


def vectors(spec: Tree, batch: Tree) -> Array:
    """A batch of anything that fits `spec` as floats [N, F], with its categories one-hot."""
    found = reader(spec)
    return trees.flatten(found.one_hot(batch) if found else batch)


def one_hot(spec: Categories, values: Array) -> Array:
    """[..., *spec.shape] -> [..., categories], side by side if there are several.

    A value that is no category gives NaN, but for 0, which also fills unused rows.
    """
    values = jnp.asarray(values)
    leading = values.shape[: values.ndim - len(spec.shape)]
    checks.shape((*leading, *spec.shape), **{f"a value of {spec}": values})
    counts, starts = np.ravel(spec.num_values), np.ravel(spec.start)
    owners = np.arange(len(counts)).repeat(counts)
    categories = np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]
    flat = values.astype(jnp.promote_types(values.dtype, jnp.int32)).reshape(*leading, -1)
    repeated = flat if len(counts) == 1 else flat[..., owners]

    def row(numbers: np.ndarray) -> np.ndarray:
        return numbers.reshape((1,) * len(leading) + (-1,))

    inside = (flat >= row(starts)) & (flat < row(starts + counts)) & (flat == jnp.floor(flat))
    known = jnp.all(inside | (flat == 0), axis=-1, keepdims=True)
    return jnp.where(known, repeated == row(categories), jnp.nan).astype(jnp.float32)


def plain_spec(batch: Tree, *, axes: int = 1) -> Tree:
    """The spec of arrays about which nothing is known, after their leading `axes`."""
    return jax.tree.map(lambda x: Box(np.shape(x)[axes:], dtype=jnp.result_type(x)), batch)


def spec_of(timestep: TimeStep) -> Tree:
    """The spec of `timestep.obs`, in its structure."""
    plain, structure = jax.tree.flatten(plain_spec(timestep.obs))
    declared = specs(timestep).observation
    if len(declared) != len(plain):
        return jax.tree.unflatten(structure, plain)

    def merged(own: Box, given: Spec) -> Spec:
        if given.shape != own.shape:
            return own
        return replace(own, stack=given.stack) if isinstance(given, Box) else given

    return jax.tree.unflatten(structure, map(merged, plain, declared, strict=True))


def spec_of_view(spec: Tree, obs: Tree, view: Tree, *, axes: int = 1) -> Tree:
    """The spec of `view`, which was computed from `obs`. A leaf that is passed on keeps its own."""
    known = dict(zip(map(id, jax.tree.leaves(obs)), jax.tree.leaves(spec), strict=True))
    return jax.tree.map(lambda leaf: known.get(id(leaf)) or plain_spec(leaf, axes=axes), view)


def specs(timestep: TimeStep) -> Specs:
    """What `timestep` says of its spaces, which may be nothing."""
    found = (timestep.info or {}).get("specs")
    return found if isinstance(found, Specs) else Specs(())


def shown(
    timestep: TimeStep, obs: Tree, final_obs: Tree, *, spec: Tree = None, acts: bool = True
) -> TimeStep:
    """`timestep` with other observations, whose `spec` is by default `spec_of_view`, for a policy
    that `acts` in the same space or else in one of its own."""
    before, after = specs(timestep), timestep._replace(obs=obs, final_obs=final_obs)
    if spec is None:
        if before == Specs(()):
            return after
        spec = spec_of_view(spec_of(timestep), timestep.obs, obs)
    declared = replace(Specs.of(spec), first_action=acts * before.first_action)
    stacked = any(getattr(leaf, "stack", 1) > 1 for leaf in declared.observation)
    return after.described(declared if declared.has_categories or stacked else None)


def is_frame(shape: tuple[int, ...]) -> bool:
    """Whether one observation is a picture [H, W, C]; grids below 16 x 16 count as vectors."""
    if len(shape) != 3:
        return False
    if _has_channels_first(shape):
        raise checks.UsageError(
            f"frames have shape {shape}, with their channels first; expected [H, W, C], "
            f"which is {(*shape[1:], shape[0])}"
        )
    return min(shape[:2]) >= _SMALLEST_FRAME


def is_stack(shape: tuple[int, ...]) -> bool:
    """Whether one observation is several pictures, [S, H, W, C] or [S, C, H, W]."""
    return len(shape) == 4 and (_has_channels_first(shape[1:]) or is_frame(shape[1:]))


def as_frames(batch: Array) -> Array:
    """A batch of any `Frame` as [N, H, W, C]."""
    if batch.ndim == 5:
        batch = jnp.moveaxis(batch, 2, 4) if _has_channels_first(batch.shape[2:]) else batch
        return jax.lax.collapse(jnp.moveaxis(batch, 1, 3), 3)
    return batch[..., None] if batch.ndim == 3 else batch


def _has_channels_first(shape: tuple[int, ...]) -> bool:
    return shape[0] < _SMALLEST_FRAME <= min(shape[1:])


def _kind(spec: Spec, frames: bool) -> Categories | Frame | None:
    if isinstance(spec, Categories):
        if np.sum(spec.num_values) > _MOST_CATEGORIES:
            name = spec if isinstance(spec, Discrete) else f"MultiDiscrete of shape {spec.shape}"
            raise checks.UsageError(
                f"{name} has more than {_MOST_CATEGORIES:,} categories, too many to give a network "
                "one-hot; embed it with an encoder or features of your own"
            )
        return spec
    shape = tuple(spec.shape)
    grey = len(shape) == 2 and min(shape) >= SMALLEST_GREY_FRAME and spec.dtype == np.uint8
    picture = frames and (grey or is_frame(shape) or is_stack(shape))
    return Frame(shape, getattr(spec, "stack", 1)) if picture else None


def _newest(kind: Frame, batch: Array) -> Array:
    if kind.stack == 1:
        return batch
    axis = 0 if len(kind.shape) == 4 else -1
    if kind.shape[axis] % kind.stack:
        raise checks.UsageError(f"shape {kind.shape} cannot hold a stack of {kind.stack} frames")
    return as_frames(batch[:, -1:]) if axis == 0 else batch[..., -(kind.shape[-1] // kind.stack) :]
