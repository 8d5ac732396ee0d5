"""What a level learns from, the transitions of its own SMDP, and the contract for learning."""

from collections.abc import Callable
from typing import NamedTuple

from intrinsic_control._core import trees
from intrinsic_control.types import Array, Metrics, Scalar, TimeStep, Transition, Tree


def _as_it_is(obs: Tree) -> Tree:
    return obs


def _no_encoder(params: Tree, obs: Tree, activations: Tree) -> Tree:
    return obs


class Stream(NamedTuple):
    """Arrays are [T, B, ...]. The policy was shown `embed(an encoder's params, prepare(obs))`."""

    transitions: Tree
    """A `Transition`, or a manager's `SMDPTransition`, between observations of `spec`."""
    extras: Tree
    next_extras: Tree
    """Of the decision that followed each. After the last step, that one is never played."""
    info: dict[str, Array]
    carry: Tree
    timestep: TimeStep
    episode_ended: Array
    """To a worker's learner each option is an episode, but HER looks beyond that."""
    spec: Tree
    mask: Array | None = None
    """Which of a manager's rows hold a transition."""
    discount: Scalar = 1.0
    """For a manager, per step of an option."""
    bonus: Array | None = None
    prepare: Callable[[Tree], Tree] = _as_it_is
    embed: Callable[[Tree, Tree, Tree], Tree] = _no_encoder
    activations: Tree = None
    embedded: Transition | None = None
    """`transitions` as they were shown, where the executor has that at hand."""
    steps: Transition | None = None
    """For a manager, those of the whole hierarchy."""
    worker_actions: Callable[[Array, Tree, Tree], Tree] | None = None
    """For a manager: (key, obs, goals) -> what today's worker would do, for a batch."""

    def shown(self, encoder_params: Tree, obs: Tree) -> Tree:
        return self.embed(encoder_params, self.prepare(obs), None)

    def seen(self, encoder_params: Tree, obs: Tree) -> Tree:
        """`shown` for a batch [N, ...]."""
        return trees.index(self.shown(encoder_params, trees.index(obs, None)), 0)


class LevelState(NamedTuple):
    learner: Tree = None
    reward: Tree = None
    bonus: Tree = None
    buffer: Tree = None
    """Replay, or an on-policy manager's queue."""
    recent: Tree = None
    """The last steps, for an off-policy correction."""
    clock: Tree = None
    """A manager's updates, or from replay its steps of warmup."""
    metrics: Tree = None
    """A manager's latest."""


class Training(NamedTuple):
    """How a level learns. A level's `params` are the pair (a shared encoder's, its own)."""

    init: Callable[[Array, Tree, Stream], Tree]
    """(key, params, a stream with the right shapes) -> state"""
    learn: Callable[[Array, Tree, Tree, Stream], tuple[Tree, Tree, Metrics]]
    """(key, state, params, stream) -> (state, params, metrics)"""
    restart: Callable[[Tree, Tree, Stream], Tree] = lambda state, params, stream: state


IDLE = Training(lambda *_: LevelState(), lambda key, state, params, stream: (state, params, {}))


def adapted(
    training: Training,
    enter: Callable[[Tree, Stream], tuple[Tree, Stream]],
    leave: Callable[[Tree, Tree, Stream], Tree] = lambda learned, params, stream: learned,
    *,
    prefix: str = "",
) -> Training:
    """`training` on `enter(params, stream)`. `leave` puts what it has learned into `params`."""

    def learn(key: Array, state: Tree, params: Tree, stream: Stream) -> Tree:
        state, learned, metrics = training.learn(key, state, *enter(params, stream))
        return state, leave(learned, params, stream), named(prefix, metrics) if prefix else metrics

    return Training(
        lambda key, *given: training.init(key, *enter(*given)),
        learn,
        lambda state, *given: training.restart(state, *enter(*given)),
    )


def named(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}/{name}": value for name, value in metrics.items()}
