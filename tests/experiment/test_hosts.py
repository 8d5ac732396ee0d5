"""Simulators outside JAX on two processes, against one process with all of them."""

import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

from intrinsic_control import envs, experiment, options
from intrinsic_control._core import devices
from intrinsic_control.envs.adapters import shares

SCRIPT = str(Path(__file__).with_name("pooled.py"))


def alone(out, **settings):
    names = runpy.run_path(SCRIPT)
    return names["main"](names["Config"](out=out, **settings)).folder


def cluster(out, *flags, devices=1):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-u", SCRIPT, f"--out={out}", *flags, "--cluster", address, "2"]
    options = {"env": variables, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return [subprocess.Popen([*command, rank], text=True, **options) for rank in "01"]


def simulators_of(processes):
    """The rows that each has built, once all have ended well. The first is a sample."""
    try:
        printed = [process.communicate(timeout=200)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0], "\n".join(printed)
    return [sorted(re.findall(r"Simulators (\d+ to \d+)", text)[1:]) for text in printed]


def assert_close(first, second):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, 2e-3, 1e-4), first, second)


def assert_same(first, second):
    first, second = ([x.metrics() for x in experiment.RunFolder(y).runs()] for y in (first, second))
    assert first[0][-1]["episodes"] > 4
    assert_close(first, second)


def as_on_two_hosts(monkeypatch, function):
    monkeypatch.setattr(devices, "hosts", lambda: 2)
    mesh = jax.sharding.Mesh(jax.devices()[:2], devices.BATCH_AXIS)

    def within(key):
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            return function(key)

    return jax.jit(within, out_shardings=jax.NamedSharding(mesh, jax.P()))


@pytest.mark.skipif(jax.device_count() == 1, reason="needs several devices")
def test_each_device_steps_its_own_rows(monkeypatch):
    def play(key):
        env.reseed(key)
        policy = options.random_manager(2)
        return experiment.rollout.play(key, env, policy, {}, steps=30).transitions

    env = envs.from_envpool("CartPole-v1", num_envs=4, seed=0)
    expected, stepped, step = play(jax.random.key(0)), set(), shares.Share.step
    monkeypatch.setattr(shares.Share, "step", lambda *x: stepped.add((x[0], len(x[1]))) or step(*x))
    found = as_on_two_hosts(monkeypatch, play)(jax.random.key(0))
    jax.tree.map(np.testing.assert_array_equal, found, expected)
    assert expected.done.any() and [rows for _, rows in stepped] == [2, 2]


@pytest.mark.skipif(jax.device_count() == 1, reason="needs several devices")
def test_each_device_simulates_its_own_robots(monkeypatch):
    def step(key):
        return env.step(key, env.reset(key)[0], envs.zeros(env.action_spec, 6))[1].obs

    env = envs.hook_robot(num_envs=6)
    program = as_on_two_hosts(monkeypatch, step).lower(jax.random.key(0)).as_text()
    assert set(re.findall(r"python_\w+_callback.*-> tensor<(\d+)x", program)) == {"3"}


@pytest.mark.slow
def test_a_run_on_two_processes_equals_that_on_one_also_after_a_kill(tmp_path):
    both, one = tmp_path / "both", tmp_path / "one"
    assert simulators_of(cluster(both, "--steps=256")) == [["0 to 1"], ["2 to 3"]]
    assert_same(both, alone(one, steps=256).path)

    processes = cluster(both, "--steps=1e8", "--checkpoint-seconds=0.01")
    try:
        while len(experiment.RunFolder(both).metrics()) < 20:
            assert all(process.poll() is None for process in processes)
            time.sleep(0.1)
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    steps = experiment.RunFolder(both).metrics()[-1]["env_steps"] + 512
    shutil.copytree(both, tmp_path / "copy")
    resumed = cluster(both, f"--steps={steps}", devices=2)
    assert simulators_of(resumed) == [["1 to 1"], ["2 to 2", "3 to 3"]]  # And the sample, 0.
    rows = experiment.RunFolder(both).metrics()
    assert [row["env_steps"] for row in rows] == list(range(128, steps + 1, 128))
    kept = [x.name for x in (tmp_path / "copy/checkpoints").iterdir()]
    saved = max(map(int, filter(str.isdigit, kept))) // 128
    again = alone(tmp_path / "copy", steps=steps).metrics()
    assert saved > 2
    assert_close(rows[saved : saved + 3], again[saved : saved + 3])  # Rounding errors grow.


@pytest.mark.slow
@pytest.mark.parametrize("task", ["HalfCheetah-v4", "gymnasium"])
def test_each_process_has_the_simulators_of_its_own_runs_of_a_sweep(tmp_path, task):
    processes = cluster(tmp_path / "both", "--steps=256", "--num-seeds=3", f"--task={task}")
    assert simulators_of(processes) == [["0 to 7"], ["8 to 15"]]
    assert_same(tmp_path / "both", alone(tmp_path / "one", steps=256, num_seeds=3, task=task).path)
