import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import subgoals, task_graphs

KEY = jax.random.key(0)


def residual_rows(weights):
    """The paper's residuals, pair by pair, as the rows of A and c."""
    size = weights.shape[1]
    pairs = [(k, m) for k in range(size) for m in range(k + 1, size)]
    matrix = [
        weights[0, k, m] * np.eye(size)[k] + weights[1, k, m] * np.eye(size)[m] for k, m in pairs
    ]
    return np.array(matrix), np.array([weights[2, k, m] for k, m in pairs])


@pytest.mark.parametrize("seed", range(3))
def test_attention_and_its_argmax_match_least_squares(variant, seed):
    rng = np.random.default_rng(seed)
    weights, state = np.triu(0.3 * rng.normal(size=(3, 6, 6)), 1), rng.normal(size=6)
    free = rng.permutation(6) < 3
    matrix, offset = residual_rows(weights)
    relations = subgoals.Relations(*weights)
    value = variant(lambda *args: subgoals.attention(*args, gamma=0.7))(relations, state)
    assert value == pytest.approx(np.exp(-0.7 * np.sum((matrix @ state + offset) ** 2)), rel=1e-4)
    expected = state.copy()
    expected[free] = -np.linalg.pinv(matrix[:, free]) @ (matrix[:, ~free] @ state[~free] + offset)
    best = variant(subgoals.attention_argmax)(relations, state, free)
    np.testing.assert_allclose(best, expected, atol=1e-3)


def test_flat_attention_leaves_the_state_alone():
    blank = subgoals.Relations(*np.zeros((3, 2, 2)))
    assert subgoals.attention_argmax(blank, [3, 4], [True, True]).tolist() == [3, 4]


def test_the_posters_target_and_loss():
    targets = subgoals.attention_target(True, [1, 1, 0, 0], [1, 0, 1, 0])
    assert targets.tolist() == [1, 1, 1, 0]
    assert subgoals.attention_target(False, [1, 1], [0, 1]).tolist() == [0, 1]
    pair = np.array([[0.0, 1.0], [0.0, 0.0]])
    relations = subgoals.Relations(pair, -pair, 0 * pair)
    loss = subgoals.attention_loss(relations, [[2, 2], [0, 1]], [1, 0], gamma=1.0)
    assert loss == pytest.approx(np.exp(-2) / 2)


def subgoal_errors(count, *, outliers=0, noise=0.0, scale=1.0):
    """|proposed − true| over 200 problems in which s_0 = 2 − s_3, among 14 other coordinates."""
    rng = np.random.default_rng(count)
    positives, states = 5 * rng.normal(size=(200, count, 16)), 5 * rng.normal(size=(200, 16))
    positives[..., 14], positives[..., 15] = 1, rng.random((200, count)) < 0.3
    states[:, 14:] = 0
    related = 2 - positives[..., 3] + noise * rng.normal(size=(200, count))
    positives[:, outliers:, 0] = related[:, outliers:]

    def propose(positives, state):
        return subgoals.attention_argmax(
            subgoals.fit_relations(positives), state, np.arange(16) == 0
        )

    proposed = jax.vmap(propose)(scale * positives, scale * states)[:, 0] / scale
    return np.abs(proposed - (2 - states[:, 3]))


@pytest.mark.parametrize(
    ("setting", "tolerance"),
    [
        ({"count": 6}, 0.1),
        ({"count": 30, "outliers": 6}, 0.1),
        ({"count": 30, "noise": 0.8}, 0.6),
        ({"count": 30, "scale": 100.0}, 0.1),
        ({"count": 30, "scale": 0.02}, 0.15),
    ],
    ids=str,
)
def test_the_fit_finds_the_one_true_relation(setting, tolerance):
    assert np.quantile(subgoal_errors(**setting), 0.9) < tolerance


def test_the_fit_finds_a_fixed_place_and_ignores_invalid_rows():
    positives = np.random.default_rng(0).normal(size=(12, 3))
    positives[:, 1], positives[10:] = 4.0, np.nan
    relations = subgoals.fit_relations(positives, np.arange(12) < 10)
    best = subgoals.attention_argmax(relations, [1, -9, 1], [False, True, False])
    np.testing.assert_allclose(best, [1, 4, 1], atol=1e-2)


def test_the_generator_falls_back_until_it_has_learned():
    space = task_graphs.TaskSpace({"agent": [0], "tool": [1], "heavy": [2]}, observation_size=3)
    generator = subgoals.relational(space, fallback=subgoals.scripted(lambda request: [99]))
    request = subgoals.Request(jnp.array([1.0, 1.0, 7.0]), 1, 2, jnp.array([True, True, False]))
    state, proposals = generator.init(), []
    for place in (-6.0, 3.0, 8.0, -2.0, 5.0):
        proposals.append(float(generator.propose(KEY, state, request)[0]))
        state = jax.jit(generator.update)(state, jnp.full((3, 3), place), np.array([0, 0, 1]))
    assert proposals == [99] * 5 and state.seen.tolist() == [0, 0, 5]
    assert generator.propose(KEY, state, request)[0] == pytest.approx(7, abs=0.05)


