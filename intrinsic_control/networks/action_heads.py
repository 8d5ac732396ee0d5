"""How a policy's outputs become a distribution, and a draw from it an action."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import action_values, checks, masks, observations
from intrinsic_control._core.distributions import (
    Categorical,
    Categoricals,
    Direction,
    Distribution,
    Gaussian,
    Product,
)
from intrinsic_control._core.specs import Spec
from intrinsic_control.types import (
    Array,
    Box,
    Discrete,
    MultiBinary,
    MultiDiscrete,
    Scalar,
    Sphere,
    Tree,
)

ActionSpec = Tree
"""A spec, or a number of actions."""

_MOST_INTEGERS = 256


class ActionHead:
    """For each part of an action, softmaxes, a direction, or a Gaussian with a learned deviation
    and clipped draws. The Gaussian's parameters count in units in which the bounds are ±1."""

    def __init__(self, spec: ActionSpec) -> None:
        self.spec = Discrete(int(spec)) if isinstance(spec, int | np.integer) else spec
        leaves, self._structure = jax.tree.flatten(self.spec)
        checks.count(**{"the number of arrays in action_spec": len(leaves)})
        self._parts = [_part(leaf) for leaf in leaves]
        self.size = sum(part.size for part in self._parts)
        self._gaussians = [part for part in self._parts if isinstance(part, _Continuous)]

    def init(self) -> dict[str, Array]:
        if not self._gaussians:
            return {}
        name = "unit_log_std" if any(x.is_rescaled for x in self._gaussians) else "log_std"
        return {name: jnp.zeros(sum(part.size for part in self._gaussians), jnp.float32)}

    def distribution(self, params: Tree, output: Array, available: Array | None) -> Distribution:
        discrete = [part for part in self._parts if isinstance(part, _Categories)]
        if available is not None:
            if not discrete:
                raise checks.UsageError(f"a mask of what is available cannot restrict {self.spec}")
            width = sum(part.size for part in discrete)
            checks.shape((*output.shape[:-1], width), available=available)
        given = _shares(available, discrete)
        given |= _shares(params.get("unit_log_std", params.get("log_std")), self._gaussians)
        outputs = _shares(output, self._parts)
        parts = tuple(
            part.distribution(params, outputs[part], given.get(part)) for part in self._parts
        )
        return parts[0] if len(parts) == 1 else Product(parts)

    def action(self, params: Tree, sample: Tree) -> tuple[Tree, Array]:
        """The action for the environment, and the same as a vector."""
        samples = [sample] if len(self._parts) == 1 else sample
        actions, vectors = zip(
            *(part.action(params, x) for part, x in zip(self._parts, samples, strict=True)),
            strict=True,
        )
        return jax.tree.unflatten(self._structure, actions), jnp.concatenate(vectors, axis=-1)


class _Categories:
    def __init__(self, spec: Spec, categories: Discrete | MultiDiscrete) -> None:
        self._spec, self._categories = spec, categories
        counts = np.ravel(categories.num_values)
        self.size, order = int(counts.sum()), np.arange(counts.max())[None]
        # Draws with fewer categories than the largest are padded.
        self._real = order < counts[:, None]
        self._places = np.where(self._real, (counts.cumsum() - counts)[:, None] + order, 0)

    def distribution(self, params: Tree, output: Array, available: Array | None) -> Distribution:
        if isinstance(self._categories, Discrete):
            return Categorical(action_values.restrict(output, available))
        logits = output[..., self._places]
        real = jnp.broadcast_to(self._real, logits.shape)
        if available is not None:
            logits = action_values.restrict(logits, real & (available[..., self._places] != 0))
        return Categoricals(jnp.where(real, logits, masks.EXCLUDED))

    def action(self, params: Tree, sample: Array) -> tuple[Array, Array]:
        start = np.asarray(self._categories.start, np.int32)[None]
        values = sample.reshape(-1, *self._spec.shape) + start
        dtype = jax.dtypes.canonicalize_dtype(self._spec.dtype)
        return values.astype(dtype), observations.one_hot(self._categories, values)


