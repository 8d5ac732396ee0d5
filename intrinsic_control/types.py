"""The contracts between environments, policies, bonuses, learners and the runner.

Functions take the random key first, and return their new state first.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import chex
import jax
import numpy as np

from intrinsic_control._core.specs import Box as Box
from intrinsic_control._core.specs import Discrete as Discrete
from intrinsic_control._core.specs import MultiBinary as MultiBinary
from intrinsic_control._core.specs import MultiDiscrete as MultiDiscrete
from intrinsic_control._core.specs import Specs as Specs
from intrinsic_control._core.specs import Sphere as Sphere

Array: TypeAlias = jax.Array
"""A JAX array."""
ArrayLike: TypeAlias = Any
"""A JAX or NumPy array, or nested sequences of numbers."""
Scalar: TypeAlias = float | jax.Array
"""A float hyperparameter; it may be traced, so that `vmap` sweeps it."""
Tree: TypeAlias = chex.ArrayTree
"""Arrays in any nesting of dicts and tuples."""
Metrics: TypeAlias = dict[str, Array]
"""Scalar diagnostics. An agent prefixes each name with its learner's, as in `sac/critic_loss`."""


class TimeStep(NamedTuple):
    """What an environment returns; every leaf is [B, ...]."""

    obs: Tree
    """Act on this. It is already the next episode's if this one ended."""
    final_obs: Tree
    """What the action produced. It equals `obs` unless the episode ended."""
    reward: Array
    terminated: Array
    """The episode ended for good: do not bootstrap."""
    truncated: Array
    """The episode was cut short: bootstrap from `final_obs`, and cut the trace."""
    info: dict[str, Any]
    """Arrays, and where the arrays alone cannot say what a space is, its `Specs` as "specs"."""

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated

    def described(self, specs: Specs | None) -> TimeStep:
        """The same timestep with other `info["specs"]`, or with none."""
        info = {name: x for name, x in (self.info or {}).items() if not isinstance(x, Specs)}
        return self._replace(info=info if specs is None else {**info, "specs": specs})


@dataclass(frozen=True, kw_only=True)
class Env:
    """A batch of environments that reset in the step in which they end."""

    num_envs: int
    observation_spec: Tree
    action_spec: Tree
    reset: Callable[[Array], tuple[Tree, TimeStep]]
    """(key) -> (state, timestep)"""
    step: Callable[[Array, Tree, Tree], tuple[Tree, TimeStep]]
    """(key, state, action) -> (state, timestep)"""
    close: Callable[[], None] = lambda: None
    steps_per_action: int = 1
    """How many environment steps one call of `step` counts for."""
    success_radius: float | None = None
    """For a task with a goal, the distance from it that counts as success."""
    restorable: bool = True
    """Whether `state` holds everything; if not, episodes restart when a run resumes."""
    reseed: Callable[[Array], None] = lambda key: None
    """(key), for simulators whose randomness is not in the keys of `reset` and `step`: draws it
    anew from the next `reset` on, so that a resumed run does not play its first episodes again."""
    retire: Callable[[Array], None] | None = None
    """(finished), for simulators that can stop one by one: until the next `reset`, these
    environments cost no time, and each step of theirs is a truncation without reward. A wrapper
    may reorder the batch, so `replace` with another `step` drops this, unless it is given anew."""
    exchange: Callable[[Array, Array, Tree], TimeStep] | None = None
    """(key, half, action) -> timestep, for simulators on the host that can work while JAX does.

    Starts a step of half 0 or 1 of the batch, unless `action` is None. Then waits for the other
    half, and returns its newest timestep.
    """
    picture: Callable[[Tree, Mapping[str, ArrayLike]], np.ndarray | None] | None = None
    """(state, marks) -> the first environment as `uint8` [H, W, 3], for films. `marks` maps labels
    to goals, which it may draw."""
    episode_info: Callable[[], list[dict[str, float]]] | None = None
    """For simulators whose `info` does not all pass through JAX: for each run, the means of its
    numbers at the ends of the episodes since the last call."""

    def __post_init__(self) -> None:
        specs = Specs.of(self.observation_spec, self.action_spec)
        for name in ("reset", "step", "exchange"):
            if function := getattr(self, name):
                inner = function.function if isinstance(function, _Describing) else function
                describing = _Describing(inner, specs if specs.has_categories else None)
                object.__setattr__(self, name, describing)
        retire, step = self.retire, getattr(self.step, "function", None)
        if isinstance(retire, _Retiring):
            retire = retire.function if retire.step is step else None
        object.__setattr__(self, "retire", retire and _Retiring(retire, step))


@dataclass(frozen=True, eq=False)
class _Retiring:
    """An `Env`'s `retire`, with the `step` for whose rows it holds."""

    function: Callable[[Array], None]
    step: Any

    def __call__(self, finished: Array) -> None:
        self.function(finished)


@dataclass(frozen=True, eq=False)
class _Describing:
    """A function of an `Env`, whose timesteps say which of their numbers are categories, in place
    of what those of a wrapped `Env` said."""

    function: Callable[..., Any]
    specs: Specs | None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        result = self.function(*arguments, **named)
        if isinstance(result, TimeStep):
            return result.described(self.specs)
        return result[0], result[1].described(self.specs)


