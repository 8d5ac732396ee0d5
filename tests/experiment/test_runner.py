import itertools
import json
import random
import re
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest

from intrinsic_control import envs, experiment
from intrinsic_control.types import Box, Policy

KEY = jax.random.key(0)


def test_a_run_leaves_its_folder(toy, tmp_path, capsys):
    run = toy.train(tmp_path / "a [b] $c", steps=1001)
    assert [row["env_steps"] for row in run.folder.metrics()] == [400, 800, 1008]
    assert run.folder.metrics()[0]["episodes"] == 80
    assert {"env_steps", "wall_seconds", "steps_per_second", "episode_return"} < {*run.summary}
    description = run.folder.description()
    assert description["config"]["step_size"] == 0.1 and description["devices"]
    assert description["versions"]["jax"] == jax.__version__
    printed = capsys.readouterr().out
    assert "ETA" in printed and "a [b] $c" in printed


def test_the_return_is_null_before_any_episode_ends(toy, tmp_path):
    assert toy.train(tmp_path, steps=8).folder.summary()["episode_return"] is None


def test_an_extended_run_equals_an_unbroken_one(toy, tmp_path):
    toy.train(tmp_path / "parts", steps=800)
    extended = toy.train(tmp_path / "parts")
    toy.assert_same_run(extended, toy.train(tmp_path / "whole"))
    assert extended.folder.description()["config"]["steps"] == 2000
    assert toy.train(tmp_path / "other", seed=1).state.params != extended.state.params


def test_rows_past_the_checkpoint_and_torn_rows_are_written_again(toy, tmp_path):
    toy.train(tmp_path / "broken", steps=800)
    with (tmp_path / "broken/metrics.jsonl").open("a") as file:
        file.write('{"env_steps": 1200}\n{"env_st')
    toy.assert_same_run(toy.train(tmp_path / "broken"), toy.train(tmp_path / "whole"))


def test_a_finished_run_and_its_evaluation_change_nothing(toy, tmp_path):
    first = toy.train(tmp_path)
    before = toy.files(tmp_path)
    assert toy.train(tmp_path, steps=800).summary["env_steps"] == 2000
    assert toy.train(tmp_path, evaluate=True).summary["probe"] == first.summary["probe"]
    assert toy.files(tmp_path) == before


def test_a_finished_run_that_has_no_policy_gains_only_that(toy, tmp_path):
    trained = toy.train(tmp_path)
    summary = (tmp_path / "summary.json").read_bytes()
    (tmp_path / "policy.npz").unlink()
    assert toy.train(tmp_path).folder.policy(trained.state.params) == trained.state.params
    assert (tmp_path / "summary.json").read_bytes() == summary


def test_a_resumed_run_shows_its_present_speed(toy, tmp_path, monkeypatch, capsys):
    ticks = itertools.count()
    for steps, seconds_per_tick in [(800, 1e-6), (808, 4.0)]:
        clock = SimpleNamespace(monotonic=lambda unit=seconds_per_tick: unit * next(ticks))
        monkeypatch.setattr(experiment.runs.session, "time", clock)
        toy.train(tmp_path, steps=steps)
    assert "808/808 steps  2/s" in capsys.readouterr().out


def test_another_configuration_is_refused_by_name(toy, tmp_path):
    toy.train(tmp_path, steps=8)
    before = toy.files(tmp_path)
    with pytest.raises(ValueError, match=r"seed \(stored 0, given 3\), step_size \(stored 0.1"):
        toy.train(tmp_path, seed=3, step_size=0.2)
    assert toy.files(tmp_path) == before


def test_other_peoples_files_and_busy_folders_are_refused(toy, tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(ValueError, match=r"could overwrite summary\.json"):
        toy.train(tmp_path)
    with pytest.raises(ValueError, match="cannot be written"):
        toy.train(tmp_path / "summary.json" / "run")
    with pytest.raises(ValueError, match=r"no readable run\.json"):
        toy.train(tmp_path, evaluate=True)
    assert (tmp_path / "summary.json").read_text() == "mine"
    busy = experiment.RunFolder(tmp_path / "busy")
    with busy.claim({}, may_differ=set()), pytest.raises(ValueError, match="another process"):
        toy.train(tmp_path / "busy")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"spoil_at": 120}, r"^walker/loss became NaN or infinite by step 968\."),
        ({"spoil_at": 249, "spoil_loss": False}, "params"),
    ],
)
def test_nan_names_its_source_and_keeps_the_last_good_checkpoint(toy, tmp_path, settings, message):
    good = toy.train(tmp_path, steps=800, **settings)
    with pytest.raises(experiment.Diverged, match=f"{message}.*step 800 is kept"):
        toy.train(tmp_path, **settings)
    assert toy.train(tmp_path, evaluate=True, **settings).state.params == good.state.params


