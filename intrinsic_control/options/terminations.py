"""When an option ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import rewards
from intrinsic_control._core import checks, masks, observations, trees
from intrinsic_control.types import Array, Network, Scalar, Tree


class OptionStep(NamedTuple):
    """One step of one environment under a goal: what rewards and terminations look at."""

    obs: Tree
    next_obs: Tree
    features: Tree
    next_features: Tree
    """Where `done`, these are `features` again, as the episode's last frame is not encoded."""
    goal: Tree
    reward: Array
    """The environment's."""
    done: Array
    """Whether this step ended the episode."""
    elapsed: Array
    """The option's steps so far, this one included."""


Termination = Callable[[Array, OptionStep], Array]
"""(key, step) -> whether the option ends with this step"""


@dataclass(frozen=True)
class LearnedTermination:
    """Option ω ends in state s′ with probability β(s′, ω); `agents.option_critic` trains it.

    Args:
        network: maps the flattened embedding [N, F] to a logit for each option, [N, K].
        deliberation_cost: is charged for each end, which makes options last (Harb et al., 2018).
        entropy_weight: of a reward for the entropy of β. Without it, β tends to 0 or 1 everywhere
            before the values mean anything, and then stays there.
    """

    network: Network
    deliberation_cost: Scalar = 0.0
    entropy_weight: Scalar = 0.0

    def __post_init__(self) -> None:
        checks.in_range(
            deliberation_cost=self.deliberation_cost, entropy_weight=self.entropy_weight
        )

    def init(self, key: Array, embedding: Tree, spec: Tree = ()) -> Tree:
        """With the embedding's `spec`, its categories are read one-hot."""
        held = observations.attach({}, reader=observations.reader(masks.inputs(spec)))
        inputs = observations.read(held, embedding)
        return observations.attach(self.network.init(key, inputs), **held)

    def logit(self, params: Tree, embedding: Tree, option: Array) -> Array:
        """The logit of β for a batch, [N]."""
        inputs = observations.read(params, embedding)
        logits = self.network.apply(observations.detach(params), inputs)
        return jnp.take_along_axis(logits, option[:, None], axis=1)[:, 0]

    def loss(self, logit: Array, staying_advantage: Array) -> Array:
        """β times `options.staying_advantage`, less the reward for entropy."""
        chance = jax.nn.sigmoid(logit)
        entropy = jax.nn.softplus(logit) - chance * logit
        return chance * staying_advantage - self.entropy_weight * entropy


@dataclass(frozen=True)
class _After:
    horizon: int

    def __call__(self, key: Array, step: OptionStep) -> Array:
        return step.elapsed >= self.horizon


@dataclass(frozen=True)
class _Either:
    terminations: tuple[Termination, ...]

    def __call__(self, key: Array, step: OptionStep) -> Array:
        keys = jax.random.split(key, len(self.terminations))
        ends = [each(keys[n], step) for n, each in enumerate(self.terminations)]
        return jnp.array(ends, bool).any(0)


NEVER: Termination = _Either(())


def longest_option(*ends: object) -> int | None:
    """The most steps that an option with these terminations can last, if that can be told."""
    limits = (
        longest_option(*end.terminations) if isinstance(end, _Either) else end.horizon
        for end in ends
        if isinstance(end, _Either | _After)
    )
    return min(filter(None, limits), default=None)


def fixed_length(end: object) -> int | None:
    """The steps of every option that ends by this alone, if they are all alike."""
    return end.horizon if isinstance(end, _After) else None


def after(horizon: int) -> Termination:
    """Ends every option after `horizon` steps."""
    checks.count(horizon=horizon)
    return _After(horizon)


def on_reaching(
    position: Callable[[Tree], Array] = lambda obs: obs, *, radius: Scalar = 0.0
) -> Termination:
    """Ends an option once `position(next_obs)` is within `radius` of its goal."""
    checks.in_range(radius=radius)

    def reached(key: Array, step: OptionStep) -> Array:
        place, goal = trees.vector(position(step.next_obs)), trees.vector(step.goal)
        return rewards.goal_distance(place, goal) <= radius

    return reached


def on_reward(
    threshold: Scalar, reward: Callable[[OptionStep], Array] = lambda step: step.reward
) -> Termination:
    """Ends an option once a step's `reward`, by default the environment's, reaches `threshold`."""
    checks.in_range(-jnp.inf, threshold=threshold)
    return lambda key, step: reward(step) >= threshold


def either(*terminations: Termination) -> Termination:
    """Ends an option when any of `terminations` does; never, if there are none."""
    if not all(map(callable, terminations)):
        raise checks.UsageError("either takes functions of (key, step), not learned terminations")
    return _Either(terminations)
