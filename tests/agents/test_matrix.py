"""Any manager with any worker and a bonus at either level; benchmarks/matrix.py trains them all."""

import runpy
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest

from intrinsic_control import experiment

probe = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/probe.py")))
KEY = jax.random.key(100)
PPO, DQN = {"policy_loss", "value_loss"}, {"loss"}
LOSSES = {"on-policy": PPO, "off-policy": DQN, "hindsight": DQN}


@cache
def blank_skills():
    timestep = probe.ENV.reset(KEY)[1]
    return jax.jit(probe.PRETRAINING.agent().policy.init)(KEY, timestep)["worker"]


def under(prefix, names):
    return {f"{prefix}/{name}" for name in names}


@pytest.mark.parametrize("cell", probe.MATRIX, ids=lambda cell: cell.name)
def test_each_level_reports_its_own_losses_bonus_and_options(cell):
    trainer = experiment.trainer(probe.ENV, cell.agent(blank_skills()))
    metrics = set(jax.eval_shape(trainer.init, KEY).metric_sums)

    losses = under("manager", LOSSES.get(cell.manager, ()))
    losses |= under("worker", LOSSES.get(cell.worker, ()))
    num_options = {"manager": probe.NUM_GOALS}
    paid = cell.bonus_at
    if cell.worker == "hierarchy":
        losses |= under("worker/manager", PPO) | under("worker/worker", DQN)
        num_options["worker/manager"] = len(probe.PLACES)
        paid = "worker/manager" if paid == "worker" else paid
    name = probe.BONUS_OF[cell.bonus_at][getattr(cell, cell.bonus_at)]
    bonus = {"mean", f"{name}/score"} | ({"rnd/loss"} if name == "rnd" else set())

    of_bonuses = {metric for metric in metrics if "/bonus/" in metric}
    assert of_bonuses == under(f"{paid}/bonus", bonus)
    assert {metric for metric in metrics - of_bonuses if metric.endswith("loss")} == losses
    for level, count in num_options.items():
        for option in range(count):
            assert under(f"{level}/option_{option}", ["use", "length", "success"]) <= metrics


def train(cell, skills=None):
    return jax.jit(partial(probe.train, cell=cell, steps=153_600))(KEY, skills)


def test_a_planner_learns_that_the_key_comes_first_while_two_levels_learn_below_it():
    success, params = train(probe.Cell("planner", "hierarchy", "worker"))
    assert probe.plan_for_door(params) == ["key", "door"]
    assert success > 0.9


def test_a_manager_solves_the_task_with_frozen_skills_where_a_random_one_fails():
    by_chance, pretrained = train(probe.PRETRAINING)
    success, params = train(probe.Cell("off-policy", "frozen", "manager"), pretrained["worker"])
    assert by_chance < 0.3
    assert success > 0.9
    assert jax.tree.all(
        jax.tree.map(lambda x, y: (x == y).all(), params["worker"], pretrained["worker"])
    )
