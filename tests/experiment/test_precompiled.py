import threading
from contextlib import contextmanager

import jax
import optax
import pytest

from examples import control_what_you_can as example
from intrinsic_control import agents, envs, experiment, learners, networks
from intrinsic_control.experiment.training.precompiled import Precompiled


@contextmanager
def compilations(*names):
    threads = []

    def note(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration") and fun_name in names:
            threads.append(threading.current_thread())

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield threads
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


@pytest.mark.slow
@pytest.mark.parametrize("num_seeds", [1, 2])
def test_an_evaluator_is_compiled_once_and_in_the_background(tmp_path, num_seeds):
    env = envs.point_mass(num_envs=2, max_steps=3)
    agent = agents.flat(networks.mlp_policy(env.action_spec, (3,)), learners.a2c(optax.sgd(0.1)))

    config = experiment.RunConfig(steps=100, num_seeds=num_seeds, out=tmp_path)
    with compilations("jit(play)") as threads:
        experiment.run(config, env, agent, evaluator=experiment.fresh_episodes(env, agent.policy))
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


@pytest.mark.slow
def test_the_planning_agents_evaluator_and_pictures_are_compiled_in_the_background(tmp_path):
    with compilations("jit(measure)", "jit(record)") as threads:
        example.main(example.Config(steps=1280, evaluation_episodes=1, out=tmp_path))
    assert len(threads) == 2 and threading.current_thread() not in threads


def test_a_failed_compilation_leaves_the_call_to_speak():
    doubled = Precompiled(lambda x: 2 * x, lambda shapes: 1 / 0)
    doubled.compile_for(None)
    assert doubled(3) == 6
