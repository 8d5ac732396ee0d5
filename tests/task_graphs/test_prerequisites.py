import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import task_graphs as tg
from intrinsic_control.task_graphs import luck

KEY = jax.random.key(0)
TRUTH = {
    "walk": [[]],
    "key": [["walk"]],
    "axe": [["walk"]],
    "lamp": [["walk"]],
    "chest": [["key", "axe"]],
    "cave": [["key"], ["lamp"]],
    "gold": [["axe", "cave"], ["chest"]],
    "statue": None,
}
NAMES = list(TRUTH)
GRAPH = tg.TaskGraph({x: tg.any_of(*(tg.all_of(*y) for y in TRUTH[x] or [[]])) for x in NAMES})


def recorded(count, episodes):
    record = jax.jit(tg.record_episode)
    evidence = tg.no_evidence(count)
    for episode in episodes:
        evidence = record(evidence, *map(np.array, episode))
    return evidence


def wander(key, flukes=0.0):
    """When an agent that tries 24 tasks at random achieves each."""

    def once(at, step):
        task, draw, time = step
        works = jnp.where(GRAPH.available(at >= 0)[task], draw < 0.8, draw < flukes)
        return jnp.where((jnp.arange(8) == task) & works & (at < 0) & (task != 7), time, at), None

    tasks, draws = jax.random.randint(key, (24,), 0, 8), jax.random.uniform(key, (25,))[1:]
    return jax.lax.scan(once, jnp.full(8, -1), (tasks, draws, jnp.arange(24)))[0]


@pytest.fixture(scope="module")
def watched():
    def learn(key):
        episodes = jax.vmap(wander)(jax.random.split(key, 1500))
        add = lambda evidence, at: (tg.record_episode(evidence, at), None)  # noqa: E731
        return tg.infer_prerequisites(jax.lax.scan(add, tg.no_evidence(8), episodes)[0])

    graphs = jax.jit(jax.vmap(learn))(jax.random.split(KEY, 10))
    return [jax.tree.map(lambda x, run=run: x[run], graphs) for run in range(10)]


def test_watching_a_random_agent_gives_and_or_and_unknown(watched):
    assert sum(graph.named(NAMES) == TRUTH for graph in watched) >= 9


def test_the_arrays_and_the_export_agree_with_the_truth_in_every_reachable_state(watched):
    learned = next(graph for graph in watched if graph.named(NAMES) == TRUTH)
    exported = learned.to_graph(NAMES)
    states = np.array([[*x, False] for x in itertools.product([False, True], repeat=7)])
    met = lambda done, name: any(done[GRAPH.mask(*x)].all() for x in TRUTH[name])  # noqa: E731
    states = np.array([x for x in states if all(met(x, NAMES[i]) for i in np.flatnonzero(x))])
    expected = jax.vmap(GRAPH.available)(states)[:, :7]
    np.testing.assert_array_equal(jax.vmap(exported.available)(states)[:, :7], expected)
    np.testing.assert_array_equal(
        jax.vmap(learned.available)(states), np.pad(expected, [(0, 0), (0, 1)])
    )
    for done, plan in zip(states, jax.vmap(learned.plan, (None, 0))(6, states).tasks, strict=True):
        for task in plan[plan >= 0].tolist():
            assert not done[task] and met(done, NAMES[task])
            done[task] = True
        assert done[6]
    assert learned.plan(7).names(NAMES) == ["statue"]


def test_habit_is_not_evidence_until_a_test_fails():
    habit = [([0, 5],)] * 20
    graph = tg.infer_prerequisites(recorded(2, habit))
    assert graph.confidence[1, 0, 0] == pytest.approx(0.5)
    assert graph.named("ab") == {"a": [[]], "b": [[]]}
    assert graph.plan(1).names("ab") == ["a", "b"]

    graph = tg.infer_prerequisites(recorded(2, [*habit, ([-1, -1], [-1, 0])]), fluke=0.02)
    odds = (1 - 0.02 * 21 / 22) / (1 / 22)  # One failure: as no fluke, or after 20 successes.
    assert graph.confidence[1, 0, 0] == pytest.approx(odds / (1 + odds), abs=1e-4)
    assert graph.named("ab")["b"] == [["a"]]

    refuted = tg.infer_prerequisites(recorded(2, [*habit, ([-1, 3], [-1, 0])]))
    assert refuted.plan(1).names("ab") == ["b"]


def test_doing_the_left_out_step_anyway_counts_as_a_failure_without_it():
    graph = tg.infer_prerequisites(recorded(2, [([2, 5], [-1, 0])] * 10))
    assert graph.named("ab")["b"] == [["a"]]


def test_a_door_that_opens_in_the_step_of_its_last_prerequisite():
    episodes = [[1, 4, 4], [6, 2, 6], [3, -1, -1], [-1, 3, -1]] * 8
    graph = tg.infer_prerequisites(recorded(3, [(x,) for x in episodes]))
    assert graph.named("abc") == {"a": [[]], "b": [[]], "c": [["a", "b"]]}


def test_a_fluke_makes_no_alternative_but_a_rare_way_that_works_does():
    usual = [([0, -1, 1],)] * 60 + [([-1, -1, -1],)] * 30
    fluke = tg.infer_prerequisites(recorded(3, [*usual, ([-1, -1, 1],)]))
    assert fluke.named("abc")["c"] == [["a"]]
    rare = tg.infer_prerequisites(recorded(3, usual + [([-1, 0, 1],)] * 3))
    assert rare.named("abc")["c"] == [["a"], ["b"]]


