"""The contract between a policy with a value function and the learners that improve it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from intrinsic_control._core.distributions import Distribution
from intrinsic_control.types import Array, Policy, Tree


class Choice(NamedTuple):
    """What an actor-critic notes as it acts: its `extras`.

    Each choice also closes the step before it.
    """

    sample: Tree
    """The draw from the distribution, before any bounds were applied to it."""
    log_prob: Array
    value: Array
    context: Tree
    """All that `replay` needs beside the observation, such as the memory."""
    first: Array
    """Whether this is the first choice of an episode."""
    reward: Array
    """Of the step before."""
    terminated: Array
    """Of the step before."""
    final_value: Array
    """The value of what the step before produced."""


@dataclass(frozen=True)
class ActorCritic(Policy):
    """A policy whose extras are a `Choice`, and which can make its choices again."""

    replay: Callable[[Tree, Tree, Choice], tuple[Distribution, Array]]
    """(params, obs, choices) -> (distribution, value), over consecutive steps as [T, B, ...]"""


class Experience(NamedTuple):
    """The batch of an on-policy learner. Arrays are [T, B, ...].

    For a policy with several values, those from `reward` to `discount` have a last axis for them.
    """

    predict: Tree
    """(params, obs, choices, activations or None) -> (distribution, value), and perhaps a dict of
    further losses, each [T, B]"""
    obs: Tree
    choices: Choice
    activations: Tree
    """The encoder's, if they stem from the parameters being updated; otherwise None."""
    reward: Array
    next_value: Array
    terminated: Array
    truncated: Array
    discount: Array
    """A factor on the learner's own discount, for steps that differ in length."""
    mask: Array
    """Which steps happened."""
    env_steps: Array | None = None
    """The steps of training so far, for `learners.scale_by_env_steps`."""
