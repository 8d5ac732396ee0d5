import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import envs

KEY = jax.random.key(0)


def play(env, steps):
    def once(state, key):
        action = jax.random.uniform(key, (env.num_envs, *env.action_spec.shape), minval=-1)
        return env.step(key, state, action)

    return jax.device_get(jax.lax.scan(once, env.reset(KEY)[0], jax.random.split(KEY, steps))[1])


def test_tasks_come_in_turn_and_progress_is_paid_within_episodes():
    plain = envs.make("Arena", num_envs=6, seed=0, action_repeat=400)
    steps = play(envs.paid_for_progress(plain, unit=2.0), 9)
    task = steps.info["task"]
    np.testing.assert_array_equal(task, (np.arange(6) + np.cumsum(steps.done, 0) - steps.done) % 5)
    np.testing.assert_array_equal(steps.final_obs["task"].argmax(-1), task)
    places = steps.final_obs["observation"][..., :10].reshape(9, 6, 5, 2)
    own = np.take_along_axis(places, task[..., None, None], axis=2)[:, :, 0]
    np.testing.assert_array_equal(steps.final_obs["achieved_goal"], own)

    def gap(obs):
        return np.linalg.norm(obs["achieved_goal"] - obs["desired_goal"], axis=-1)

    expected = (gap(steps.obs)[:-1] - gap(steps.final_obs)[1:]) / 2
    np.testing.assert_allclose(steps.reward[1:], expected, atol=1e-5)
    assert steps.done.any() and np.median(steps.info["raw_reward"]) < -100


@pytest.mark.parametrize(("name", "length"), [("PointMaze_UMaze-v3", 300), ("FetchReach-v4", 50)])
def test_the_stated_radius_is_the_tasks_own(name, length):
    env = envs.make(name, num_envs=24, seed=0)
    steps = play(env, length)
    gap = jnp.linalg.norm(
        steps.final_obs["achieved_goal"] - steps.final_obs["desired_goal"], axis=2
    )
    assert steps.info["success"].any()
    np.testing.assert_array_equal(gap <= env.success_radius, steps.info["success"] != 0)


def test_names_say_where_a_task_comes_from():
    names = " HOOK", "cartpole-v1", "Envpool:CartPole-v1", "pong-v5"
    full = ["hook", "gymnax:CartPole-v1", "envpool:CartPole-v1", "envpool:Pong-v5"]
    assert [envs.full_name(name) for name in names] == full
    with pytest.raises(ValueError, match="did you mean HalfCheetah-v4"):
        envs.full_name("HalfCheeta-v4")
    assert envs.make("DeepSea-bsuite", num_envs=1, seed=0, size=3).observation_spec.shape == (3, 3)
    with pytest.raises(ValueError, match="refuses"):
        envs.make("DeepSea-bsuite", num_envs=1, seed=0, depth=3)
