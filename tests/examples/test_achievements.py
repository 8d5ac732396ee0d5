from pathlib import Path

import jax.numpy as jnp
import pytest

from intrinsic_control import options
from intrinsic_control.task_graphs import Prerequisites

WORKSHOP = f"--env {Path(__file__).parent / 'workshop.py'}:make_env"


def test_a_users_world_and_its_graph_are_learned(run):
    flags = "--steps 30000 --anneal-steps 30000 --warmup 1000 --width 32 --learning-rate 5e-3"
    flags += " --capacity 30000 --discount 0.8 --tries 50 --evaluation-episodes 64"
    summary = run(f"achievements {WORKSHOP} {flags}").summary()
    rates = summary["achievements"]
    assert rates.pop("bell") > 0.8  # The time limit leaves two steps to spare for it.
    assert rates.pop("statue") == 0 and min(rates.values()) > 0.9  # Random play: a chest in 0.02.
    assert summary["score"] == pytest.approx(101**0.8 - 1, rel=0.05)
    assert summary["prerequisites"] == {
        "axe": [[]],
        "key": [[]],
        "chest": [["axe", "key"]],
        "bell": [[]],
        "statue": None,
    }


def test_a_world_without_achievements_is_refused(run):
    with pytest.raises(SystemExit, match="reports no achievements"):
        run("achievements --env FourRooms")


def test_what_is_available_gets_a_share_of_what_needs_it():
    members = jnp.tril(jnp.ones((4, 4), bool), -1)[:, None]  # A chain.
    graph = Prerequisites(members, jnp.ones((4, 1)), members * 1.0, jnp.ones((4, 1)))
    worth, done = jnp.array([1.0, 2, 4, 8]), jnp.array([True, False, False, False])
    assert options.achievement_weights(graph, worth, done, foresight=0.5).tolist() == [0, 8, 4, 8]


def test_the_order_is_scored_against_the_rules(benchmark):
    names = benchmark("achievements")
    assert names["order"]({"a": [[]], "b": [["a"]], "c": [["a"]], "d": [["b"], ["c"]]}) == {
        ("a", "b"),
        ("a", "c"),
        ("a", "d"),
    }
    graph = {
        "collect_wood": [[]],
        "place_table": [[]],
        "make_wood_sword": [["place_table"]],
        "eat_cow": [["collect_wood"]],
    }
    assert names["precision_and_recall"](graph, set(graph)) == (1 / 2, 1 / 3)
    assert names["precision_and_recall"](graph, set(graph) - {"eat_cow"}) == (1, 1 / 3)
