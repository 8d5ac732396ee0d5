"""Runs the real script at toy size."""

import json

import jax
import pytest
from PIL import Image

from intrinsic_control import experiment

TOY = "--num-envs 2 --bptt 5 --horizon 4 --width 8"


def test_it_trains_on_atari_and_films_the_result(run, tmp_path):
    run(f"feature_control --env pong-v5 --control PIXEL --steps 200 {TOY}")
    assert json.loads((tmp_path / "summary.json").read_text())["env_steps"] == 200
    with Image.open(tmp_path / "play.gif") as video:
        assert video.size == (252, 252) and video.n_frames > 100
    (tmp_path / "play.gif").unlink()
    run("feature_control --draw")
    assert (tmp_path / "play.gif").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"agent": "flat", "learner": "ppo", "network": "paper"},
        {"agent": "flat-shaped", "control": "pixel"},
        {"target_encoder": True, "bptt": 100, "learner": "ppo"},
    ],
)
def test_every_variant_traces(example, settings):
    example = example("feature_control")
    config = example["Config"](env="KeyDoor", num_envs=2, **settings)
    env = example["make_env"](config, num_envs=2, seed=0)
    trainer = experiment.trainer(env, example["make_agent"](config, env))
    state = jax.eval_shape(trainer.init, jax.random.key(0))
    assert ("manager/entropy" in state.metric_sums) == (config.agent == "two-level")
    assert ("target" in state.params) == config.target_encoder


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env Pongg-v5", "did you mean Pong-v5"),
        ("--env CartPole-v1", "for Atari games"),
        ("--beta 2", "beta must be"),
        ("--control patch", "control is 'patch'"),
        ("--env KeyDoor --horizon 0", "horizon"),
    ],
)
def test_bad_flags_are_named_and_leave_no_files(run, tmp_path, capsys, flags, message):
    with pytest.raises(SystemExit) as stopped:
        run(f"feature_control {flags}")
    assert stopped.value.code and message in f"{stopped.value} {capsys.readouterr().err}"
    assert not list(tmp_path.iterdir())
