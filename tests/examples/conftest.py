import runpy
import sys
from pathlib import Path

import pytest

from intrinsic_control import experiment

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, tmp_path, optimized):
    """Runs an example script with its flags, and gives the run folder."""

    def call(command):
        name, *flags = command.split()
        script = str(EXAMPLES / f"{name}.py")
        monkeypatch.setattr(sys, "argv", [script, "--out", str(tmp_path), *flags])
        runpy.run_path(script, run_name="__main__")
        return experiment.RunFolder(tmp_path)

    return call


@pytest.fixture
def example():
    """The names that an example script defines."""
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))