class _Continuous:
    def __init__(self, spec: Box) -> None:
        self._shape, self.size = tuple(spec.shape), math.prod(spec.shape)
        self._low, self._high = low, high = [
            np.broadcast_to(np.asarray(bound, np.float32), spec.shape).reshape(1, -1)
            for bound in (spec.low, spec.high)
        ]
        # Some tasks write "unbounded" as the largest float.
        below, above = np.abs(low) < 1e30, np.abs(high) < 1e30
        low, high = np.where(below, low, 0), np.where(above, high, 0)
        self._centre = np.where(below & above, (low + high) / 2, low + high + below - above)
        self._reach = np.where(below & above & (low < high), (high - low) / 2, 1)
        self.is_rescaled = bool(self._centre.any() or (self._reach != 1).any())

    def distribution(self, params: Tree, output: Array, log_std: Array | None) -> Distribution:
        assert log_std is not None
        centre, reach = self._units(params, output.shape)
        return Gaussian(
            centre + reach * output, jnp.broadcast_to(log_std, output.shape) + jnp.log(reach)
        )

    def action(self, params: Tree, sample: Array) -> tuple[Array, Array]:
        centre, reach = self._units(params, sample.shape)
        action = jnp.clip(sample, self._low, self._high).astype(jnp.float32)
        return action.reshape(-1, *self._shape), (action - centre) / reach

    def _units(self, params: Tree, shape: tuple[int, ...]) -> tuple[Scalar, Scalar]:
        if "unit_log_std" not in params:
            return 0.0, 1.0
        return jnp.broadcast_to(self._centre[0], shape), jnp.broadcast_to(self._reach[0], shape)


class _Directions:
    def __init__(self, spec: Sphere) -> None:
        checks.count(action_spec=spec.size)
        self.size = spec.size

    def distribution(self, params: Tree, output: Array, unused: Array | None) -> Distribution:
        return Direction(output)

    def action(self, params: Tree, sample: Array) -> tuple[Array, Array]:
        return sample, sample


def _part(spec: Spec) -> _Categories | _Continuous | _Directions:
    if isinstance(spec, Discrete):
        checks.count(action_spec=spec.num_values)
    if isinstance(spec, Discrete | MultiDiscrete):
        return _Categories(spec, spec)
    if isinstance(spec, Sphere):
        return _Directions(spec)
    if not isinstance(spec, Box | MultiBinary):
        raise checks.UsageError(
            "action_spec must be made of Discrete, MultiDiscrete, MultiBinary and Box, "
            f"but holds {spec!r}"
        )
    if jnp.issubdtype(spec.dtype, jnp.floating):
        assert isinstance(spec, Box)
        return _Continuous(spec)
    bounds = (0, 1) if spec.dtype == np.bool else (spec.low, spec.high)
    low, high = (np.broadcast_to(np.asarray(bound, float), spec.shape) for bound in bounds)
    if not np.all(high - low < _MOST_INTEGERS):
        raise checks.UsageError(
            f"action_spec is a Box of integers from {low.min():g} to {high.max():g}, too many for "
            f"a softmax over each (at most {_MOST_INTEGERS}); use a Box of floats, and round"
        )
    return _Categories(spec, MultiDiscrete((high - low + 1).astype(int), low.astype(int)))


def _shares(joined: Array | None, parts: list) -> dict[object, Array]:
    """The last axis of `joined`, cut into each part's size."""
    if joined is None:
        return {}
    ends = np.cumsum([part.size for part in parts])
    return {part: joined[..., end - part.size : end] for part, end in zip(parts, ends, strict=True)}


def require_goals(spec: Tree, num_goals: int) -> None:
    """Refuses a goal's `spec` that cannot number a worker's `num_goals` heads or inputs."""
    if isinstance(spec, Discrete):
        fits = spec.start == 0 and spec.num_values <= num_goals
    else:
        fits = (
            isinstance(spec, Box) and spec.shape == () and jnp.issubdtype(spec.dtype, jnp.integer)
        )
    if not fits:
        raise checks.UsageError(
            f"num_goals is for a worker with discrete goals from 0 to {num_goals - 1}, but its "
            f"goal is {spec}"
        )


def one_or_more(values: Array) -> Array:
    """Values [..., streams], without that axis if there is only one."""
    return values[..., 0] if values.shape[-1] == 1 else values
