import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from intrinsic_control import experiment

SCRIPT = str(Path(__file__).with_name("toy_run.py"))


@pytest.fixture(scope="session")
def toy():
    """The toy script's names; `train` calls it here, and `launch` in another process."""
    script = SimpleNamespace(**runpy.run_path(SCRIPT))

    def launch(out, *flags, **options):
        command = [sys.executable, SCRIPT, f"--out={out}", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, text=True, **pipes, **options)

    script.train = lambda out, log=None, **fields: script.main(
        script.Config(out=out, **fields), log
    )
    script.launch, script.files, script.assert_same_run = launch, files, assert_same_run
    return script


@pytest.fixture(scope="session")
def whole(toy, tmp_path_factory):
    """An unbroken run of 2,000 steps, which no test may change."""
    return toy.train(tmp_path_factory.mktemp("whole"))


@pytest.fixture
def command(toy, tmp_path, monkeypatch):
    """Calls the toy script's command line here, with `tmp_path` as its folder."""

    def call(*flags, config=toy.Config, main=toy.main, **options):
        monkeypatch.setattr(sys, "argv", ["toy", f"--out={tmp_path}", *flags])
        experiment.command_line(main, config, **options)
        return experiment.RunFolder(tmp_path)

    return call


@pytest.fixture
def parsed(command):
    """The configuration that the command line makes. A new one is stored, as `run` would."""

    def call(*flags, **options):
        found = []
        folder = command(*flags, main=found.append, **options)
        folder.create(found[0].as_json())
        return found[0]

    return call


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_run(first, second):
    jax.tree.map(np.testing.assert_array_equal, first.state, second.state)
    assert first.folder.metrics() == second.folder.metrics()
    for name in ("env_steps", "episode_return", "probe"):
        assert first.folder.summary()[name] == second.folder.summary()[name]
