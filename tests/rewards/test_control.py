import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import checks, rewards


def test_pixel_control_matches_a_loop_over_patches(variant):
    frame, next_frame = np.random.default_rng(0).integers(0, 256, (2, 28, 42, 3), np.uint8)
    squared = (next_frame.astype(float) - frame) ** 2
    patches = [squared[y : y + 14, x : x + 14].sum() for y in (0, 14) for x in (0, 14, 28)]
    shares = variant(rewards.pixel_control)(frame, next_frame)
    np.testing.assert_allclose(shares, patches / squared.sum(), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float64, jnp.bfloat16])
def test_a_fall_counts_as_much_as_a_rise(dtype):
    frame = np.array([0, 255, 7], dtype).reshape(1, 3, 1)
    next_frame = np.array([255, 0, 7], dtype).reshape(1, 3, 1)
    assert rewards.pixel_control(frame, next_frame, patch_size=1).tolist() == [0.5, 0.5, 0.0]


def test_feature_control(variant):
    shares = variant(rewards.feature_control)(np.uint8([0, 5, 3]), np.uint8([3, 4, 3]))
    assert shares.tolist() == [0.75, 0.25, 0.0]


def test_a_tiny_change_still_has_shares_that_sum_to_one():
    assert rewards.feature_control([0.0, 0.0], [1e-12, 0.0]).tolist() == [1.0, 0.0]


@pytest.mark.parametrize(
    ("reward", "shape"), [(rewards.pixel_control, (28, 28, 1)), (rewards.feature_control, (4,))]
)
def test_no_change_and_an_episode_boundary_earn_nothing(reward, shape):
    ones = jnp.ones(shape)
    assert reward(ones, ones).tolist() == [0.0] * 4
    assert reward(ones, 2 * ones, done=True).tolist() == [0.0] * 4
    assert reward(ones, 2 * ones, done=False).tolist() == [0.25] * 4


def test_rewards_carry_no_gradient():
    gradient = jax.grad(lambda x: rewards.feature_control(jnp.zeros(2), x)[0])(jnp.ones(2))
    assert not gradient.any()


def test_beta_can_be_swept():
    mixed = jax.vmap(lambda beta: rewards.mix(1, 5, beta=beta))(jnp.array([0.0, 0.75, 1.0]))
    assert mixed.tolist() == [5.0, 2.0, 1.0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rewards.pixel_control(*np.zeros((2, 3, 84, 84))), r"\[H, W, C\]"),
        (lambda: rewards.pixel_control(*np.zeros((2, 84, 84))), "frame has shape"),
        (lambda: rewards.pixel_control(*np.zeros((2, 4, 4, 1)), patch_size=0), "patch_size"),
        (lambda: rewards.feature_control(np.zeros(4), np.zeros((4, 1))), "next_features"),
        (lambda: rewards.feature_control([0], [1], done=[True]), "done"),
        (lambda: rewards.mix(1, 1, beta=1.5), "beta"),
        (lambda: rewards.mix(np.zeros(4), np.zeros((4, 1)), beta=0.5), "intrinsic"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(checks.UsageError, match=message):
        call()
