import runpy
import sys
from pathlib import Path

import jax
import pytest

from intrinsic_control import experiment

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs an example script with its flags, and gives the run folder."""

    def call(command):
        name, *flags = command.split()
        script = str(EXAMPLES / f"{name}.py")
        monkeypatch.setattr(sys, "argv", [script, "--out", str(tmp_path), *flags])
        runpy.run_path(script, run_name="__main__")
        return experiment.RunFolder(tmp_path)

    jax.config.update("jax_disable_most_optimizations", False)
    yield call
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def example():
    """The names that an example script defines."""
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))
