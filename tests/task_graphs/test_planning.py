import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import task_graphs as tg

KEY = jax.random.key(0)


def test_the_posters_planner_equations(variant):
    def matrix(duration, surprise):
        return tg.planner_matrix(tg.planner_reward(duration, surprise, beta=0.25))

    result = variant(matrix)(np.array([[1, 0.5, 0.75], [1, 1, 1]]), np.array([[0, 1, 0], [0] * 3]))
    np.testing.assert_allclose(result, [[0, 0.75, 0.25], [1 / 3] * 3], rtol=1e-6)


def test_backchaining_matches_a_plain_loop_on_random_matrices():
    matrices = np.random.default_rng(0).random((200, 5, 6))
    plans = jax.vmap(lambda matrix: tg.backchain(KEY, matrix, 3))(matrices)
    for matrix, tasks in zip(matrices, plans.tasks.tolist(), strict=True):
        plan = [3]
        while (best := max({*range(6)} - {*plan}, key=lambda j: matrix[plan[0], j])) != 5:
            plan.insert(0, best)
        assert tasks == plan + [-1] * (5 - len(plan))


def test_ties_favour_no_task():
    def predecessor(key):
        plan = tg.backchain(key, np.zeros((4, 5)), 2)
        return plan.task_at(plan.length - 2)

    counts = np.bincount(jax.vmap(predecessor)(jax.random.split(KEY, 4000)) + 1)
    np.testing.assert_allclose(counts / 4000, [0.25, 0.25, 0.25, 0, 0.25], atol=0.03)


@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4), (4, 2, 0, 1, 3)])
def test_the_planner_finds_the_shortest_working_plans_in_any_task_order(order):
    walk, tool, heavy, fifty, _ = order
    planner = tg.learned_planner(5)

    def attempt(state, key):
        task_key, plan_key, coin_key = jax.random.split(key, 3)
        plan = planner.explore(plan_key, state, jax.random.randint(task_key, (), 0, 5))
        possible = jnp.zeros(5, bool).at[walk].set(True)
        possible = possible.at[fifty].set(jax.random.bernoulli(coin_key)).at[tool].set(True)
        success = plan.tasks[0] == walk
        for stage in range(1, 5):
            task, has_tool = plan.tasks[stage], plan.tasks_until(stage - 1)[tool]
            success &= (task == tg.NO_TASK) | possible[task] | ((task == heavy) & has_tool)
        outcome = tg.Attempt(plan, success, 0.13 * plan.length, jnp.zeros(5, bool))
        return planner.update(state, outcome), None

    def plans(key):
        state = jax.lax.scan(attempt, planner.init(), jax.random.split(key, 800))[0]
        return jax.vmap(lambda task: planner.plan(key, state, task))(jnp.array([heavy, fifty]))

    found = jax.vmap(plans)(jax.random.split(KEY, 50)).tasks
    expected = np.array([[[walk, tool, heavy, -1, -1], [walk, fifty, -1, -1, -1]]])
    assert (found == expected).all(axis=2).mean(axis=0).min() >= 0.94


GRAPH = tg.TaskGraph(
    {
        "treasure": tg.all_of("door", tg.any_of("torch", "lamp")),
        "door": "key",
        "torch": "flint",
        "key": None,
        "flint": None,
        "lamp": None,
    }
)


def test_availability_matches_the_logic_for_every_state():
    states = np.array(list(itertools.product([False, True], repeat=6)))
    _, door, torch, key, flint, lamp = states.T
    met = np.c_[door & (torch | lamp), key, flint, np.ones((64, 3), bool)]
    np.testing.assert_array_equal(jax.jit(jax.vmap(GRAPH.available))(states), met & ~states)


def test_every_plan_can_be_carried_out():
    states = np.array(list(itertools.product([False, True], repeat=6)))

    def carry_out(done):
        plan = GRAPH.plan("treasure", done)
        done, rewards = jax.lax.scan(GRAPH.step, done, jax.nn.one_hot(plan.tasks, 6))
        return done[0] & (rewards.sum() == plan.length)

    assert jax.vmap(carry_out)(states).all()


def test_or_takes_the_shorter_way(variant):
    plan = variant(GRAPH.plan)
    assert set(plan(0, GRAPH.mask()).names(GRAPH.names)) == {"key", "door", "lamp", "treasure"}
    assert plan(0, GRAPH.mask("torch", "key")).names(GRAPH.names) == ["door", "treasure"]
    assert plan(0, GRAPH.mask("treasure")).length == 0


def test_a_task_pays_once_and_only_in_order():
    done, reward = GRAPH.step(GRAPH.mask("lamp"), GRAPH.mask("lamp", "key", "door"))
    np.testing.assert_array_equal(reward, GRAPH.mask("key"))
    np.testing.assert_array_equal(done, GRAPH.mask("key", "lamp"))


def test_a_fixed_planner_follows_its_graph():
    planner = tg.fixed_planner(tg.TaskGraph({"a": "B"}, names=["a", "b"]))
    assert planner.explore(KEY, planner.init(), 0).tasks.tolist() == [1, 0]
    assert planner.matrix(planner.init()).tolist() == [[0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("prerequisites", "message"),
    [
        ({"a": "b", "b": tg.any_of("a", None)}, "cycle: a → b → a"),
        ({"a": "a"}, "cycle"),
        ({"door": tg.all_of("kee"), "key": None}, "prerequisite of 'door' is 'kee'"),
        ({"door": ["key"], "key": None}, "all_of"),
        ({}, "empty"),
    ],
)
def test_bad_graphs_are_refused(prerequisites, message):
    with pytest.raises(ValueError, match=message):
        tg.TaskGraph(prerequisites)


def test_a_graph_of_500_tasks_has_a_plan_that_can_be_carried_out():
    rng = np.random.default_rng(0)
    earlier = {x: rng.integers(max(x - 20, 0), x, 3) for x in range(1, 500)}
    needs = {
        str(x): tg.all_of(str(a), tg.any_of(str(b), str(c))) for x, (a, b, c) in earlier.items()
    }
    graph, done = tg.TaskGraph({"0": None, **needs}), {0}
    first, *rest = map(int, graph.plan("499").names(graph.names))
    for task in rest:
        assert earlier[task][0] in done and done.intersection(earlier[task][1:])
        done.add(task)
    assert (first, rest[-1]) == (0, 499) and len(done) == 1 + len(rest)
