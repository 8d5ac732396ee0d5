import sys

import envpool
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from chex import assert_trees_all_equal

from intrinsic_control import checks, envs, experiment, options
from intrinsic_control.envs import batching
from intrinsic_control.experiment import rollout
from intrinsic_control.experiment.training import episodes
from intrinsic_control.types import Policy

KEY = jax.random.key(0)


def unroll(env, policy, *lengths):
    actor, trajectories = rollout.start(KEY, env, policy, {}), []
    for length in lengths:
        actor, trajectory = rollout.unroll(KEY, env, policy, {}, actor, length=length)
        trajectories.append(trajectory)
    return jax.device_get(trajectories)


@pytest.mark.parametrize("task", ["Qbert-v5", "HalfCheetah-v4", "FetchPush-v4"])
def test_scanned_steps_equal_envpool_itself(task):
    env = envs.from_envpool(task, num_envs=2, seed=3, max_episode_steps=30)
    bare = envpool.make_gymnasium(
        task, num_envs=2, env_seed=envs.simulator_seeds(3, 2), max_episode_steps=30
    )
    bare.reset()
    like = batching.zeros(env.action_spec, 2)
    actions = (2 * np.random.default_rng(0).random((200, *like.shape))).astype(like.dtype)
    steps = jax.lax.scan(
        lambda state, action: env.step(KEY, state, action), env.reset(KEY)[0], actions
    )[1]
    steps = jax.device_get(steps)

    def assert_same(ours, t, theirs):
        theirs = np.moveaxis(theirs, 1, -1) if task == "Qbert-v5" else theirs
        jax.tree.map(
            lambda a, b: np.testing.assert_array_equal(a[t], b.astype(a.dtype)), ours, theirs
        )

    for t, action in enumerate(actions):
        obs, reward, _, truncated, _ = bare.step(action)
        assert_same(steps.final_obs, t, obs)
        assert_same(steps.obs, t, bare.reset()[0] if truncated.all() else obs)
        np.testing.assert_array_equal(steps.reward[t], np.float32(reward))


def test_unbounded_observations_have_infinite_bounds():
    spec = envs.from_envpool("AcrobotSwingup-v1", num_envs=1, seed=0).observation_spec["velocity"]
    assert np.isneginf(spec.low).all() and np.isposinf(spec.high).all()


def test_overlap_changes_no_result():
    def act(key, params, count, timestep):
        action = (timestep.obs[:, 1] * 1000 + count).astype(int) % 2
        return count + 1, action, count

    policy = Policy(None, lambda key, params, timestep: jnp.arange(4), act)
    plain, overlapped = (
        envs.from_envpool("CartPole-v1", num_envs=4, seed=0, overlap=overlap)
        for overlap in (False, True)
    )
    assert overlapped.exchange
    expected = unroll(plain, policy, 60, 1, 7)
    assert expected[0].transitions.done.any()
    assert_trees_all_equal(unroll(overlapped, policy, 60, 1, 7), expected)


def test_scores_are_raw_and_span_lives():
    env = envs.from_envpool("Qbert-v5", num_envs=1, seed=0, episodic_life=True, reward_clip=True)
    (played,) = unroll(env, options.random_manager(6), 600)
    end = np.flatnonzero(played.info["game_over"])[0] + 1
    assert played.transitions.terminated[:end].sum() == 4
    clipped, raw = played.transitions.reward[:end].sum(), played.info["raw_reward"][:end].sum()
    assert episodes.update(episodes.init(1), played).recent[0] == raw >= 25 * clipped > 0


def test_reset_starts_a_new_game_also_between_lives():
    env = envs.from_envpool("Qbert-v5", num_envs=1, seed=0, episodic_life=True)
    assert unroll(env, options.random_manager(6), 200)[0].info["lives"][-1] < 4
    assert env.reset(KEY)[1].info["lives"] == 4


def test_a_game_that_times_out_leaks_no_score():
    env = envs.from_envpool("CartPole-v1", num_envs=1, seed=0, max_episode_steps=5)
    (played,) = unroll(env, options.random_manager(2), 12)
    assert episodes.update(episodes.init(1), played).recent[:3].tolist() == [5, 5, 0]


def test_a_jumanji_picture_follows_the_game():
    env, key = envs.from_envpool("Game2048-v1", num_envs=1, seed=0), jax.random.key(0)
    state = jax.block_until_ready(env.reset(key))[0]
    first = env.picture(state, {}).copy()
    for action in range(4):
        state = jax.block_until_ready(env.step(key, state, np.array([action])))[0]
    assert (env.picture(state, {}) != first).any()


def test_runs_share_no_seed():
    starts = [
        envs.from_envpool("CartPole-v1", num_envs=8, seed=s).reset(KEY)[1].obs for s in (0, 1, 0)
    ]
    assert len(np.unique(np.concatenate(starts[:2]), axis=0)) == 16
    np.testing.assert_array_equal(starts[0], starts[2])


def test_the_preset_gives_one_rgb_frame_in_any_letter_case():
    env = envs.from_envpool("montezumarevenge-V5", num_envs=1, seed=0, **envs.FEATURE_CONTROL_ATARI)
    assert env.reset(KEY)[1].obs.shape == (1, 84, 84, 3) and env.action_spec.num_values == 18


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("Montezuma-v5", {}, "did you mean MontezumaRevenge-v5"),
        ("ALE/Pong-v5", {}, "did you mean Pong-v5"),
        ("Pong-v5", {"frameskip": 3}, "no option frameskip.*frame_skip"),
        ("Pong-v5", {"noop_max": 0}, "noop_max"),
        ("Pong-v5", {"gray_scale": "no"}, "gray_scale"),
        ("CartPole-v1", {"max_episode_steps": "x"}, "max_episode_steps must be like its default"),
        ("CartPole-v1", {"from_pixels": True}, "only supported for MuJoCo"),
        ("CartPole-v1", {"batch_size": 1}, "no option batch_size"),
        ("TicTacToe-v1", {}, "several players"),
    ],
)
def test_bad_settings_are_named(task, settings, message):
    with pytest.raises(checks.UsageError, match=message):
        envs.from_envpool(task, num_envs=2, seed=0, **settings)


def test_misuse_is_named():
    env = envs.from_envpool("CartPole-v1", num_envs=2, seed=0)
    state, _ = env.reset(KEY)
    with pytest.raises(checks.UsageError, match=r"in \[0, 2\)"):
        env.step(KEY, state, np.array([0, 2]))
    with pytest.raises(checks.UsageError, match="action has shape"):
        env.step(KEY, state, np.zeros((2, 1), int))
    with pytest.raises(checks.UsageError, match="needs a seed for each"):
        jax.vmap(env.reset)(jax.random.split(KEY))
    with pytest.raises(checks.UsageError, match="needs a seed for each"):
        policy = options.random_manager(2)
        jax.vmap(lambda key: experiment.evaluate(key, env, policy, {}))(jax.random.split(KEY))
    env.close()
    with pytest.raises(checks.UsageError, match="closed"):
        env.step(KEY, state, np.array([0, 1]))


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(checks.UsageError, match=r"pip install '\.\[envpool\]'"):
        envs.from_envpool("Pong-v5", num_envs=1, seed=0)
