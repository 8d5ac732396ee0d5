import json
import os
import runpy
import sys
from pathlib import Path

import jax
import pytest

from intrinsic_control import experiment

EXAMPLES = Path(__file__).parents[1] / "examples"

# The examples would otherwise fill the user's cache folder.
os.environ["JAX_COMPILATION_CACHE_DIR"] = ""
jax.config.update("jax_compilation_cache_dir", "")
# For the tests of several devices. Others use the first.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
# Accelerators would round matrix products to three digits, and the oracles do not.
jax.config.update("jax_default_matmul_precision", "highest")
# Most tests take far longer to compile than to run. See `optimized` for the others.
jax.config.update("jax_disable_most_optimizations", True)
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Other processes must round as this one does.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`slow.txt` lists single cases, which mostly spend their time compiling."""
    listed = set(Path(__file__).with_name("slow.txt").read_text("utf-8").splitlines())
    for item in items:
        if item.nodeid in listed:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def optimized():
    """For tests that run long."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


def _vmapped(function):
    def call(*args):
        batch = jax.tree.map(lambda leaf: jax.numpy.stack([jax.numpy.asarray(leaf)] * 2), args)
        return jax.tree.map(lambda leaf: leaf[1], jax.vmap(function)(*batch))

    return call


@pytest.fixture(params=["eager", "jit", "vmap"])
def variant(request):
    """Wraps a function of positional arrays in each way that users call it."""
    return {"eager": lambda function: function, "jit": jax.jit, "vmap": _vmapped}[request.param]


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


@pytest.fixture
def benchmark(monkeypatch):
    """The names that a benchmark defines."""
    monkeypatch.syspath_prepend(EXAMPLES.parent)
    return lambda name: runpy.run_path(str(EXAMPLES.parent / f"benchmarks/{name}.py"))


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    """Executes a notebook, with other values for the names in its first code cell."""

    def execute(name, **names):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("MPLBACKEND", "agg")
        cells = json.loads((EXAMPLES.parent / f"notebooks/{name}.ipynb").read_bytes())["cells"]
        for cell in [cell for cell in cells if cell["cell_type"] == "code"][1:]:
            exec(compile("".join(cell["source"]), name, "exec"), names)
        return names

    return execute
