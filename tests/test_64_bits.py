"""Every example's training, and every bonus, traces in JAX's 64-bit mode."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import bonuses, experiment
from intrinsic_control.types import Discrete, Transition

pytestmark = pytest.mark.filterwarnings("error::FutureWarning")  # A cast that loses bits.


@pytest.fixture(autouse=True)
def wide():
    with jax.enable_x64():
        yield


class Traced(Exception):
    pass


@pytest.mark.parametrize(
    "command",
    [
        "control_what_you_can",
        "feature_control --env KeyDoor --learner ppo --control pixel",
        "curious_ppo --env envpool:Pendulum-v1 --bonus ngu",
        "sac --bonus surprise",
        "ddpg_her --env FetchReach-v4",
        "hiro --env Pendulum-v1",
        "option_critic --env FrozenLake-misc",
        "feudal",
        "h_dqn",
        "hac --env PointMass --horizons 6 3",
        "skills",
        "treasure",
    ],
)
def test_an_example_keeps_the_types_of_its_state(run, monkeypatch, command):
    def stop(config, env, agent, **_):
        made = agent if isinstance(agent, tuple) else agent(config)
        trainer, key = experiment.trainer(env, getattr(made, "agent", made)), jax.random.key(0)
        state = jax.eval_shape(trainer.init, key)
        raise Traced(state, jax.eval_shape(trainer.step, key, state))

    monkeypatch.setattr(experiment, "run", stop)
    monkeypatch.setattr(experiment.runs.control, "run", stop)
    with pytest.raises(Traced) as traced:
        run(command)
    chex.assert_trees_all_equal_shapes_and_dtypes(*traced.value.args)


def test_the_hand_written_loop_learns(example):
    assert example("own_loop")["train"](jax.random.key(0))[-5:].mean() < 30


@pytest.mark.parametrize("name", ["ride", "e3b", "novel_atoms"])
def test_a_bonus_scores_as_in_32_bits(name):
    obs = np.random.default_rng(0).integers(0, 3, (8, 2)).astype(float)

    def scores():
        sizes = {} if name == "novel_atoms" else {"width": 4}
        bonus, key = getattr(bonuses, name)(Discrete(2), **sizes), jax.random.key(0)
        steps = Transition.blank(obs, np.zeros(8, int))._replace(next_obs=obs[::-1])
        return bonus.score(bonus.update(key, bonus.init(key, steps), steps)[0], steps)

    found = scores()
    with jax.enable_x64(False):
        np.testing.assert_allclose(found, scores(), rtol=1e-3)
    assert found.dtype == jnp.float32
