import signal
import subprocess
import sys
import textwrap
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import envs, experiment
from intrinsic_control._core import devices
from intrinsic_control._core.checks import UsageError
from intrinsic_control.experiment.runs.interrupts import Terminated
from intrinsic_control.types import Box, Discrete, Policy


def fail():
    raise ZeroDivisionError


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.fixture
def train(toy, tmp_path):
    """The toy run, with `trouble()` in the evaluation of an `iteration`, or in the final one."""

    def call(trouble=None, iteration=None, draw=None, **fields):
        def evaluator(key, state, *, final):
            if trouble and (state.iteration == iteration or (final and not iteration)):
                trouble()
            return toy.evaluator(key, state, final=final)

        config = toy.Config(out=tmp_path, **fields)
        return experiment.run(
            config, toy.make_env(), toy.make_agent(), evaluator=evaluator, draw=draw
        )

    return call


@pytest.mark.parametrize(
    ("trouble", "error", "iteration"),
    [(fail, ZeroDivisionError, 100), (terminate, Terminated, 250), (terminate, Terminated, None)],
)
def test_trouble_in_an_evaluator_loses_nothing(toy, train, whole, trouble, error, iteration):
    with pytest.raises(error, match=f"Saved at step {8 * (iteration or 250):,};"):
        train(trouble, iteration)
    toy.assert_same_run(train(), whole)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_stopped_extension_has_no_stale_results(train, tmp_path):
    first = train(steps=400)
    with pytest.raises(Terminated):
        train(terminate, 100)
    assert not first.folder.summary() and not first.folder.has_policy()
    assert len(list(tmp_path.glob("*.earlier.*"))) == 2
    assert train().folder.summary()["env_steps"] == 2000 and not list(tmp_path.glob("*.earlier.*"))


def test_results_come_before_pictures_and_a_rerun_makes_those_up(train, tmp_path):
    with pytest.raises(ZeroDivisionError, match="Only pictures are missing"):
        train(draw=lambda run: fail(), steps=8, num_seeds=2)
    folder, drawn = experiment.RunFolder(tmp_path), []
    assert len(folder.summary()["runs"]) == 2 and all(x.has_policy() for x in folder.runs())
    for _ in range(2):
        train(draw=lambda run: drawn.append(run.summary), steps=8, num_seeds=2)
        assert drawn == [folder.runs()[0].summary()]


def test_draw_gives_a_run_without_pictures_its_curve(command, tmp_path):
    command("--steps=400")
    assert not (tmp_path / "curves.png").exists()
    command("--draw")
    assert (tmp_path / "curves.png").exists() and ",400," in (tmp_path / "curves.csv").read_text()


def test_an_evaluator_may_give_arrays(toy, tmp_path):
    found = {"a": np.float32(0.5), "b": jnp.int32(2), "c": {np.int64(1): jnp.array([1, jnp.nan])}}
    config, env, agent = toy.Config(out=tmp_path, steps=8), toy.make_env(), toy.make_agent()
    summary = experiment.run(config, env, agent, evaluator=lambda *_, final: found).summary
    assert [summary[name] for name in "abc"] == [0.5, 2, {"1": [1.0, None]}]
    with pytest.raises(UsageError, match="evaluator's d holds a set"):
        again = replace(config, evaluate=True)
        experiment.run(again, env, agent, evaluator=lambda *_, final: {"d": [{1}]})


