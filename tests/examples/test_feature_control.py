"""Runs the real script at toy size."""

import json
from contextlib import closing

import jax
import pytest
from PIL import Image

from intrinsic_control import experiment

TOY = "--num-envs 2 --bptt 5 --horizon 4 --width 8"


@pytest.mark.slow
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


@pytest.mark.parametrize("agent", ["two-level", "flat"])
def test_it_learns_from_games_that_are_played_in_halves(example, agent):
    names = example("feature_control")
    config = names["Config"](env="Pong-v5", agent=agent, overlap=True, num_envs=4, width=4)
    with closing(config.make_env()) as env:
        trainer = experiment.trainer(env, names["make_agent"](config, env))
        metrics = jax.eval_shape(trainer.init, jax.random.key(0)).metric_sums
    assert any(name.endswith("/value_loss") for name in metrics)


def test_cooling_lowers_the_rate_of_both_levels_after_its_step(example):
    names = example("feature_control")
    config = names["Config"](
        env="KeyDoor", num_envs=2, bptt=4, horizon=2, manager_bptt=1, width=4, cool_after=80
    )
    trainer, key = (
        experiment.trainer(env := config.make_env(), names["make_agent"](config, env)),
        jax.random.key(0),
    )

    @jax.jit
    def largest_change(iteration):
        state = trainer.init(key)._replace(iteration=iteration)
        after = trainer.step(key, state).params
        return [
            abs(after[x]["value"]["bias"] - state.params[x]["value"]["bias"]).max()
            for x in ("worker", "manager")
        ]

    # Adam's first step is as long as its rate, and an iteration has 8 steps.
    assert largest_change(9) == pytest.approx([7e-4] * 2, rel=0.02)
    assert largest_change(10) == pytest.approx([7e-5] * 2, rel=0.02)
