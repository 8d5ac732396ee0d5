import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import checks, options
from intrinsic_control.types import Network, Policy, TimeStep

KEY, decision_queue = jax.random.key(0), options.decision_queue
# Counts its own decisions, acts with that count, and notes what it was shown.
COUNTER = Policy(
    init=lambda key, timestep: {},
    initial_carry=lambda key, params, timestep: jnp.zeros(len(timestep.reward), int),
    act=lambda key, params, count, timestep: (count + 1, count + 1, timestep),
)


def play(steps=12, change=lambda params: params, **settings):
    """Two environments that pay 1 a step and show t²; the first one's episode ends at t = 3."""
    settings = {"manager": COUNTER, "worker": COUNTER, "terminate": options.after(10), **settings}
    policy = options.call_and_return(**settings)
    obs = np.tile(np.arange(steps, dtype=np.float32)[:, None, None] ** 2, (1, 2, 1))
    final_obs, ended = obs.copy(), np.zeros((steps, 2), bool)
    ended[3, 0], final_obs[3, 0] = True, -7
    timesteps = TimeStep(obs, final_obs, jnp.ones((steps, 2)), np.zeros_like(ended), ended, {})
    first = jax.tree.map(lambda leaf: leaf[0], timesteps)

    @jax.jit
    def run():
        params = change(policy.init(KEY, first))

        def once(carry, timestep):
            carry, _, extras = policy.act(KEY, params, carry, timestep)
            return carry, extras

        return jax.lax.scan(once, policy.initial_carry(KEY, params, first), timesteps)[1]

    return jax.device_get(run())


def test_each_environment_has_its_own_clock():
    extras = play(14)
    assert [np.flatnonzero(column).tolist() for column in extras.decided.T] == [[0, 3, 13], [0, 10]]
    assert extras.goal.T.tolist() == [[1] * 3 + [2] * 10 + [3], [1] * 10 + [2] * 4]
    assert extras.option.duration[extras.decided].tolist() == [0, 0, 3, 10, 10]


@pytest.mark.parametrize(
    ("discount", "expected"), [(1.0, [3, 10]), (0.9, [2.71, 6.513216]), (0.0, [1, 1])]
)
def test_the_manager_is_paid_the_return_of_the_option(discount, expected):
    extras = play(discount=discount)
    np.testing.assert_allclose(extras.manager.reward[extras.decided], [0, 0, *expected], rtol=1e-5)


def test_the_worker_is_paid_and_valued_under_the_goal_that_it_followed():
    told = play(worker_reward=lambda step: 100 * step.goal + (step.next_obs - step.obs)[0]).worker
    assert told.reward[[0, 1, 10, 11], 1].tolist() == [0, 101, 119, 221]
    assert (told.final_obs["goal"][10, 1], told.obs["goal"][10, 1]) == (1, 2)
    assert (told.final_obs["obs"][3, 0], told.obs["obs"][3, 0]) == (-7, 9)


def test_features_never_span_two_episodes():
    told = play(worker_reward=lambda step: (step.next_features - step.features)[0]).worker
    assert told.reward[2:5].T.tolist() == [[3, 0, 7], [3, 5, 7]]


def test_a_target_encoder_supplies_the_features_but_not_the_embedding():
    told = play(
        encoder=Network(lambda key, obs: 1.0, lambda scale, obs: scale * obs),
        target_encoder=True,
        change=lambda params: {**params, "target": 10.0},
        worker_reward=lambda step: step.next_features[0],
    ).worker
    assert (told.reward[2, 0], told.obs["obs"][2, 0]) == (40, 4)


def test_any_condition_may_end_an_option():
    decided = play(terminate=lambda key, step: step.next_obs[0] == 25).decided
    assert np.flatnonzero(decided[:, 1]).tolist() == [0, 5]


def test_bad_input_is_named():
    with pytest.raises(checks.UsageError, match="worker_reward must return one number"):
        play(worker_reward=lambda step: step.features)
    with pytest.raises(checks.UsageError, match="horizon"):
        options.after(0)


def test_the_queue_keeps_each_environment_in_order():
    queue = decision_queue.init(jnp.zeros(2, int), capacity=4)
    items, mask = jnp.arange(6).reshape(3, 2), jnp.array([[1, 0], [0, 1], [1, 0]], bool)
    queue = decision_queue.pop(decision_queue.push(queue, items, mask), jnp.array([1, 0]))
    queue = decision_queue.push(queue, 10 + items, ~mask)
    assert queue.size.tolist() == [2, 3]
    assert (queue.items[:2, 0].tolist(), queue.items[:3, 1].tolist()) == ([4, 12], [3, 11, 15])


def test_success_is_terminal_for_the_worker_alone():
    extras = play(succeed=lambda key, step: step.elapsed == 2, steps=5)
    assert extras.worker.terminated[:, 1].tolist() == [False, False, True, False, True]
    assert extras.manager.info["succeeded"][2, 1] and not extras.manager.done[:, 1].any()
    assert extras.worker.truncated[:, 0].tolist() == [False, False, False, True, False]


def test_a_nested_option_ends_with_the_one_above_it():
    inner = options.call_and_return(manager=COUNTER, worker=COUNTER, terminate=options.after(3))
    extras = play(worker=inner, terminate=options.after(5), subepisodes=True)
    assert np.flatnonzero(extras.worker.decided[:, 1]).tolist() == [0, 3, 5, 8, 10]
    assert extras.worker.manager.final_obs["goal"][5, 1] == 1  # Valued under the old goal.
