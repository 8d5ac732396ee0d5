import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import subgoals


def test_a_moved_goal_points_at_the_same_place(variant):
    position, goal, after = np.random.default_rng(0).normal(size=(3, 4))
    moved = variant(subgoals.goal_transition)(position, goal, after)
    np.testing.assert_allclose(after + moved, position + goal, atol=1e-6)


def test_the_correction_carries_each_candidate_along(variant):
    def pick(actions, mask):
        candidates, positions = jnp.array([[2], [3], [4]]), jnp.array([[0], [1], [2]])
        return subgoals.likeliest_goal(candidates, positions, actions, lambda goals: goals, mask)

    # Goals that stayed as they were would give 2.
    assert variant(pick)(np.array([[3], [2], [1]]), np.ones(3, bool)) == 3
    assert variant(pick)(np.array([[4], [3], [-50]]), np.array([1, 1, 0], bool)) == 4


def test_candidates_are_the_goal_the_displacement_and_draws_round_it():
    goals = subgoals.goal_candidates(jax.random.key(0), [1, 1], [0, 9], reach=4.0, draws=4000)
    assert goals[:2].tolist() == [[1, 1], [0, 4]] and abs(goals).max() == 4
    assert goals[2:, 0].mean() == pytest.approx(0, abs=0.1)
    assert np.mean(abs(goals[2:, 0]) < 2) == pytest.approx(0.683, abs=0.03)
