"""What a level learns from, the transitions of its own SMDP, and the contract for learning."""

from collections.abc import Callable
from typing import NamedTuple

from intrinsic_control._core import observations, trees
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
    steps: "Stream | None" = None
    """For a manager, the stream of the whole hierarchy."""
    worker_actions: Callable[[Tree, Tree], Tree] | None = None
    """For a manager: (obs, goals) -> what today's worker would do, for a batch."""

    def seen(self, encoder_params: Tree, obs: Tree) -> Tree:
        """A batch [N, ...] as the policy is shown it."""
        return trees.index(
            self.embed(encoder_params, self.prepare(trees.index(obs, None)), None), 0
        )

    def detached(self, encoder_params: Tree) -> "Stream":
        """For a level that leaves the encoder above it alone."""
        plain = self._replace(embed=_no_encoder, activations=None, embedded=None)
        if self.embedded is not None:
            return plain._replace(
                transitions=self.embedded, spec=observations.spec_of(self.timestep)
            )
        return plain._replace(prepare=lambda x: self.embed(encoder_params, self.prepare(x), None))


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
    """How a level learns. `params` is the pair (a shared encoder's, the level's own)."""

    init: Callable[[Array, Tree, Stream], Tree]
    """(key, params, a stream with the right shapes) -> state"""
    learn: Callable[[Array, Tree, Tree, Stream], tuple[Tree, Tree, Metrics]]
    """(key, state, params, stream) -> (state, params, metrics)"""
    restart: Callable[[Tree, Tree, Stream], Tree] = lambda state, params, stream: state


def named(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}/{name}": value for name, value in metrics.items()}
