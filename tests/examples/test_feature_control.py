"""Runs the real script at toy size."""

import json

import optax
import pytest
from PIL import Image

from intrinsic_control import experiment

TOY = "--num-envs 2 --bptt 5 --horizon 4 --width 8"


def test_it_trains_on_atari_and_films_the_result(run, tmp_path):
    folder = run(
        f"feature_control --env pong-v5 --preset Montezuma --learner A2C --steps 200 {TOY}"
    )
    assert folder.description()["config"]["eta"] == 0.5
    assert json.loads((tmp_path / "summary.json").read_text())["env_steps"] == 200
    with Image.open(tmp_path / "play.gif") as video:
        assert video.size == (252, 252) and video.n_frames > 100
    (tmp_path / "play.gif").unlink()
    run("feature_control --draw")
    assert (tmp_path / "play.gif").exists()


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


def test_cooling_lowers_the_rate_of_the_steps_after_it(example, monkeypatch):
    names, calls = example("feature_control"), []
    monkeypatch.setattr(optax, "adam", lambda rate, eps: calls.append(rate) or optax.identity())

    def run(config, env, make, until=None):
        calls.append(until or config.steps)
        make(config)

    monkeypatch.setattr(experiment, "run", run)
    names["main"](names["Config"](env="KeyDoor", steps=9, cool_after=5, learning_rate=1.0))
    assert calls == [5, 1.0, 9, 0.1]
