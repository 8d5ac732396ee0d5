import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import rewards


def test_goal_rewards_reduce_over_the_last_axis(variant):
    points, goal = np.array([[0.0, 0.0], [3.0, 4.0]]), np.zeros(2)
    assert variant(rewards.negative_distance)(points, goal).tolist() == [0, -5]
    assert variant(rewards.goal_progress)(points, points[::-1], goal).tolist() == [-5, 5]
    for radius, expected in [(5.0, [1, 1]), (4.9, [1, 0])]:
        reached = variant(lambda x, y, radius: rewards.goal_reached(x, y, radius=radius))
        assert reached(points, goal, radius).tolist() == expected


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float64])
def test_no_dtype_wraps_or_overflows(dtype):
    low, high = np.zeros(4, dtype), np.full(4, 255, dtype)
    assert rewards.goal_distance(low, high) == rewards.goal_distance(high, low) == 510


def test_distance_has_gradient_zero_at_the_goal_and_keeps_nan():
    assert jax.grad(rewards.goal_distance)(jnp.ones(2), jnp.ones(2)).tolist() == [0, 0]
    assert np.isnan(rewards.goal_distance([np.nan, 0], [0, 0]))


@pytest.mark.parametrize(("ended", "expected"), [(True, [0.8, -2]), (False, [0.8, 2.5])])
def test_shaping_drops_only_a_terminal_potential(variant, ended, expected):
    shape = variant(lambda x, y, end: rewards.potential_shaping(x, y, discount=0.9, terminated=end))
    result = shape(np.array([1, 2]), np.array([2, 5]), np.array([False, ended]))
    np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_discounted_shaping_sums_to_minus_the_first_potential():
    potential = np.random.default_rng(0).normal(size=21)
    shaped = rewards.potential_shaping(
        potential[:-1], potential[1:], discount=0.9, terminated=np.arange(20) == 19
    )
    assert np.sum(0.9 ** np.arange(20) * shaped) == pytest.approx(-potential[0], abs=1e-5)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"potential \(4,\), next_potential \(4, 1\)"):
        rewards.potential_shaping(np.ones(4), np.ones((4, 1)), discount=0.9, terminated=False)
    with pytest.raises(ValueError, match="discount"):
        rewards.potential_shaping(1, 2, discount=1.5, terminated=False)
    with pytest.raises(ValueError, match=r"goal has shape \(4, 1\)"):
        rewards.goal_distance(np.ones(4), np.ones((4, 1)))
