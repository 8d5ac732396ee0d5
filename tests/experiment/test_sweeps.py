import dataclasses
import json
import os
import re
import shutil
import socket
import sys

import jax
import numpy as np
import optax
import pytest

from intrinsic_control import agents, envs, experiment, learners, networks, replay, trees
from intrinsic_control.experiment.runs import program, tracing

GRID = {"num_seeds": 3, "seed": 5, "sweep": {"step_size": [0.1, 0.3]}}
FLAGS = ["--num-seeds=3", "--seed=5", "--sweep", "Step-Size=0.1,.3"]


def assert_close(first, second, tolerance=1e-4):
    def close(x, y):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)

    jax.tree.map(close, first, second)


def all_metrics(out):
    return {run.path.name: run.metrics() for run in experiment.RunFolder(out).runs()}


@pytest.fixture(scope="module")
def swept(toy, tmp_path_factory):
    """Six runs on three devices."""
    return toy.train(tmp_path_factory.mktemp("sweep"), **GRID)


def test_each_run_of_a_sweep_equals_that_run_alone(toy, swept, tmp_path):
    runs = swept.folder.runs()
    assert [run.path.name for run in runs][2:4] == ["step_size=0.1,seed=7", "step_size=0.3,seed=5"]
    alone = toy.train(tmp_path, seed=6, step_size=0.3)
    assert_close(trees.index(swept.state, 4), alone.state)
    assert_close(runs[4].metrics(), alone.folder.metrics())
    assert_close(runs[4].policy(alone.state.params), alone.folder.policy(alone.state.params))
    assert_close(swept.summary["runs"][runs[4].path.name]["probe"], alone.summary["probe"])
    assert len({run.summary()["probe"] for run in runs}) == 6


def test_a_sweep_draws_its_curves_and_can_draw_them_again(toy, swept):
    table, figure = swept.folder.path / "curves.csv", swept.folder.path / "curves.png"
    assert figure.exists()
    first = table.read_bytes()
    table.unlink()
    figure.unlink()
    toy.train(swept.folder.path, draw=True, **GRID)
    assert table.read_bytes() == first and figure.exists()


def test_a_run_of_a_sweep_is_evaluated_alone_but_not_trained(toy, swept, monkeypatch, capsys):
    member = swept.folder.runs()[3]
    monkeypatch.setattr(sys, "argv", ["toy", f"--out={member.path}", "--evaluate"])
    experiment.command_line(toy.main, toy.Config)
    assert json.loads(capsys.readouterr().out)["probe"] == member.summary()["probe"]
    with pytest.raises(ValueError, match="part of a sweep"):
        toy.train(member.path, seed=5, step_size=0.3, steps=4000)


def test_a_sweep_compiles_its_training_once(toy, tmp_path):
    compiled, rows = [], []

    def note(event, duration, **about):
        compiled.extend([about["fun_name"]] if event.endswith("backend_compile_duration") else [])

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        run = toy.train(tmp_path, lambda folder, row: rows.append((folder.path.name, row)), **GRID)
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert compiled.count("jit(train)") == 2  # The start and the loop.
    logged = [row for name, row in rows if name == "step_size=0.1,seed=6"]
    assert len(rows) == 30 and logged == run.folder.runs()[1].metrics()