def test_a_tool_that_was_always_carried_does_not_pull_the_subgoal():
    space = task_graphs.TaskSpace({"agent": [0], "tool": [1], "box": [2]}, observation_size=3)
    generator = subgoals.relational(space, fallback=subgoals.scripted(lambda request: [99]))
    state = generator.init()
    for place in (-6.0, 3.0, 8.0, -2.0, 5.0):
        state = jax.jit(generator.update)(state, jnp.full((3, 3), place), np.array([0, 0, 1]))
    request = subgoals.Request(jnp.array([0.0, -7.0, 7.0]), 0, 2, jnp.array([True, False, False]))
    assert generator.propose(KEY, state, request)[0] == pytest.approx(7, abs=0.2)


def test_earlier_stages_move_with_the_subgoal():
    # The agent must be at the box, and the tool, which it carries, 2 behind the agent.
    space = task_graphs.TaskSpace({"agent": [0], "tool": [1], "box": [2]}, observation_size=3)
    generator = subgoals.relational(space, fallback=subgoals.scripted(lambda request: [99]))
    first, offset = np.zeros((2, 3, 3, 3))
    first[2, 0, 1:], offset[2, 0, 1] = 1, -2
    state = generator.init()._replace(
        relations=subgoals.Relations(first, -first, offset), seen=jnp.full(3, 9)
    )
    for controlled, goal in [([True, True, False], 5), ([False, True, False], -1)]:
        request = subgoals.Request(jnp.array([1.0, 1.0, 7.0]), 1, 2, jnp.array(controlled))
        assert generator.propose(KEY, state, request)[0] == pytest.approx(goal, abs=0.01)


def test_random_subgoals_use_the_key_and_the_current_task():
    generator = subgoals.random(lambda key, task: task + jax.random.uniform(key, (1,)))
    request = subgoals.Request(jnp.zeros(2), 3, 0, None)
    goals = jax.vmap(lambda key: generator.propose(key, (), request))(jax.random.split(KEY, 9))
    assert (goals // 1 == 3).all() and len(np.unique(goals)) == 9


def test_gradient_descent_on_the_posters_loss_finds_the_subgoal():
    """The agent must be 2 to the right of the box. The third task's place does not matter."""
    space = task_graphs.TaskSpace(
        {"agent": (0, 1), "box": (2, 3), "rock": (4, 5)}, observation_size=6
    )
    fallback = subgoals.scripted(lambda ask: jnp.full(2, 99.0))
    generator = subgoals.trained_attention(space, optax.adam(1e-2), fallback=fallback)
    states = 20 + 5 * jax.random.normal(jax.random.key(0), (2, 40, 3, 6))
    positives = states[0].at[..., :2].set(states[0][..., 2:4] + jnp.array([[[2.0, 0.0]]]))

    def learn(state, rows):
        return generator.update(
            generator.contrast(state, rows[1]), rows[0], np.arange(3) == 1
        ), None

    state = jax.lax.scan(learn, generator.init(), (positives, states[1]))[0]
    ask = subgoals.Request(jnp.array([20.0, 20, 26, 13, 15, 28]), 0, 1, np.arange(3) == 0)
    key = jax.random.key(1)
    np.testing.assert_allclose(generator.propose(key, state, ask), [28, 13], atol=0.7)
    assert generator.propose(key, state, ask._replace(next_task=2)).tolist() == [99, 99]


def test_visiting_draws_among_places_of_the_same_size_whatever_comes_next():
    tasks = {"agent": (0, 1), "box": (2, 3), "rock": (4, 5), "lever": (6,)}
    generator = subgoals.visiting(task_graphs.TaskSpace(tasks, observation_size=7), goal_share=0.3)
    goals = 10 + jnp.arange(8.0).reshape(4, 2)
    ask = subgoals.Request(jnp.arange(7.0), 0, 1, jnp.arange(4) == 0, goals)
    keys = jax.random.split(jax.random.key(0), 4000)
    places, counts = np.unique(
        jax.vmap(lambda key: generator.propose(key, (), ask)[0])(keys), return_counts=True
    )
    assert places.tolist() == [2, 4, 10, 12, 14]
    np.testing.assert_allclose(counts / 4000, [0.35, 0.35, 0.1, 0.1, 0.1], atol=0.03)
