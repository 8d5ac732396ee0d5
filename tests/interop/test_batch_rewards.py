import numpy as np
import pytest

from intrinsic_control import bonuses, interop
from intrinsic_control.types import Box, Discrete, Transition

rewards = interop.rewards
FRAMES = np.random.default_rng(0).integers(256, size=(2, 3, 5, 4, 6, 3), dtype=np.uint8)


def by_hand(before, after):
    squares = (after.astype(float) - before) ** 2
    patches = squares.reshape(*before.shape[:-3], 2, 2, 3, 2, -1).sum((-1, -2, -4))
    return patches.reshape(*before.shape[:-3], 6) / squares.sum((-1, -2, -3))[..., None]


def test_pixel_control_takes_any_batch_in_either_channel_order():
    expected, done = by_hand(*FRAMES), np.eye(3, 5, dtype=bool)
    found = rewards.pixel_control(*FRAMES, channels="last", patch_size=2, done=done)
    np.testing.assert_allclose(found, expected * ~done[..., None], rtol=1e-5)
    first, goal = np.moveaxis(FRAMES, -1, -3), np.arange(15).reshape(3, 5) % 6
    found = rewards.pixel_control(*first / 255, channels="First", patch_size=2, goal=goal)
    np.testing.assert_allclose(found, expected[(*np.indices((3, 5)), goal)], rtol=1e-4)
    grey = rewards.pixel_control(*FRAMES[:, 0, 0, ..., 0], channels="none", patch_size=2)
    np.testing.assert_allclose(grey, by_hand(*FRAMES[:, 0, 0, ..., :1]), rtol=1e-5)


def test_the_other_rewards_have_their_worked_values():
    assert rewards.feature_control([[1, 5]], [[2, 2]], goal=[1]).tolist() == [0.75]
    assert rewards.goal_distance([[0, 0], [3, 4]], [0, 0]).tolist() == [0, 5]
    assert rewards.goal_reached([[0, 1], [3, 4]], [[0, 0], [0, 0]], radius=1).tolist() == [1, 0]
    assert rewards.goal_progress([[3, 4]], [[0, 2]], [0, 0]).tolist() == [3]
    found = rewards.potential_shaping([1, 2], [2, 5], discount=0.5, terminated=[False, True])
    assert found.tolist() == [0, -2] and found.dtype == np.float32


def test_tensors_give_tensors():
    torch = pytest.importorskip("torch")
    before, after = torch.tensor(FRAMES).movedim(-1, -3).float().requires_grad_()
    found = rewards.pixel_control(
        before, after, channels="first", patch_size=2, goal=torch.tensor(4)
    )
    assert found.dtype == torch.float32 and not found.requires_grad
    np.testing.assert_allclose(found, by_hand(*FRAMES)[..., 4], rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rewards.feature_control(np.ones((4, 2)), np.ones((3, 2))), "next_features has"),
        (lambda: rewards.feature_control([[1]], [[2]], done=[[True]]), "done has shape"),
        (lambda: rewards.feature_control([[1, 2]], [[2, 2]], goal=[2]), r"in \[0, 2\)"),
        (lambda: rewards.pixel_control(*FRAMES, channels="last"), "patch_size 14 must divide"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_as_bonuses_they_pay_the_goal_of_the_observation_or_a_fixed_one():
    before, after = np.moveaxis(FRAMES[:, 0], -1, -3)
    space = {"obs": Box((3, 4, 6), 0, 255, np.uint8), "goal": Discrete(7)}
    bonus = interop.NumpyBonus(
        bonuses.pixel_control(patch_size=2), space, Discrete(2), num_envs=5, channels="first"
    )
    goal, zeros = np.array([0, 5, 2, 2, 6]), np.zeros(5, int)
    found = bonus.score({"obs": before, "goal": goal}, zeros, {"obs": after, "goal": goal}, zeros)
    shares = np.pad(by_hand(*FRAMES[:, 0]), [(0, 0), (0, 1)])
    np.testing.assert_allclose(found, shares[np.arange(5), goal], rtol=1e-5)

    steps = Transition.blank(np.array([[1.0, 5]]), np.zeros(1))._replace(
        next_obs=np.full((1, 2), 2)
    )
    assert bonuses.feature_control(goal=1).score((), steps).tolist() == [0.75]
    with pytest.raises(ValueError, match="give a goal"):
        bonuses.feature_control().score((), steps)
    weighted = {"goal": np.array([[0.5, 0.0]])}
    steps = steps._replace(
        obs=weighted | {"obs": steps.obs}, next_obs=weighted | {"obs": steps.next_obs}
    )
    assert bonuses.feature_control().score((), steps).tolist() == [0.125]


@pytest.mark.parametrize("shape", [(3, 4, 6), (3, 1, 4, 6)])
def test_pixel_control_reads_the_newest_frame_of_a_stack(shape):
    space, bonus = Box(shape, 0, 255, np.uint8), bonuses.pixel_control(patch_size=2, goal=1)
    bonus = interop.NumpyBonus(bonus, space, Discrete(2), num_envs=5, channels="first", stack=3)
    before, after = np.moveaxis(FRAMES[:, 0], -1, -3).reshape(2, 5, *shape)
    found = bonus.score(before, np.zeros(5, int), after, np.zeros(5, bool))
    np.testing.assert_allclose(found, by_hand(*FRAMES[:, 0, ..., -1:])[:, 1], rtol=1e-5)