def test_a_signal_saves_a_run_whose_evaluation_is_deaf(toy, whole, tmp_path):
    script = f"""
        import ctypes, os, runpy, signal
        from intrinsic_control import experiment
        toy = runpy.run_path({toy.__file__!r})

        def deaf(key, state, *, final):  # It waits in C, for a shell that signals and stays.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            ctypes.CDLL(None).system(b"kill $PPID; cat")

        def main(config):
            experiment.run(config, toy["make_env"](), toy["make_agent"](), evaluator=deaf)

        experiment.command_line(main, toy["Config"])
    """
    command = [sys.executable, "-c", textwrap.dedent(script), f"--out={tmp_path}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(120) == 143
        assert process.stderr.readline().startswith(b"Stopped. Saved at step 400;")
    toy.assert_same_run(toy.train(tmp_path), whole)


def test_evaluation_cuts_only_episodes_that_outlast_an_atari_game():
    env = envs.from_functions(
        reset=lambda key: jnp.int32(0),
        step=lambda key, t, end: (t + 1, envs.Outcome(jnp.float32(1), t + 1 == end, t < 0, {})),
        observe=lambda t: t * 0,
        observation_spec=Discrete(2),
        action_spec=Box(()),
        num_envs=3,
    )
    policy = Policy(None, lambda *_: (), lambda *_: ((), jnp.array([27_000, 30_000, -1]), ()))
    key = jax.random.key(0)
    returns, _, info = results = jax.jit(lambda: experiment.evaluate(key, env, policy, ()))()
    assert returns.tolist() == [27_000, 30_000, 30_000]
    assert results.cut.tolist() == [False, False, True] and "specs" not in info
    scores = experiment.fresh_episodes(env, policy, max_steps=5)
    found = scores(key, experiment.TrainState(*[()] * 6), final=True)
    assert (found["episode_return"], found["evaluation_episodes_cut"]) == (5, 15)


def learn_with_a_huge_table(key, count, params, trajectory):
    row = jax.random.normal(key, (10**6,))
    return count, jnp.sort(jnp.outer(row, row))[count, count], {}


@pytest.mark.parametrize(
    ("change", "steps", "message"),
    [
        ({"unroll_length": 10**12}, 8, "an unroll of 1,000,000,000,000 steps"),
        ({"init": lambda *_: jnp.zeros((10**6, 10**6))}, 8, "this run needs 4,000.0 GB"),
        ({}, 8 * 2**31, "more environments or a longer unroll"),
        ({"learn": learn_with_a_huge_table}, 8, "training this run needs"),
    ],
)
def test_an_oversized_job_is_refused_and_leaves_nothing(toy, tmp_path, change, steps, message):
    agent = toy.make_agent()._replace(learn=lambda key, state, params, _: (state, params, {}))
    config = toy.Config(out=tmp_path / "a/b", steps=steps)
    with pytest.raises(UsageError, match=message):
        experiment.run(config, toy.make_env(), agent._replace(**change))
    assert not list(tmp_path.iterdir())


def test_an_oversized_evaluation_is_refused_before_training():
    def act(key, params, carry, timestep):
        return carry, jnp.sort(jnp.outer(timestep.reward, params))[:, :1], ()

    env = envs.make("Pendulum-v1", num_envs=10**6, seed=0)
    policy = Policy(lambda *_: jnp.zeros(10**6), lambda *_: (), act)
    with pytest.raises(UsageError, match="evaluating 1,000,000 episodes at once"):
        experiment.fresh_episodes(env, policy)


def test_memory_is_what_the_control_groups_allow(tmp_path):
    for name, text in {
        "proc/self/cgroup": "4:memory:/job\n3:cpu:/other\n0::/a/b\n",
        "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "5\n",
        "sys/fs/cgroup/memory/other/memory.limit_in_bytes": "1\n",
        "sys/fs/cgroup/a/b/memory.max": "max\n",
        "sys/fs/cgroup/a/memory.max": "7\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(devices._cgroup_limits(tmp_path)) == [5, 7]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(("kind", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_memory_is_what_ulimit_leaves(kind, used):
    process, kind = devices.psutil.Process(), getattr(devices.psutil, kind)
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), used) + 10**9, before[1]))
    try:
        devices.require_memory(5 * 10**8, what="it", mend="", on_host=True)
        with pytest.raises(UsageError, match=r"room for (1\.0|0\.9) GB"):
            devices.require_memory(2 * 10**9, what="it", mend="", on_host=True)
    finally:
        process.rlimit(kind, before)
