import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import agents, replay, rewards, subgoals, task_graphs, trees
from intrinsic_control.task_graphs import attempts
from intrinsic_control.types import Transition

SPACE = task_graphs.TaskSpace({"agent": [0], "tool": [1], "heavy": [2]}, observation_size=3)


def episode(surprises, solved_at):
    """The plan 0 → 1 → 2, two steps a stage; the state at step t is t everywhere."""
    tracker, plan = attempts.init(SPACE), task_graphs.Plan(jnp.arange(3))
    for time in range(6):
        begun = task_graphs.NO_TASK if time % 2 else time // 2
        surprise = jnp.array([(time, task) in surprises for task in range(3)])
        state = jnp.full(3, float(time))
        tracker = attempts.observe(tracker, begun, state, state + 1, surprise, time in solved_at)
    attempt, positive = attempts.conclude(tracker, plan, 2, jnp.bool(False), decision_limit=12)
    points = {task: float(tracker.turning_points[task, 0]) for task in np.flatnonzero(positive)}
    return attempt, points


@pytest.mark.parametrize(("success", "expected"), [(True, {1: 2, 2: 4}), (False, {1: 2})])
def test_a_switch_is_a_positive_only_if_its_task_then_succeeds(success, expected):
    attempt, points = episode([], [5] * success)
    assert points == expected and attempt.duration == 0.5 and not attempt.surprised.any()


def test_a_task_takes_until_it_is_first_solved():
    assert episode([], solved_at=(2, 4))[0].duration == 3 / 12


def test_only_the_first_surprise_is_a_positive():
    attempt, points = episode([(0, 2), (5, 2), (2, 1)], solved_at=())
    assert points == {1: 3, 2: 1} and attempt.surprised.tolist() == [False, True, True]


def stored(states, done, *, place):
    """A worker's replay of one environment, whose task is 2."""
    count = len(done)
    goal = subgoals.TaskGoal(
        np.full((count, 1), 2), np.full((count, 1, 1), place), np.zeros((count, 1, 3), bool)
    )
    obs, next_obs = ({"obs": {"observation": x}, "goal": goal} for x in (states[:-1], states[1:]))
    steps = Transition(obs, np.zeros((count, 1, 1)), 0.0 * done, next_obs, done, done)
    return replay.extend(replay.init(trees.index(steps, 0), capacity=count), steps, done)


def test_hindsight_picks_only_tasks_that_moved():
    # The agent walks from 0 to 6 and carries the tool from 3; heavy, the task set, never moves.
    agent = np.arange(7.0)
    states = np.c_[agent, np.maximum(agent, 3), np.full(7, 9.0)][:, None]
    last = np.arange(6)[:, None] == 5
    buffer = stored(states, last, place=-1.0)

    def reward(step):
        return rewards.negative_distance(step.next_obs["achieved_goal"], step.obs["desired_goal"])

    sample = agents.across_tasks(SPACE, reward=reward, min_move=0.5, share=0.75)
    batch = jax.device_get(sample(jax.random.key(0), buffer, 2000))
    task, goal = batch.obs["goal"].task, batch.obs["goal"].place[:, 0]
    where = batch.obs["obs"]["observation"][:, 0]
    assert np.mean(task == 2) == pytest.approx(0.25, abs=0.04)
    assert (goal[task == 2] == -1).all() and (batch.reward[task == 2] == -10).all()
    assert set(where[task == 1]) == {3, 4, 5} and (goal > where)[task != 2].all()
    np.testing.assert_array_equal(batch.reward[task != 2], (where + 1 - goal)[task != 2])
    assert not batch.terminated.any()


def test_a_pool_gives_a_task_that_rarely_moves_its_share():
    # The agent always walks. The tool trembles, and moves in one step of eight.
    time = np.arange(65.0)
    states = np.c_[time, time // 8 + 1e-3 * (time % 2), 0 * time][:, None]
    never = np.zeros((64, 1), bool)
    buffer = stored(states, never, place=0.0)
    settings = {"min_move": 0.5, "share": 1.0, "jitter": 0.01, "lead": 2, "pool": 4}
    sample = agents.across_tasks(SPACE, reward=lambda step: step.reward, **settings)
    obs = jax.device_get(jax.jit(sample, static_argnums=2)(jax.random.key(0), buffer, 2000).obs)
    obs = subgoals.task_view(SPACE, obs)
    assert np.bincount(obs["task"]) / 2000 == pytest.approx([0.5, 0.5], abs=0.04)
    assert set(obs["observation"][np.asarray(obs["task"]) == 1, 0] % 8) == {6, 7}


def test_a_worker_sees_far_things_only_once_its_plan_has_entered_them():
    features = agents.goal_features(SPACE, unit=1.0, sight=1.0, all_pairs=True)

    def sees_tool_move(distance, entered):
        states = jnp.array([[0, distance, 50], [0, distance + 0.5, 50]])
        goal = subgoals.TaskGoal(jnp.zeros(2, int), jnp.ones((2, 1)), jnp.stack([entered] * 2))
        seen = subgoals.task_view(SPACE, {"obs": {"observation": states}, "goal": goal})
        return not np.allclose(*features(seen))

    assert sees_tool_move(0.2, np.zeros(3, bool)) and sees_tool_move(9.0, np.ones(3, bool))
    assert not sees_tool_move(9.0, np.zeros(3, bool))
