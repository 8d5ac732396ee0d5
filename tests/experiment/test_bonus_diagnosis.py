"""Bonuses whose behaviour is known must be diagnosed as such."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import bonuses, diagnose, envs, experiment
from intrinsic_control.types import Bonus

KEY = jax.random.key(0)


def test_counts_fade_as_their_formulas_say():
    candidates = {
        "constant": bonuses.stateless(lambda step: 1.0),
        "lasting": bonuses.hashed_counts(bits=256, settle=64),
        "episodic": bonuses.episodic_counts(),
        "movement": bonuses.stateless(
            lambda step: jnp.abs(step.next_obs["observation"] - step.obs["observation"]).sum()
        ),
    }
    found = experiment.diagnose_bonuses(KEY, envs.point_mass(num_envs=8), candidates, steps=128)
    constant, lasting, episodic, movement = found.values()
    assert (constant.novelty, constant.noise) == (0.5, 1.0)
    assert (constant.across_episodes == 1).all() and (constant.within_episode == 1).all()
    # In a continuous world, each state recurs only when the steps are repeated.
    expected = np.arange(1, 17) ** -0.5
    np.testing.assert_allclose(episodic.within_episode, expected, rtol=0.02)
    np.testing.assert_allclose(episodic.across_episodes, 1)
    assert lasting.across_episodes[-1] < 0.3
    assert abs(movement.novelty - 0.5) < 0.15
    assert len(experiment.plot_diagnoses(found).axes) == 4


@pytest.mark.slow
def test_counts_tell_new_states_from_seen_ones_in_a_small_world():
    env, counts = envs.make("FourRooms", num_envs=8, seed=0), bonuses.hashed_counts(settle=64)
    assert experiment.diagnose_bonuses(KEY, env, {"counts": counts})["counts"].novelty > 0.9


@pytest.mark.slow
def test_noise_catches_a_bonus_for_change():
    env = envs.make("CartPole-v1", num_envs=8, seed=0)
    jumps = bonuses.stateless(lambda step: jnp.abs(step.next_obs - step.obs).sum())
    assert experiment.diagnose_bonuses(KEY, env, {"jumps": jumps}, steps=128)["jumps"].noise > 1.1


def test_a_bonus_that_takes_no_mask_is_refused():
    plain = Bonus(lambda *_: (), lambda state, steps: steps.reward, lambda key, state, steps: ())
    with pytest.raises(ValueError, match="mine must take a mask"):
        experiment.diagnose_bonuses(KEY, envs.point_mass(num_envs=2), {"mine": plain})


def test_the_command_overwrites_nothing_and_names_a_wrong_bonus(tmp_path):
    (tmp_path / "taken.png").write_text("mine")
    with pytest.raises(SystemExit, match="exists"):
        diagnose.main("PointMass", out=tmp_path / "taken")
    with pytest.raises(SystemExit, match="rnd"):
        diagnose.main("PointMass", bonuses=("rdn",), out=tmp_path / "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
