"""Novel atoms against sets of tuples, and against worked values."""

from collections import Counter

import jax
import numpy as np
import pytest

from intrinsic_control import bonuses, trees
from intrinsic_control.types import Box, Discrete, Transition

KEY = jax.random.key(0)


def path(obs, action=None, done=None):
    """The steps of one environment."""
    obs = jax.tree.map(lambda x: x[:, None], obs)
    before, after = trees.index(obs, slice(-1)), trees.index(obs, slice(1, None))
    zeros = np.zeros(jax.tree.leaves(before)[0].shape[:2], int)
    action, done = (zeros if x is None else np.array(x)[:, None] for x in (action, done))
    return Transition(before, action, 0.0 * zeros, after, done > 0, zeros > 0)


def atoms_of(obs):
    cells = {(place, tuple(cell)) for place, cell in enumerate(obs["grid"].reshape(-1, 2))}
    return cells | {("vector", *pair) for pair in enumerate(obs["vector"])}


def test_scores_match_sets_of_tuples():
    random, bonus = np.random.default_rng(0), bonuses.novel_atoms(Discrete(3, start=1), memory=5)
    obs = {"grid": random.integers(0, 2, (41, 2, 2, 2)), "vector": random.integers(0, 9, (41, 2))}
    steps = path(obs, random.integers(1, 4, 40), np.arange(40) % 8 == 5)
    state, seen = bonus.init(KEY, steps), set()
    counts, episodes, by_action = Counter(), 1, np.ones(3)
    for start in range(0, 40, 10):
        part, brought, found = trees.index(steps, slice(start, start + 10)), np.zeros(3), Counter()
        expected = []
        for time in range(10):
            step = trees.index(part, (time, 0))
            seen |= atoms_of(step.obs)
            new = atoms_of(step.next_obs) - seen
            novelty = sum((counts[atom] / episodes + 0.01) ** -0.5 for atom in new) ** 0.5
            expected.append(novelty / (by_action[step.action - 1] / by_action.sum() + 0.003))
            brought[step.action - 1] += novelty
            found.update(new)
            seen = set() if step.done else seen
        np.testing.assert_allclose(bonus.score(state, part)[:, 0], expected, rtol=1e-4)
        assert any(expected)
        state, kept = bonus.update(KEY, state, part)[0], np.exp(-part.done.sum() / 5)
        counts = Counter({atom: kept * n for atom, n in counts.items()}) + found
        episodes, by_action = kept * episodes + part.done.sum(), kept * by_action + brought


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float64])
def test_new_combinations_of_seen_atoms_earn_nothing(dtype):
    steps = path(np.array([[0, 0], [1, 0], [0, 255], [1, 255], [2, 2]], dtype))
    bonus = bonuses.novel_atoms(Box(()))
    scores = bonus.score(bonus.init(KEY, steps), steps)[:, 0]
    np.testing.assert_allclose(1.003 * scores, np.sqrt([10, 10, 0, 20]), rtol=1e-5)


@pytest.mark.parametrize(("offset", "scale"), [(0.123, 1.0), (1000.123, 1.0), (0.0, 1e-6)])
def test_fractions_fall_into_four_bins_per_deviation(offset, scale):
    bonus = bonuses.novel_atoms(Box(()))
    usual = path(offset + scale * np.array([1.0, 1.0, -1.0]), done=[0, 1])
    state = bonus.update(KEY, bonus.init(KEY, usual), usual)[0]
    scores = bonus.score(state, path(offset + scale * np.array([0.05, 0.2, 0.3, 0.45, 0.55])))
    assert (scores[:, 0] > 0).tolist() == [False, True, False, True]