def test_a_cycle_of_alternatives_is_named_and_planned_and_cut_for_export():
    episodes = [[0, -1, 1, 2], [-1, 0, 2, 1], [-1, -1, -1, -1]] * 20
    graph = tg.infer_prerequisites(recorded(4, [(x,) for x in episodes]))
    assert graph.named("abcd")["c"] == [["a"], ["b", "d"]]
    assert graph.plan(2).names("abcd") == ["a", "c"]
    assert graph.to_graph("abcd").plan("d").names("abcd") == ["b", "d"]


def test_any_of_six_keys_opens_a_door_although_no_key_has_a_trial_of_its_own():
    evidence, record = tg.no_evidence(7), jax.jit(tg.record_trial)
    for trial in range(240):
        evidence = record(
            evidence, 6, [trial % 12 == key for key in range(6)] + [False], trial % 12 < 6
        )
    graph = tg.infer_prerequisites(evidence)
    assert graph.named("abcdefz")["z"] == [[key] for key in "abcdef"]
    assert graph.to_graph("abcdefz").plan("z").length == graph.plan(6).length == 2


def test_late_steps_keep_their_order_in_a_list_under_jit():
    evidence = jax.jit(tg.record_episode)(tg.no_evidence(2), [40_000_001, 40_000_000])
    assert evidence.earlier.tolist() == [[0, 0], [1, 0]]


def test_a_named_graph_comes_back_from_its_arrays_and_its_export_can_be_pickled():
    graph = tg.Prerequisites.of(TRUTH)
    assert graph.named(NAMES) == TRUTH
    assert graph.necessary[NAMES.index("gold")].tolist() == GRAPH.mask("walk", "axe").tolist()
    copy = pickle.loads(pickle.dumps(graph.to_graph(NAMES)))
    assert copy.plan("chest").names(NAMES) == ["walk", "key", "axe", "chest"]


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float64])
def test_steps_may_have_any_usual_type(dtype):
    evidence = tg.record_episode(tg.no_evidence(3), np.array([7, -1, 3], dtype))
    assert evidence.counts.tolist() == [[0, 1], [1, 0], [0, 1]]
    assert evidence.done[0, 1, 0].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tg.record_episode(x, [True, False]), "not booleans"),
        (lambda x: tg.record_episode(x, [0, 1, 2]), "achieved_at has shape"),
        (lambda x: tg.record_trial(x, 2, [0, 0], True), "task must be"),
        (lambda x: tg.infer_prerequisites(x).named(["a", "a"]), "2 distinct names"),
        (lambda x: tg.no_evidence(10**6), "lower the memory"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(tg.no_evidence(2))


def test_the_planner_finds_the_graph_by_its_own_tests():
    planner = tg.prerequisite_planner(8)

    def attempt(state, key):
        task_key, plan_key, coin_key = jax.random.split(key, 3)
        plan = planner.explore(plan_key, state, jax.random.randint(task_key, (), 0, 8))
        works, at, since = jax.random.uniform(coin_key, (8,)) < 0.9, *jnp.full((2, 8), -1.0)
        for stage in range(8):
            tried = jnp.arange(8) == plan.tasks[stage]
            since = jnp.where(tried, stage / 10, since)
            achieved = tried & GRAPH.available(at >= 0) & works & (jnp.arange(8) != 7)
            at = jnp.where(achieved, stage / 10 + 0.05, at)
        history = tg.History(at, since, since, at, 1.0)
        end = at[plan.final_task]
        outcome = tg.Attempt(plan, end >= 0, jnp.abs(end), jnp.zeros(8), history)
        return planner.update(state, outcome), None

    def learn(key):
        state = jax.lax.scan(attempt, planner.init(), jax.random.split(key, 1000))[0]
        return planner.prerequisites(state)

    graphs = jax.jit(lambda keys: jax.lax.map(learn, keys))(jax.random.split(KEY, 3))
    found = [jax.tree.map(lambda x, run=run: x[run], graphs).named(NAMES) for run in range(3)]
    assert found == [TRUTH] * 3


def test_an_object_that_drifts_onto_its_goal_late_does_not_beat_luck():
    """Episodes that are spent on it are long, and the others mostly too short for that."""
    rng, record, state = np.random.default_rng(0), jax.jit(luck.record_luck), luck.no_luck(2)
    for episode in range(1500):
        drifter = episode % 2 == 0
        length = 1.0 if drifter or episode % 10 == 1 else 0.2
        solved_at = np.array([0.9 if length == 1 and rng.random() < 0.2 else -1, -1])
        solved_at[1] = 0.2 if length < 1 else -1
        pursued = np.array([drifter, not drifter])
        state = record(state, solved_at=solved_at, length=length, pursued=pursued, ignored=~pursued)
    assert luck.beats_luck(state).tolist() == [False, True]


def test_the_planner_plans_for_a_door_that_any_of_six_keys_opens():
    planner = tg.prerequisite_planner(7)
    state = planner.init()
    for trial in range(240):
        tasks = [trial % 12, 6] if trial % 12 < 6 else [6]
        for end in range(1, len(tasks) + 1):
            plan = tg.Plan(jnp.array(tasks[:end] + [-1] * (7 - end)))
            state = planner.update(state, tg.Attempt(plan, len(tasks) == 2, 0.5, jnp.zeros(7)))
    assert planner.prerequisites(state).named("abcdefz")["z"] == [[key] for key in "abcdef"]
    assert planner.plan(KEY, state, 6).length == 2


def test_evidence_that_was_stored_with_numpy_goes_on():
    evidence = tg.record_episode(tg.no_evidence(2), [0, 1])
    again, from_numpy = (
        tg.record_episode(x, [1, -1]) for x in (evidence, jax.device_get(evidence))
    )
    jax.tree.map(np.testing.assert_array_equal, again, from_numpy)
