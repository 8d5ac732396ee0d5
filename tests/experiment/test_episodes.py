import jax.numpy as jnp

from intrinsic_control.experiment.training import episodes
from intrinsic_control.types import Trajectory, Transition


def play(rewards, truncated, info=None):
    rewards, truncated = jnp.array(rewards, float), jnp.array(truncated, bool)
    steps = Transition(None, None, rewards, None, jnp.zeros_like(truncated), truncated)
    trajectory = Trajectory(steps, info or {}, None, None, None)
    return episodes.update(episodes.init(rewards.shape[1]), trajectory)


def test_a_timed_out_score_does_not_leak_into_the_next():
    played = play([[4], [6], [3], [7], [5]], [[0], [1], [0], [1], [0]])
    assert played.recent[: played.finished].tolist() == [10, 10]


def test_a_game_of_two_lives_counts_once_and_unclipped():
    info = {"raw_reward": jnp.array([[4.0], [7.0]]), "game_over": jnp.array([[False], [True]])}
    assert episodes.mean_return(play([[1], [1]], [[1], [1]], info)) == 11


def test_the_mean_is_over_the_last_hundred():
    assert episodes.mean_return(play([[1] * 150, [3] * 150], [[1] * 150] * 2)) == 3