class Transition(NamedTuple):
    """One step of experience. `next_obs` belongs to the same episode as `obs`."""

    obs: Tree
    action: Tree
    reward: Array
    next_obs: Tree
    terminated: Array
    truncated: Array

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated

    @classmethod
    def between(cls, obs: Tree, action: Tree, result: TimeStep) -> Transition:
        """The step that led from `obs` to `result`."""
        return cls(
            obs, action, result.reward, result.final_obs, result.terminated, result.truncated
        )

    @classmethod
    def blank(cls, obs: Tree, action: Tree) -> Transition:
        """A batch with the right shapes, to build buffers and networks from."""
        never = jax.numpy.zeros(len(jax.tree.leaves(obs)[0]), bool)
        return cls(obs, action, never.astype(np.float32), obs, never, never)


class SMDPTransition(NamedTuple):
    """A manager's `Transition`: one whole option, whose action is the goal."""

    obs: Tree
    action: Tree
    reward: Array
    """The option's discounted return."""
    next_obs: Tree
    terminated: Array
    truncated: Array
    discount: Array
    """γᵏ for an option of k steps: a factor on the learner's own discount."""
    duration: Array
    """k"""
    succeeded: Array
    """Whether the option ended by `succeed`."""
    tested: Array
    """Whether the levels below acted without exploration."""
    steps: Transition | None = None
    """The option's own steps, where an off-policy correction needs them."""

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated


class Trajectory(NamedTuple):
    """What an agent learns from: T steps of B environments."""

    transitions: Transition
    """[T, B, ...]"""
    info: dict[str, Array]
    """[T, B, ...]: the environment's `info` after each step. The trainer adds "env_steps", the
    steps of training so far."""
    extras: Tree
    """[T, B, ...]: what the policy noted while it acted."""
    carry: Tree
    """[B, ...]: the policy's carry after the last step."""
    timestep: TimeStep
    """[B, ...]: the timestep after the last step."""


class Network(NamedTuple):
    """A function with parameters, from any neural network library."""

    init: Callable[..., Tree]
    """(key, *inputs) -> params"""
    apply: Callable[..., Any]
    """(params, *inputs) -> outputs"""


@dataclass(frozen=True)
class Policy:
    """Chooses actions for a batch. It restarts its own carry where `timestep.done`."""

    init: Callable[[Array, TimeStep], Tree]
    """(key, timestep) -> params"""
    initial_carry: Callable[[Array, Tree, TimeStep], Tree]
    """(key, params, timestep) -> carry"""
    act: Callable[[Array, Tree, Tree, TimeStep], tuple[Tree, Tree, Tree]]
    """(key, params, carry, timestep) -> (carry, action, extras)"""
    action_spec: Callable[[Tree, TimeStep], Tree] = field(default=lambda *_: None, kw_only=True)
    """(params, timestep) -> the spec of its actions, or None if that is unknown. It tells a
    worker what a manager's goals are."""


@dataclass(frozen=True)
class Bonus:
    """A reward that keeps state.

    Transitions are a batch [N, ...] or a rollout [T, B, ...], as the shape of their reward says,
    and scores have that shape. Score them first, then update on them.
    """

    init: Callable[..., Tree]
    """(key, transitions[, observation_spec]) -> state"""
    score: Callable[[Tree, Transition], Array]
    """(state, transitions) -> rewards. It changes nothing, so evaluation may call it."""
    update: Callable[..., tuple[Tree, Metrics]]
    """(key, state, transitions[, mask]) -> (state, metrics). Where a `mask` is false, there was no
    transition, but an episode's end still counts."""
    per_env: bool = field(default=False, kw_only=True)
    """Whether it remembers each environment. Its steps must then come in order, from the same
    environments; a batch is one step of each."""

    def init_for(self, key: Array, transitions: Transition, observation_spec: Tree) -> Tree:
        """`init`, which is given `observation_spec` if it has an argument of that name."""
        if "observation_spec" in inspect.signature(self.init).parameters:
            return self.init(key, transitions, observation_spec=observation_spec)
        return self.init(key, transitions)


class Learner(NamedTuple):
    """Improves a policy's parameters. Optimisers, critics and targets live in its state."""

    init: Callable[[Array, Tree, Tree], Tree]
    """(key, params, batch) -> state"""
    update: Callable[[Array, Tree, Tree, Tree], tuple[Tree, Tree, Metrics]]
    """(key, state, params, batch) -> (state, params, metrics)"""


class Agent(NamedTuple):
    """What the runner trains: it alternates `unroll_length` steps of `policy` with `learn`."""

    policy: Policy
    init: Callable[[Array, Tree, TimeStep], Tree]
    """(key, params, timestep) -> state"""
    learn: Callable[[Array, Tree, Tree, Trajectory], tuple[Tree, Tree, Metrics]]
    """(key, state, params, trajectory) -> (state, params, metrics)"""
    unroll_length: int
    greedy: Policy | None = None
    """`policy` without its exploration, on the same parameters."""
    restart: Callable[[Tree, Tree, TimeStep], Tree] = lambda state, params, timestep: state
    """(state, params, timestep) -> state, for when all episodes were cut off at `timestep`, as
    when an emulator's run resumes."""