def test_a_run_that_diverges_is_named_and_spares_the_others(toy, tmp_path, capsys):
    settings = {"num_seeds": 2, "sweep": ["spoil_at=70,-1"]}
    toy.train(tmp_path / "sweep", steps=1200, **settings)
    assert re.search("spoil_at=70.0,seed=1 has diverged: .*walker/loss", capsys.readouterr().out)
    run = toy.train(tmp_path / "sweep", **settings)
    assert run.summary["diverged"] == ["spoil_at=70.0,seed=0", "spoil_at=70.0,seed=1"]
    spoiled, _, _, spared = run.folder.runs()
    assert [row["env_steps"] for row in spoiled.metrics()] == [400]
    assert_close(spared.metrics(), toy.train(tmp_path / "alone", seed=1).folder.metrics())
    points = experiment.learning_curves([run.folder])
    assert {(point.runs, point.diverged) for point in points} == {(2, 2), (2, 0)}
    with pytest.raises(experiment.Diverged, match="Every run"):
        toy.train(tmp_path / "all", num_seeds=2, spoil_at=3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sweep": ["steps=1,2"]}, "choose from .*step_size, spoil_at"),
        ({"sweep": ["step_size=1;2"]}, "write a sweep as"),
        ({"sweep": ["step_size=1,1.0"]}, "different values"),
        ({"num_seeds": 2, "data_parallel": True}, "for one run"),
        ({"num_seeds": 10**9}, "number of runs"),
    ],
)
def test_bad_sweeps_are_refused(toy, settings, message):
    with pytest.raises(ValueError, match=message):
        toy.Config(**settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x: (0.1, x.spoil_at), "^step_size has no effect"),
        (lambda x: (x.step_size, 2 * x.spoil_at)[:1], "^spoil_at has no effect"),
        (lambda x: (float(x.step_size), x.spoil_at), "^step_size cannot be swept"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(toy, tmp_path, arguments, message):
    config = toy.Config(out=tmp_path, sweep=["step_size=1,2", "spoil_at=8,9"])
    with pytest.raises(ValueError, match=message):
        experiment.run(config, toy.make_env(), lambda x: toy.make_agent(*arguments(x)))
    assert not list(tmp_path.iterdir())


def test_a_setting_of_the_greedy_policy_alone_can_be_swept(toy):
    def make(values):
        agent = toy.make_agent()
        greedy = dataclasses.replace(agent.policy, act=lambda *_: (0, values["step_size"], ()))
        return agent._replace(greedy=greedy)

    with pytest.raises(ValueError, match=r"^spoil_at has no effect"):
        tracing.check_swept(toy.make_env(), make, ["step_size", "spoil_at"])


@pytest.mark.slow
def test_a_sweep_resumes_on_two_processes_and_then_on_one_device(toy, swept, tmp_path):
    toy.train(tmp_path, steps=800, **GRID)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    # Four devices, so eight slots.
    options = {"env": os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}}
    processes = [
        toy.launch(tmp_path, *FLAGS, "--steps=1600", "--cluster", address, "2", rank, **options)
        for rank in "01"
    ]
    printed = [process.communicate(timeout=120)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], printed
    assert "from step 800" in printed[1]
    assert len(experiment.RunFolder(tmp_path).summary()["runs"]) == 6
    one = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    with toy.launch(tmp_path, "--steps=2000", env=one) as process:
        assert "from step 1,600" in process.communicate()[0]
    assert_close(all_metrics(tmp_path), all_metrics(swept.folder.path))


def ppo(env):
    learner = learners.ppo(optax.sgd(0.1), epochs=2, minibatches=2)
    return agents.flat(networks.mlp_policy(env.action_spec, (8,)), learner, unroll_length=16)


def sac(env):
    actor, critic = networks.mlp((8,), 2), networks.mlp((8,), 1)
    learner = learners.sac(actor, critic, optax.sgd(0.01), action_spec=env.action_spec)
    return agents.off_policy(env, learner, unroll_length=16, batch_size=16, capacity=512)


@pytest.mark.skipif(jax.device_count() == 1, reason="needs several devices")
@pytest.mark.parametrize("make", [ppo, sac])
def test_a_data_parallel_run_equals_the_run_on_one_device(make, tmp_path):
    env = envs.from_gymnax("Pendulum-v1", num_envs=8)
    alone, shared = (
        experiment.run(experiment.RunConfig(steps=256, out=tmp_path / name, **flag), env, make(env))
        for name, flag in [("one", {}), ("all", {"data_parallel": True})]
    )
    assert_close(shared.state, alone.state, 1e-3)
    config = experiment.RunConfig(data_parallel=True)
    compiled = program.Program(config, env, lambda _: make(env))
    compiled.start(shared.state)
    # The gradient of the first layer, [3, 8], is summed over the devices.
    sums = [line for line in compiled._advance.as_text().splitlines() if " all-reduce(" in line]
    assert any("f32[8,3]" in line or "f32[3,8]" in line for line in sums)