LONG = {"steps": 1_000_000, "report_every": 20_000, "checkpoint_seconds": 0.0}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in LONG.items()]


def wait_for_training(process):
    assert any("ETA" in line for line in process.stdout)


def test_kills_and_ctrl_c_lose_nothing(toy, tmp_path):
    out, delays = tmp_path / "killed", random.Random(0)
    with toy.launch(out, *FLAGS) as process:  # `benchmarks.kills` has many more.
        wait_for_training(process)
        time.sleep(delays.uniform(0.5, 1.5))
        process.kill()
    with toy.launch(out, *FLAGS) as process:
        wait_for_training(process)
        process.terminate()
        assert "Saved at step" in process.stdout.read() and process.wait() == 143
    with toy.launch(out, *FLAGS) as process:
        wait_for_training(process)
        process.send_signal(signal.SIGINT)
        printed = process.stdout.read()
    assert process.returncode == 130 and "Saved at step" in printed and "Traceback" not in printed
    unhurried = LONG | {"checkpoint_seconds": 60.0}
    toy.assert_same_run(toy.train(out, **unhurried), toy.train(tmp_path / "whole", **unhurried))


def test_the_command_line_evaluates_with_stored_settings_and_reports_errors(
    toy, tmp_path, monkeypatch, capsys
):
    def call(*flags):
        monkeypatch.setattr(sys, "argv", ["toy", "--out", str(tmp_path), *flags])
        experiment.command_line(toy.main, toy.Config)

    trained = toy.train(tmp_path, seed=7, step_size=0.3)
    capsys.readouterr()
    call("--evaluate")
    assert json.loads(capsys.readouterr().out)["probe"] == trained.summary["probe"]
    with pytest.raises(SystemExit, match=r"error: .* another configuration: seed"):
        call("--seed", "0")
    with pytest.raises(SystemExit):
        call("--steps", "0")
    assert "steps must be an integer of at least 1" in capsys.readouterr().err


def test_training_traces_once_and_its_size_ignores_the_runs_length(toy):
    trainer, traces = experiment.trainer(toy.make_env(), toy.make_agent()), []

    @jax.jit
    def advance(state, until):
        traces.append(until)
        return trainer.advance(KEY, state, until)

    state = trainer.init(KEY)
    for until in (1, 10, 1000):
        state = advance(state, until)
    assert len(traces) == 1 and state.iteration == 1000


def test_evaluation_counts_one_whole_episode_per_environment():
    def step(key, time, action):
        return time + 1, envs.Outcome(jnp.float32(2), time + 1 >= action, time < 0, {"t": time})

    env = envs.from_functions(
        reset=lambda key: jnp.int32(0),
        step=step,
        observe=lambda time: time,
        observation_spec=Box(()),
        action_spec=Box(()),
        num_envs=2,
    )
    policy = Policy(None, lambda *_: (), lambda *_: ((), jnp.array([2, 7]), ()))
    results = experiment.evaluate(KEY, env, policy, ())
    assert results.episode_return.tolist() == [4, 14] and results.info["t"].tolist() == [1, 6]


def test_a_full_disk_is_named_and_leaves_the_last_checkpoint_whole(toy, tmp_path):
    toy.train(tmp_path / "full", steps=800)
    # No file may grow past this, as on a full disk. The run's own small files still fit.
    limit = "import resource, runpy, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))"
    command = [
        sys.executable,
        "-c",
        f"{limit}; runpy.run_path({toy.__file__!r}, run_name='__main__')",
    ]
    flags = f"--out={tmp_path}/full", "--steps=2e3"
    result = subprocess.run([*command, *flags], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch("error: .* cannot be written: .* Saved at step 800; .*\n", result.stderr)
    toy.assert_same_run(toy.train(tmp_path / "full"), toy.train(tmp_path / "whole"))
