"""Targets, terminations, masks, scripts and managers, against worked values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import networks, options, rewards, task_graphs
from intrinsic_control._core import action_values, vectors
from intrinsic_control.networks import lstm
from intrinsic_control.types import Sphere, TimeStep

KEY = jax.random.key(0)


def timestep(obs, count, done=False, **info):
    never = jnp.zeros(count, bool)
    return TimeStep(obs, obs, jnp.zeros(count), never | done, never, info)


def test_the_intra_option_target_uses_the_next_states_termination(variant):
    def target(cost, terminated):
        settings = {"discount": 0.9, "terminated": terminated, "deliberation_cost": cost}
        return options.intra_option_target(0.5, jnp.array([1, 3]), 0, 0.25, **settings)

    found = [variant(target)(*case) for case in [(0.0, False), (1.0, False), (0.0, True)]]
    np.testing.assert_allclose(found, [1.85, 1.625, 0.5], rtol=1e-6)


def test_the_option_target_discounts_by_the_options_length(variant):
    def target(length, terminated):
        rewards = np.array([1, 1, 1, 50], np.uint8)
        return options.option_target(
            rewards, 10, discount=0.9, length=length, terminated=terminated
        )

    found = [variant(target)(*case) for case in [(3, False), (3, True), (0, False)]]
    np.testing.assert_allclose(found, [10.0, 2.71, 10.0], rtol=1e-6)


@pytest.mark.parametrize(
    ("option", "cost", "rises"), [(0, 0, True), (0, 2.5, False), (1, 0.1, False)]
)
def test_an_option_learns_to_end_where_it_is_worse_by_more_than_the_cost(option, cost, rises):
    lead = options.staying_advantage([1, 3], option, deliberation_cost=cost)
    slope = jax.grad(options.LearnedTermination(None).loss)(jnp.log(1 / 3), lead)
    assert (slope < 0) == rises and slope == pytest.approx(0.25 * 0.75 * lead)


def test_terminations(variant):
    def ends(place, reward, elapsed):
        step = options.OptionStep(
            None, place, None, None, jnp.array([3, 4]), reward, False, elapsed
        )
        each = options.on_reaching(radius=1.0), options.on_reward(0.5), options.after(9)
        return jnp.array([end(KEY, step) for end in (*each, options.either(*each))])

    assert variant(ends)(jnp.array([3, 3]), 0.4, 8).tolist() == [True, False, False, True]
    assert variant(ends)(jnp.array([3, 2]), 0.5, 9).tolist() == [False, True, True, True]
    assert not variant(ends)(jnp.array([0, 0]), 0.0, 1).any()


MANAGERS = {
    "values": lambda: options.value_policy(networks.mlp((), 3), epsilon=0.9),
    "random": lambda: options.random_manager(3),
    "selecting": lambda: options.selecting_manager(task_graphs.bandit_selector(3)),
    "mlp": lambda: networks.mlp_policy(3, ()),
    "lstm": lambda: networks.lstm_policy(3, width=4),
}


@pytest.mark.parametrize("name", MANAGERS)
def test_managers_choose_what_is_available_and_anything_if_nothing_is(name):
    manager = MANAGERS[name]()
    masks = jnp.array([[True, False, True], [False] * 3]).repeat(100, axis=0)
    shown = timestep(options.Restricted(jnp.ones((200, 1)), masks), 200, succeeded=masks[:, 1])

    @jax.jit
    def choose():
        params = manager.init(KEY, shown)
        return manager.act(KEY, params, manager.initial_carry(KEY, params, shown), shown)[1]

    assert [set(half.tolist()) for half in choose().reshape(2, 100)] == [{0, 2}, {0, 1, 2}]


def test_epsilon_greedy_has_the_right_odds():
    values = jnp.tile(jnp.array([1.0, 5.0, 5.0, 0.0]), (8000, 1))
    shares = np.bincount(action_values.epsilon_greedy(KEY, values, epsilon=0.4)) / 8000
    np.testing.assert_allclose(shares, [0.1, 0.4, 0.4, 0.1], atol=0.02)


def test_scripted_options_act_by_their_script_and_train_only_the_value():
    worker = options.with_scripts(networks.mlp_policy(4, (), num_goals=2), {1: lambda key, x: x[0]})
    shown = timestep({"obs": jnp.full((40, 1), 3.0), "goal": jnp.arange(40) // 20}, 40)
    params = worker.init(KEY, shown)
    _, action, choice = worker.act(KEY, params, jnp.zeros(40, bool), shown)
    assert set(action[20:].tolist()) == {3} and len(set(action[:20].tolist())) > 1

    def loss(params):
        distribution, value = worker.replay(
            params, *jax.tree.map(lambda x: x[None], (shown.obs, choice))
        )
        return (distribution.log_prob(choice.sample[None]) + value).sum()

    slopes = {
        name: part["params"]["Dense_0"]["bias"] for name, part in jax.grad(loss)(params).items()
    }
    assert slopes["policy"][:4].any() and not slopes["policy"][4:].any() and slopes["value"].all()


def test_a_dilated_lstm_is_as_many_plain_ones_that_take_turns():
    params, xs = lstm.init(KEY, 2, 4), jax.random.normal(KEY, (9, 1, 2))
    never = jnp.zeros((9, 1), bool)
    plain = [lstm.unroll(params, lstm.blank(1, 4), xs[n::3], never[:3]) for n in range(3)]
    dilated = lstm.unroll(params, lstm.blank(1, 4, 3), xs, never)
    np.testing.assert_allclose(dilated[7], (plain[0][2] + plain[1][2] + plain[2][1]) / 3, atol=1e-6)


def test_a_heading_holds_this_episodes_recent_directions():
    pointer = networks.lstm_policy(Sphere(2), width=4, dilation=2)
    manager = options.directing_manager(pointer, horizon=3, epsilon=0.0)
    shown = [timestep({"state": jnp.full((1, 2), t + 1.0)}, 1, done=t == 4) for t in range(5)]
    params, act, headings = manager.init(KEY, shown[0]), jax.jit(manager.act), []
    carry = manager.initial_carry(KEY, params, shown[0])
    for step in shown:
        carry, heading, _ = act(KEY, params, carry, step)
        headings.append(heading)
    assert [h.origins[0, :, 0].tolist() for h in headings[3:]] == [[2, 3, 4], [0, 0, 5]]
    np.testing.assert_allclose(jnp.linalg.norm(headings[1].directions[0], axis=1), [0, 1, 1], 1e-5)


def test_cosines_with_a_zero_vector_are_0_with_a_finite_gradient():
    value, slope = jax.value_and_grad(vectors.cosine)(jnp.zeros(2), jnp.ones(2))
    assert value == 0 and not slope.any()
    assert rewards.direction_following(
        np.uint8([0, 0]), np.uint8([[3, 4]]), [[1, 0]]
    ) == pytest.approx(-0.6)