def test_runs_on_slices_of_one_pool_equal_runs_alone(tmp_path):
    def train(name, **settings):
        config = experiment.RunConfig(out=tmp_path / name, **{"steps": 256, **settings})
        env = envs.from_envpool("CartPole-v1", num_envs=4, seed=config.seeds)
        return experiment.run(config, env, ppo(env))

    both, second = train("both", num_seeds=2), train("second", seed=1)
    assert second.state.episodes.finished > 3
    assert_close(trees.index(both.state, 1), second.state)
    assert train("both", num_seeds=2, steps=512).summary["env_steps"] == 512


def test_a_sweep_beyond_the_memory_is_refused(tmp_path):
    env = envs.from_gymnax("Pendulum-v1", num_envs=1)
    agent = ppo(env)._replace(init=lambda *_: replay.init(np.zeros((1, 99)), capacity=10**6))
    agent = agent._replace(learn=lambda key, state, params, steps: (state, params, {"x": 0.0}))
    with pytest.raises(ValueError, match=r"a sweep of 9000 runs needs [\d,.]+ GB"):
        experiment.run(experiment.RunConfig(out=tmp_path, num_seeds=9000), env, agent)


def test_vmapped_training_copies_no_replay_buffer():
    env = envs.from_gymnax("Pendulum-v1", num_envs=1)
    trainer = experiment.trainer(env, sac(env))
    keys = jax.random.split(jax.random.key(0), 2)
    states = jax.eval_shape(jax.vmap(trainer.init), keys)
    traced = jax.make_jaxpr(jax.vmap(trainer.advance, (0, 0, None)))(keys, states, 5)
    assert "f32[2,512,1,3] = scatter" in str(traced)
    assert "f32[2,512,1,3] = select_n" not in str(traced)


def test_a_stored_run_of_format_1_opens_and_goes_on(tmp_path, run):
    shutil.copytree(
        os.path.join(os.path.dirname(__file__), "format_1"), tmp_path, dirs_exist_ok=True
    )
    before = experiment.RunFolder(tmp_path).metrics()
    assert [row["env_steps"] for row in before] == [128, 256]
    flags = "--env CartPole-v1 --bonus none --hidden 4 --num-envs 4 --unroll-length 16"
    after = run(f"curious_ppo {flags} --report-every 128 --steps 384").metrics()
    assert after[:2] == before and after[2]["episodes"] > before[1]["episodes"]


def test_a_sweep_refuses_a_checkpoint_of_other_sizes(toy, swept):
    config = toy.Config(out=swept.folder.path, evaluate=True, **GRID)
    with pytest.raises(ValueError, match="other sizes"):
        experiment.run(
            config,
            toy.make_env(),
            lambda x: toy.make_agent(x.step_size)._replace(
                init=lambda *_: np.zeros(3),
                learn=lambda key, state, params, _: (
                    state,
                    x.step_size,
                    dict.fromkeys(["walker/loss", "other/loss"], 0.0),
                ),
            ),
        )


def test_scores_that_are_nan_or_only_final_do_not_stop_a_sweep(toy, tmp_path):
    def scores(key, state, *, final):
        return {"success": 1.0} if final else {"odd": {"a": float("nan")}}

    config = toy.Config(out=tmp_path, num_seeds=2, steps=8)
    run = experiment.run(config, toy.make_env(), toy.make_agent(), evaluator=scores)
    assert run.summary["success"] == 1 and run.folder.runs()[1].metrics()[0]["odd"] == {"a": None}


@pytest.mark.skipif(jax.device_count() == 1, reason="needs several devices")
@pytest.mark.parametrize("settings", [{"num_seeds": 4}, {"data_parallel": True}])
def test_only_tasks_that_never_call_the_host_use_several_cpu_devices(settings):
    config = experiment.RunConfig(**settings)
    rooms = envs.four_rooms(num_envs=4)

    def logged_step(key, state, action):
        jax.debug.callback(print, action)
        return rooms.step(key, state, action)

    made = envs.hook_robot(num_envs=4), dataclasses.replace(rooms, step=logged_step), rooms
    assert [program._mesh(config, env, 4).size for env in made] == [1, 1, 4]
