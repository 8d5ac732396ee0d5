"""Gives each simulator a seed of its own."""

from collections.abc import Sequence

import numpy as np

from intrinsic_control._core import checks

Seeds = int | Sequence[int]
"""One run's seed, or one for each run of a sweep."""


def simulator_count(seed: Seeds, num_envs: int) -> int:
    """How many simulators all runs have together."""
    checks.count(num_envs=num_envs)
    return len(each_seed(seed)) * num_envs


def simulator_seeds(seed: Seeds, num_envs: int) -> list[int]:
    """Each environment's seed, run after run. The usual seed + i would make runs share them."""
    checks.count(num_envs=num_envs)
    return [own for run in each_seed(seed) for own in hashed(run, num_envs)]


def each_seed(seed: Seeds) -> list[int]:
    """Each run's seed, checked."""
    seeds = np.ravel(np.array(seed, object)).tolist()
    checks.count(**{"the number of seeds": len(seeds)})
    for each in seeds:
        checks.count(0, seed=each)
    return seeds


def hashed(entropy: int | Sequence[int], count: int) -> list[int]:
    return (np.random.SeedSequence(entropy).generate_state(count) >> 1).tolist()
