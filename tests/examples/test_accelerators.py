"""Every example's training lowers for a TPU and a GPU, on a machine that has neither."""

from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

from intrinsic_control import bonuses, experiment
from intrinsic_control.types import Discrete, Transition


class Traced(Exception):
    pass


@pytest.mark.parametrize(
    ("command", "metric"),
    [
        ("control_what_you_can --planner poster", "forward_model/loss"),
        ("control_what_you_can --env objects --generator attention", "forward_model/loss"),
        (f"achievements --env {Path(__file__).parent}/workshop.py:make_env", "manager/edges"),
        (
            "feature_control --env KeyDoor --target-encoder --learner ppo --threshold 0.5",
            "manager/kl",
        ),
        ("feature_control --env KeyDoor --agent flat-shaped --control pixel", "worker/entropy"),
        ("feature_control --env KeyDoor --agent flat --network paper", "policy/entropy"),
        ("curious_ppo --bonus e3b", "bonus/e3b/score"),
        ("sac --env arena --bonus surprise --progress-reward", "bonus/surprise/score"),
        ("ddpg_her --env arena --learner td3 --goals episode", "td3/critic_loss"),
        ("hiro --env Pendulum-v1 --goal-coordinates 0 1", "manager/critic_loss"),
        ("option_critic --env KeyDoor", "options/termination_loss"),
        ("feudal --env KeyDoor", "feudal/cosine"),
        ("hac --env PointMass --horizons 6 3", "worker/manager/reward/mean"),
        ("option_critic --preset ppoc --env Pendulum-v1", "options/manager_loss"),
        ("skills --learner sac", "worker/reward/loss"),
        ("h_dqn", "manager/loss"),
        ("treasure", "worker/bonus/counts/score"),
    ],
)
def test_training_lowers_without_host_callbacks(run, monkeypatch, command, metric):
    def stop(config, env, agent, **_):
        made = agent if isinstance(agent, tuple) else agent(config)
        raise Traced(experiment.trainer(env, getattr(made, "agent", made)))

    monkeypatch.setattr(experiment, "run", stop)
    monkeypatch.setattr(experiment.runs.control, "run", stop)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    with pytest.raises(Traced) as traced:
        run(command)
    (trainer,), key = traced.value.args, jax.random.key(0)
    state = jax.eval_shape(trainer.init, key)
    assert metric in state.metric_sums
    lowered = (
        jax.jit(trainer.advance).trace(key, state, 1).lower(lowering_platforms=("tpu", "cuda"))
    )
    assert "stablehlo.while" in lowered.as_text() and "callback" not in lowered.as_text()


def test_every_bonus_lowers_without_host_callbacks():
    bonus = bonuses.weighted_sum({x: (1.0, bonuses.make(x, Discrete(2))) for x in bonuses.NAMES})

    def use(key, obs):
        steps = Transition.blank(obs, jnp.zeros(len(obs), int))
        return bonus.update(key, bonus.init(key, steps), steps)

    traced = jax.jit(use).trace(jax.random.key(0), jnp.zeros((4, 3)))
    assert "callback" not in traced.lower(lowering_platforms=("tpu", "cuda")).as_text()
