import numpy as np
import pytest

from intrinsic_control import experiment


@pytest.mark.slow
def test_option_critic_learns_the_four_rooms_with_several_lasting_options(run):
    folder = run("option_critic --steps 160000")
    before, last = folder.metrics()[-2:]
    assert 20_000 / (last["episodes"] - before["episodes"]) < 20  # A random walk takes about 400.
    assert folder.summary()["option_length"] > 2 and folder.summary()["options_used"] > 1.2
    assert (folder.path / "options.png").exists()


@pytest.mark.slow
def test_h_dqn_reaches_the_far_reward(run):
    assert run("h_dqn").summary()["episode_return"] > 0.1


@pytest.mark.slow
def test_feudal_remembers(run):
    summary = run("feudal --steps 40000 --horizon 3 --width 32 --learning-rate 3e-3").summary()
    assert summary["episode_return"] > 0.9 and "obeying" in summary


@pytest.mark.slow
def test_a_users_own_graph_is_learned(run):
    assert run("treasure --steps 60000").summary()["episode_return"] > 0.5


def test_hac_reaches_goals_on_the_point_mass(run):
    flags = "--env PointMass --horizons 5 --goal-range -1 1 --hidden 32 32 --steps 40000"
    assert run(f"hac {flags} --report-every 40000").summary()["success"] > 0.7  # Random play: 0.02.


@pytest.mark.slow
def test_skills_are_told_apart_and_a_manager_reuses_them(run):
    folder = run("skills --steps 100000 --manager-steps 60000")
    assert folder.summary()["skill_accuracy"] > 0.9 and (folder.path / "skills.png").exists()
    (manager,) = map(experiment.RunFolder, folder.path.glob("manager_*"))
    assert manager.summary()["success"] > 0.8
    with (
        np.load(folder.path / "policy.npz") as before,
        np.load(manager.path / "policy.npz") as after,
    ):
        frozen = [name for name in before if name.startswith("params/worker")]
        assert frozen and all((before[name] == after[name]).all() for name in frozen)
