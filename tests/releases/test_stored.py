"""What each release stored opens whole, and goes on as it would have with that release."""

import json
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from intrinsic_control import experiment
from intrinsic_control.experiment.analysis.curves import numbers

HERE = Path(__file__).parent
pin = SimpleNamespace(**runpy.run_path(str(HERE / "pin.py")))
TIMES = {"wall_seconds", "steps_per_second"}


def pinned(suffix):
    found = sorted(HERE.glob(f"format_*/*{suffix}"))
    cases = [(file, file.name.removesuffix(suffix)) for file in found]
    ids = [f"{file.parent.name}-{name}" for file, name in cases]
    return pytest.mark.parametrize(("file", "name"), cases, ids=ids)


def assert_same_numbers(found, expected):
    found, expected = numbers(found), numbers(expected)
    expected = {name: x for name, x in expected.items() if name.split("/")[-1] not in TIMES}
    assert {name: found.get(name) for name in expected} == pytest.approx(
        expected, rel=0.02, abs=1e-4
    )


@pinned(".tar.xz")
def test_a_stored_run_is_evaluated_and_extended(file, name, tmp_path, monkeypatch, capsys, request):
    def call(*flags):  # The settings come from the folder.
        monkeypatch.setattr(sys, "argv", [script, f"--out={tmp_path}", *flags])
        runpy.run_path(script, run_name="__main__")

    if name == "two_level":  # Its evaluation is long.
        request.getfixturevalue("optimized")
    steps, command = pin.RUNS[name]
    script = pin.script(HERE.parents[1], command.split()[0])
    expected = json.loads(file.with_name(f"{name}.json").read_text())
    shutil.unpack_archive(file, tmp_path, filter="data")
    run = experiment.RunFolder(tmp_path).runs()[0]
    rows = run.metrics()

    call("--evaluate")
    assert_same_numbers(json.loads(capsys.readouterr().out), expected["evaluation"])

    call(f"--steps={2 * steps}")
    assert run.metrics()[:-1] == rows
    if name == "hindsight_envpool":  # A simulator goes on with new episodes.
        assert numbers(run.metrics()[-1]).keys() >= numbers(expected["next_row"]).keys()
    else:
        assert_same_numbers(run.metrics()[-1], expected["next_row"])

    if name == "flat_discrete":  # Saved in today's format, it still reads its states as numbers.
        call(f"--steps={3 * steps}")
        assert run.summary()["env_steps"] == 3 * steps


@pinned(".npz")
def test_a_stored_bonus_scores_and_learns_as_it_did(file, name, tmp_path):
    bonus, again = pin.make_bonus(name), pin.make_bonus(name)
    bonus.load(file)
    bonus.save(tmp_path / "bonus.npz")
    again.load(tmp_path / "bonus.npz")
    expected = json.loads(file.with_name(f"{name}.json").read_text())["scores"]
    for each in (bonus, again):
        np.testing.assert_allclose(pin.go_on(each, name), expected, rtol=2e-3)
