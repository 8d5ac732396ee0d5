import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import checks, returns


def gae(*stream):
    return returns.gae(*stream, discount=0.9, gae_lambda=0.5)


@pytest.mark.parametrize(("terminated", "target"), [(False, 10.0), (True, 1.0)])
def test_only_truncation_bootstraps_and_both_ends_cut_the_trace(variant, terminated, target):
    stream = [1.0, 50.0], [0.0, 100.0], [10.0, 0.0], [terminated, False], [not terminated, False]
    np.testing.assert_allclose(variant(gae)(*map(jnp.array, stream))[0], target, rtol=1e-6)


def test_gae_is_the_weighted_sum_of_errors_up_to_the_next_end():
    random = np.random.default_rng(0)
    rewards, values, next_values = random.normal(size=(3, 40))
    terminated, truncated = random.random((2, 40)) < 0.1
    errors = rewards + 0.9 * next_values * ~terminated - values
    ends = [*np.flatnonzero(terminated | truncated), 39]
    expected = [
        sum(0.45 ** (u - t) * errors[u] for u in range(t, min(e for e in ends if e >= t) + 1))
        for t in range(40)
    ]
    advantages = gae(rewards, values, next_values, terminated, truncated)
    np.testing.assert_allclose(advantages, expected, atol=1e-5)


def test_each_step_may_have_its_own_discount():
    stream = [1, 1], [0, 0], [0, 10], [0, 0], [0, 0]
    advantages = returns.gae(*stream, discount=np.array([0.5, 0.1]), gae_lambda=1.0)
    np.testing.assert_allclose(advantages, [2.0, 2.0])


def test_no_gradient_reaches_the_bootstrap():
    ones, never = jnp.ones(3), jnp.zeros(3, bool)
    assert not jax.grad(lambda values: gae(ones, values, values, never, never).sum())(ones).any()


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float64])
def test_dtypes_agree(dtype):
    stream = np.array([[1, 0, 2], [3, 200, 1], [200, 1, 5], [0, 0, 1], [0, 1, 0]])
    np.testing.assert_allclose(gae(*stream.astype(dtype)), gae(*stream.astype(np.float32)))


def test_bad_input_is_named():
    four = np.zeros(4)
    with pytest.raises(checks.UsageError, match=r"values \(4, 1\)"):
        gae(four, four[:, None], four, four, four)
    with pytest.raises(checks.UsageError, match="discount"):
        returns.gae(four, four, four, four, four, discount=1.5, gae_lambda=1.0)


@pytest.mark.parametrize(
    ("x", "mask"), [([5], None), ([2, 2, 2], None), ([0.1] * 7, None), ([1, 9], [False, False])]
)
def test_standardizing_what_does_not_vary_gives_zeros(x, mask):
    np.testing.assert_array_equal(returns.standardize(x, mask), np.zeros(len(x)))
