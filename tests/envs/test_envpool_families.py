"""Each family against envpool itself and its documentation; benchmarks/families.py does more."""

import runpy
from pathlib import Path

import envpool
import jax
import numpy as np
import pytest

from intrinsic_control import envs
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs.adapters import envpool_adapter
from intrinsic_control.types import MultiDiscrete

KEY = jax.random.key(0)
faults = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/families.py"))["faults"]
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


def described(task, **options):
    return envpool_adapter._with_options(envpool, task, options)


def play(task, actions, num_envs=1, **options):
    env = envs.from_envpool(task, num_envs=num_envs, seed=0, **options)
    state = env.reset(KEY)[0]
    return jax.device_get(jax.lax.scan(lambda s, a: env.step(KEY, s, a), state, actions)[1])


@pytest.mark.parametrize(
    "task",
    [
        *["Pong-v5", "LunarLander-v3", "Acrobot-v1", "gfootball/academy_empty_goal-v1"],
        *["Racetrack-v0", "Parking-v0", "Tetris-v0", "MiniGrid-Empty-5x5-v0", "AcrobotSwingup-v1"],
        *["Hopper-v4", "MetaWorld/Reach-v3", "MyoHandAirplaneFixed-v0", "Go1Getup-v1"],
        *["PointMaze_Open-v3", "Play2048-v1", "Catch-v0", "D1Basic-v1", "BigfishEasy-v0"],
        "Craftax-Classic-Symbolic-AutoReset-v1",
    ],
)
def test_a_family_plays_as_in_envpool_and_keeps_its_limit_and_specs(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        assert not list(faults(task))
    except UsageError as error:
        assert "\n" not in str(error) and ("Qt" in str(error) or "has no task 'Craft" in str(error))
        pytest.skip(str(error))


@pytest.mark.parametrize(
    ("task", "options", "shape", "stack"),
    [
        ("Pong-v5", {}, (84, 84, 4), 4),
        ("Pong-v5", {"gray_scale": False, "stack_num": 2}, (84, 84, 6), 2),
        ("D1Basic-v1", {"stack_num": 3}, (84, 84, 3), 3),
        ("CheetahRun-v1", {"from_pixels": True, "frame_stack": 3}, (84, 84, 9), 3),
        ("HalfCheetah-v4", {"frame_stack": 3}, (3, 17), 1),
        ("gfootball/academy_empty_goal-v1", {}, (72, 96, 4), 1),
        ("Racetrack-v0", {}, (2, 12, 12), 1),  # A grid this small counts as a vector.
    ],
)
def test_frames_have_their_channels_last_and_only_stacks_are_declared(task, options, shape, stack):
    spec = described(task, **options).layout.spec
    assert (spec.shape, spec.stack) == (shape, stack)


def test_a_radius_is_stated_only_where_success_is_a_distance():
    radii = {"FetchPush-v4": 0.05, "HandReach-v3": 0.01, "PointMaze_UMaze-v3": 0.45}
    radii |= dict.fromkeys(["HandManipulateBlockRotateZ-v1", "Parking-v0", "FrankaKitchen-v1"])
    assert {task: described(task).success_radius for task in radii} == radii
    assert described("FetchPush-v4", frame_stack=2).success_radius is None


def test_arrays_of_categories_are_not_taken_for_numbers():
    assert described("Tetris-v0").action_spec == MultiDiscrete([4, 10])


def test_a_limit_that_envpool_ignores_is_kept():
    steps = play("LaneKeeping-v0", np.zeros((401, 1, 1), np.float32))
    assert np.flatnonzero(steps.truncated).tolist() == [199, 399] and not steps.terminated.any()
    longer = play("Highway-v0", np.full((45, 1), 4), duration=45, vehicles_count=0)
    assert np.flatnonzero(longer.done).tolist() == [44]


@pytest.mark.parametrize(
    ("task", "actions"),
    [
        ("CliffWalking-v1", [0, *[1] * 11, 2]),
        ("MiniGrid-Empty-5x5-v0", [2, 2, 1, 2, 2]),
        ("Catch-v0", [1] * 9),
    ],
)
def test_an_end_on_the_last_allowed_step_is_no_truncation(task, actions):
    for spare, ends in [(0, (True, False)), (-1, (False, True))]:
        limit = len(actions) + spare
        steps = play(task, np.array(actions)[:limit, None], max_episode_steps=float(limit))
        assert (steps.terminated[-1], steps.truncated[-1]) == ends and steps.done.sum() == 1


def test_a_life_lost_on_the_last_allowed_step_is_no_truncation():
    actions, options = np.ones((60, 1), int), {"episodic_life": True, "noop_max": 1}
    limit = int(play("Breakout-v5", actions, **options).terminated.argmax()) + 1
    steps = play("Breakout-v5", actions[:limit], max_episode_steps=limit, **options)
    assert steps.terminated[-1] and not steps.truncated[-1] and steps.info["game_over"][-1]
