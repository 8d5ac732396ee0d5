import jax
import numpy as np
import pytest

from intrinsic_control import experiment


@pytest.mark.slow
def test_a_bonus_takes_ppo_to_the_bottom_of_the_deep_sea(run, capsys):
    flags = "--env DeepSea-bsuite --env-options size=14 --bonus Hashed-Counts --steps 100000"
    folder = run(f"curious_ppo {flags}")
    assert folder.summary()["episode_return"] > 0.5  # One random episode in 16,384 pays.
    assert "bonus/hashed-counts/score" in folder.metrics()[0]
    run(f"curious_ppo {flags} --evaluate")
    assert '"evaluation_episodes": 160' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("env", "bonus"),
    [
        ("MiniGrid-Empty-5x5-v0", "novel-atoms"),
        ("Pong-v5", "icm"),
        ("HalfCheetah-v4", "diayn"),
        ("CartPole-v1", "none"),
    ],
)
def test_other_tasks_trace(example, env, bonus):
    names = example("curious_ppo")
    config = names["Config"](env=env, bonus=bonus, num_envs=4)
    env = names["skilled"](config, config.make_env())
    trainer = experiment.trainer(env, names["make_agent"](config, env))
    metrics = jax.eval_shape(trainer.init, jax.random.key(0)).metric_sums
    assert (f"bonus/{bonus}/score" in metrics) == (bonus != "none")


def test_the_hand_written_loop_learns(example):
    lengths = example("own_loop")["train"](jax.random.key(0))
    assert lengths[0] > 25 and lengths[-10:].min() == 19


@pytest.mark.slow
def test_stable_baselines_is_unchanged_at_weight_0_and_changed_above(example):
    sb3 = pytest.importorskip("stable_baselines3")
    names = example("sb3_bonus")
    env = names["make_vec_env"]("CartPole-v1", n_envs=8, seed=0)
    plain = sb3.PPO("MlpPolicy", env, n_steps=128, seed=0).learn(1024).policy.parameters_to_vector()
    same, other = (
        names["main"]("CartPole-v1", weight=weight, steps=1024).policy.parameters_to_vector()
        for weight in (0.0, 1.0)
    )
    np.testing.assert_array_equal(same, plain)
    assert (other != plain).any()
