"""What an observation, an action or a goal is. Dicts and tuples of these are specs as well."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import jax
import numpy as np

from intrinsic_control._core import checks


@dataclass(frozen=True)
class Discrete:
    """One of `num_values` categories, numbered from `start`."""

    num_values: int
    start: int = 0
    shape: ClassVar[tuple[int, ...]] = ()
    dtype: ClassVar[Any] = np.int32

    @property
    def low(self) -> int:
        return self.start

    @property
    def high(self) -> int:
        return self.start + self.num_values - 1


@dataclass(frozen=True)
class MultiDiscrete:
    """An array of categories. `num_values` has its shape, and `start` has too, or is a number."""

    num_values: Any
    start: Any = 0
    dtype: ClassVar[Any] = np.int32

    def __post_init__(self) -> None:
        counts = np.asarray(self.num_values)
        checks.count(**{f"num_values[{i}]": count for i, count in enumerate(counts.ravel())})
        # As tuples, specs can be compared and hashed.
        object.__setattr__(self, "num_values", _tuples(counts))
        object.__setattr__(self, "start", _tuples(np.broadcast_to(self.start, counts.shape)))

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.num_values)

    @property
    def low(self) -> np.ndarray:
        return np.array(self.start)

    @property
    def high(self) -> np.ndarray:
        return self.low + np.array(self.num_values) - 1


@dataclass(frozen=True)
class MultiBinary:
    """An array of bits."""

    shape: tuple[int, ...]
    dtype: ClassVar[Any] = np.bool
    low: ClassVar[bool] = False
    high: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(np.atleast_1d(self.shape).tolist()))


@dataclass(frozen=True)
class Box:
    """An array of numbers between two bounds, each a number or an array of that shape."""

    shape: tuple[int, ...]
    low: Any = -np.inf
    high: Any = np.inf
    dtype: Any = np.float32
    _: KW_ONLY
    stack: int = 1
    """How many consecutive frames it holds, oldest first: along the channels of [H, W, C], or
    along the first axis of [stack, H, W, C]."""


@dataclass(frozen=True)
class Sphere:
    """A vector of length 1."""

    size: int
    dtype: ClassVar[Any] = np.float32

    @property
    def shape(self) -> tuple[int]:
        return (self.size,)


Spec = Discrete | MultiDiscrete | MultiBinary | Box | Sphere
Categories = Discrete | MultiDiscrete


@jax.tree_util.register_static
@dataclass(frozen=True)
class Specs:
    """What the arrays of a timestep cannot tell a policy. It holds no arrays, so it passes through
    `jit`, `scan` and `vmap` as it is."""

    observation: tuple[Spec, ...]
    """For each leaf, without bounds."""
    first_action: int = 0
    """The `start` of a `Discrete` action."""

    @classmethod
    def of(cls, observation_spec: Any, action_spec: Any = None) -> Self:
        """From the specs of an `Env`."""
        leaves = tuple(map(_without_bounds, jax.tree.leaves(observation_spec)))
        return cls(leaves, action_spec.start if isinstance(action_spec, Discrete) else 0)

    @property
    def has_categories(self) -> bool:
        """Whether a policy that is not told would take a category for a number."""
        return bool(self.first_action) or any(isinstance(x, Categories) for x in self.observation)


def require_playable(policy_spec: Any, action_spec: Any) -> None:
    """Refuses a policy whose actions, as far as they are known, are not the task's categories."""
    own, wanted = jax.tree.leaves(policy_spec), jax.tree.leaves(action_spec)
    for chosen, taken in zip(own, wanted, strict=False):
        if jax.dtypes.issubdtype(taken.dtype, np.floating):
            continue
        whole = not jax.dtypes.issubdtype(chosen.dtype, np.floating)
        if not (
            whole
            and chosen.shape == taken.shape
            and np.all(
                (taken.low <= np.asarray(chosen.low)) & (chosen.high <= np.asarray(taken.high))
            )
        ):
            raise checks.UsageError(f"the policy chooses from {chosen}, but the task takes {taken}")


def _without_bounds(spec: Any) -> Spec:
    if isinstance(spec, Categories):
        return spec
    if not hasattr(spec, "shape"):
        raise checks.UsageError(
            f"a spec is made of Box, Discrete, MultiDiscrete and MultiBinary, but holds {spec!r}"
        )
    return Box(tuple(spec.shape), stack=getattr(spec, "stack", 1))


def _tuples(array: np.ndarray) -> Any:
    return tuple(map(_tuples, array)) if array.ndim else int(array)
