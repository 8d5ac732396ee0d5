"""Where the `info` of a timestep has the flag `GREEDY`, every level takes its likeliest choice."""

import jax.numpy as jnp

from intrinsic_control._core import trees
from intrinsic_control._core.distributions import Distribution
from intrinsic_control.types import Array, Scalar, TimeStep, Tree

GREEDY = "_greedy"  # No environment's own entry.


def draw(key: Array, distribution: Distribution, timestep: TimeStep) -> Tree:
    sample, greedy = distribution.sample(key), (timestep.info or {}).get(GREEDY)
    return sample if greedy is None else trees.select(greedy, distribution.mode(), sample)


def share(epsilon: Scalar, timestep: TimeStep) -> Scalar:
    """The share of random choices."""
    greedy = (timestep.info or {}).get(GREEDY)
    return epsilon if greedy is None else jnp.where(greedy.all(), 0.0, epsilon)
