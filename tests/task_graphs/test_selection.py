import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import task_graphs as tg

KEY = jax.random.key(0)


def test_the_posters_selector_equations(variant):
    def step(values, rho, surprise):
        rewards = tg.selector_reward(rho, surprise, beta=0.1)
        return tg.proportional(tg.bandit_update(values, rewards, step_size=0.5))

    # r = [0.2, 0.1, 0], so Q = [0.3, 0.05, 0.05].
    result = variant(step)(np.array([0.4, 0, 0.1]), np.array([-0.2, 0, 0]), np.array([0, 1, 0]))
    np.testing.assert_allclose(result, [0.75, 0.125, 0.125], rtol=1e-6)


def test_proportional_is_uniform_without_values_and_keeps_a_floor():
    assert tg.proportional([0, 0]).tolist() == [0.5, 0.5]
    np.testing.assert_allclose(tg.proportional([0, 3], epsilon=0.2), [0.1, 0.9], rtol=1e-6)


def test_progress_is_the_change_over_a_window(variant):
    outcomes, history = tg.no_outcomes(2, window=2), []
    for success in (True, True, True, False):
        before, outcomes = outcomes, variant(tg.record_outcome)(outcomes, 1, success)
        history.append(tg.learning_progress(before, outcomes).tolist())
    assert history == [[0, 0.5], [0, 0.5], [0, 0], [0, -0.5]]
    assert tg.success_rates(outcomes).tolist() == [0, 0.5]


def practised(selector, successes, surprised=(False, False, False)):
    """The probabilities after rounds that attempt each of three tasks."""

    def once(state, step):
        plan = tg.Plan(jnp.array([step[0], -1, -1]))
        return selector.update(state, tg.Attempt(plan, step[1], 0.5, jnp.array(surprised))), None

    steps = jnp.arange(successes.size) % 3, jnp.asarray(successes).ravel()
    return selector.probabilities(jax.lax.scan(once, selector.init(), steps)[0])


def test_the_bandit_prefers_the_improving_task_to_the_mastered_and_the_hopeless():
    rounds = np.arange(60)
    chances = practised(
        tg.bandit_selector(3, optimism=0.0), np.c_[rounds >= 0, rounds >= 52, rounds < 0]
    )
    assert chances[1] > 0.8 and chances[2] == pytest.approx(0.1 / 3)


def test_surprise_draws_the_bandit_only_to_tasks_that_still_fail():
    successes = np.tile([True, False, False], (100, 1))
    chances = practised(tg.bandit_selector(3), successes, surprised=(True, True, False))
    assert chances[1] > 0.85


def test_optimism_fades_only_with_a_tasks_own_attempts():
    selector = tg.bandit_selector(2, step_size=0.5, epsilon=0.0)
    failure = tg.Attempt(tg.Plan(jnp.array([1, -1])), False, 1.0, jnp.zeros(2))
    chances = selector.probabilities(selector.update(selector.init(), failure))
    np.testing.assert_allclose(chances, [2 / 3, 1 / 3], rtol=1e-6)


def test_float_settings_can_be_swept_with_vmap():
    successes = np.tile([True, False, False], (5, 1))
    swept = jax.vmap(
        lambda share: practised(tg.bandit_selector(3, epsilon=share, optimism=0.0), successes)
    )
    np.testing.assert_allclose(swept(jnp.array([0.0, 1.0])), [[1, 0, 0], [1 / 3] * 3], atol=1e-6)


def test_sampling_follows_weights_and_masks():
    def draws(weights, available):
        keys = jax.random.split(KEY, 4000)
        tasks = jax.vmap(lambda key: tg.sample_task(key, weights, available))(keys)
        return np.bincount(tasks + 1, minlength=4) / 4000

    np.testing.assert_allclose(draws([1, 3, 9], [1, 1, 0]), [0, 0.25, 0.75, 0], atol=0.03)
    np.testing.assert_allclose(draws([0, 0, 9], [1, 1, 0]), [0, 0.5, 0.5, 0], atol=0.03)
    assert draws([1, 3, 9], [0, 0, 0]).tolist() == [1, 0, 0, 0] and tg.NO_TASK == -1


def test_task_spaces_pad_and_check(variant):
    space = tg.TaskSpace({"a": (3, 0), "b": [1]}, observation_size=4)
    assert variant(space.achieved)(np.array([5, 6, 7, 8])).tolist() == [[8, 5], [6, 0]]
    assert space.masks.tolist() == [[1, 0, 0, 1], [0, 1, 0, 0]] and space.index("B") == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.TaskSpace({"a": (0, 4)}, observation_size=4), r"tasks\['a'\]"),
        (lambda: tg.TaskSpace({"a": (0, 0)}, observation_size=4), "distinct"),
        (lambda: tg.TaskSpace({"a": (0,)}, observation_size=4).achieved([1]), "observation"),
        (lambda: tg.bandit_selector(3, step_size=2.0), "step_size"),
        (lambda: tg.bandit_selector(3, beta=float("nan")), "beta"),
        (lambda: tg.record_outcome(tg.no_outcomes(2), 2, True), "task"),
        (lambda: tg.proportional([1, -1]), "values"),
        (lambda: tg.backchain(KEY, np.ones((3, 3)), 0), r"expected \(3, 4\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_what_drifts_is_left_once_anything_works_and_a_lucky_success_hardly_draws_it_back():
    selector = tg.progress_selector(2)
    moved = tg.History(*jnp.zeros((4, 2)), 1.0)

    def after(state, task, success, times):
        attempt = tg.Attempt(tg.Plan(jnp.array([task, -1])), success, 1.0, jnp.zeros(2), moved)
        for _ in range(times):
            state = selector.update(state, attempt)
        return state

    state = after(after(selector.init(), 1, False, 10), 0, True, 20)
    assert selector.probabilities(state)[1] < 0.05
    assert selector.probabilities(after(after(state, 1, True, 1), 0, True, 5))[1] < 0.35


def test_a_lucky_task_is_no_progress_but_one_that_is_being_learned_is():
    selector, rng = tg.progress_selector(3), np.random.default_rng(0)
    rounds = np.arange(400)[:, None]
    chances = np.hstack([0.5 + 0 * rounds, np.clip((rounds - 300) / 20, 0, 1), 0 * rounds])

    def attempt(state, trial):
        task, success = trial
        plan = tg.Plan(jnp.array([task, -1, -1]))
        state = selector.update(state, tg.Attempt(plan, success, 1.0, jnp.zeros(3)))
        return state, selector.probabilities(state)

    trials = np.tile(np.arange(3), 400), (rng.random((400, 3)) < chances).ravel()
    shares = jax.lax.scan(attempt, selector.init(), trials)[1][2::3]
    lucky, learning, impossible = shares[310:340].mean(axis=0)
    assert learning > 0.8 and impossible < lucky < 0.15
    # Once it is mastered, both that work are kept in practice, by their success rates.
    np.testing.assert_allclose(shares[-1], [0.3, 0.65, 0.02], atol=0.15)
