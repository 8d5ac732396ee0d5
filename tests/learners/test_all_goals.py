import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import agents, checks, learners, networks
from intrinsic_control.learners import event_replay
from intrinsic_control.networks import dense
from intrinsic_control.types import Box, Discrete, Network, TimeStep


def test_targets_by_hand(variant):
    def targets(*steps):
        return learners.achievement_targets(*steps, discount=0.5, trace=0.25)

    happened = np.array([[0, 0], [1, 0], [0, 0], [0, 1], [0, 0]], bool)
    terminated = np.array([0, 1, 0, 0, 0], bool)
    goes_on = np.array([1, 0, 1, 0, 1], bool)  # Step 3 is cut short.
    found = variant(targets)(
        happened, terminated, goes_on, np.full((5, 2), 0.4), np.full((5, 2), 0.8)
    )
    expected = [[0.425, 0.3], [1, 0], [0.35, 0.425], [0.4, 1], [0.4, 0.4]]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(("event_step", "starts"), [(30, {27, 28, 29, 30}), (3, {*range(20, 38)})])
def test_replay_leads_up_to_an_event_that_is_still_stored(event_step, starts):
    time = np.arange(40)[:, None].repeat(2, 1)
    bits = np.random.default_rng(0).random((40, 2, 7, 11)) < 0.5
    items = {"time": time, "env": np.tile([0, 1], (40, 1)), "bits": bits}
    like, happened = jax.tree.map(lambda x: x[0], items), np.zeros((40, 2, 3), bool)
    happened[event_step, 1, 2] = True
    buffer = event_replay.init(like, 3, capacity=40)
    for part in (slice(20), slice(20, 40)):
        rows = jax.tree.map(lambda x, part=part: x[part], (items, time == 29, happened))
        buffer = event_replay.extend(buffer, *rows)
    found, goes_on = event_replay.sample(
        jax.random.key(0), buffer, like, size=400, length=2, event_share=1.0
    )
    assert set(found["time"][0].tolist()) == starts and (found["env"] == 1).all() == (
        len(starts) == 4
    )
    np.testing.assert_array_equal(np.diff(found["time"], axis=0), 1)
    np.testing.assert_array_equal(found["bits"], bits[found["time"], found["env"]])
    np.testing.assert_array_equal(goes_on, found["time"][:-1] != 29)


def test_a_rare_event_is_replayed_as_often_after_the_buffer_has_wrapped():
    time = np.arange(4000)[:, None]
    happened = np.stack([time % 100 == 10, time % 400 == 60], axis=2)
    buffer, extend = event_replay.init(time[0], 2, capacity=400), jax.jit(event_replay.extend)
    for rows in np.split(np.arange(4000), 10):
        buffer = extend(buffer, time[rows], time[rows] < 0, happened[rows])
    starts = event_replay.sample(
        jax.random.key(0), buffer, time[0], size=2000, length=2, event_share=1.0
    )[0][0]
    # One is left of the rare kind and four of the other, and kinds weigh their square roots.
    assert np.mean((starts > 3656) & (starts <= 3660)) == pytest.approx(1 / 3, abs=0.04)


def chosen(goal, achieved, *, tried=None):
    """The share of each action, where 0 gets A at once, 1 nears A, 2 nears B and 3 does nothing."""
    values = np.array([[0.99, 0.3], [0.8, 0.3], [0.1, 0.6], [0.7, 0.35]])
    torso = Network(lambda *_: {}, lambda _, obs: jnp.zeros((len(obs["achieved"]), 1)))
    q = learners.all_goals_q(
        torso, optax.sgd(0.0), Discrete(4), epsilon=0.0, temperature=0.002, tries=5
    )
    never, key = jnp.zeros(2000, bool), jax.random.key(0)
    obs = {"achieved": jnp.tile(jnp.array([*achieved, 1], bool), (2000, 1))}
    obs = {"obs": obs, "goal": jnp.tile(jnp.array([*goal, 1.0]), (2000, 1))}
    timestep = TimeStep(obs, obs, never * 0.0, never, never, {})
    params = q.init(key, timestep) | {"ready": True, "tried": jnp.full((3, 3), tried or 0.0)}
    logits = np.pad(np.log(values / (1 - values)) + 4, [(1, 0), (0, 1)])
    params["network"]["values"]["bias"] = jnp.ravel(logits)
    action = (q.greedy if tried is None else q).act(key, params, (), timestep)[1]
    return np.bincount(action, minlength=4) / 2000


def test_the_policy_follows_the_weights_of_what_is_still_to_come():
    assert chosen([1, 1], [0, 0])[0] == 1
    assert chosen([1, 10], [0, 0])[2] == 1
    assert chosen([1, 1], [1, 0])[2] == 1
    assert chosen([-1, 0], [0, 0]) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.05)


def test_it_tries_a_harmless_action_first_until_it_has_tried_enough():
    assert chosen([1, 1], [0, 0], tried=4.0) == pytest.approx([0.15, 0.85, 0, 0], abs=0.03)
    assert chosen([1, 1], [0, 0], tried=5.0)[0] == 1


def test_the_gradient_in_16_bits_is_near_that_in_32():
    layer, x = dense.init(jax.random.key(0), 5, 3), jax.random.normal(jax.random.key(1), (12, 5))
    exact, quick = (
        jax.grad(lambda *given, f=f: jnp.sin(f(*given)).sum(), (0, 1))(layer, x)
        for f in (dense.apply, dense.apply_in_bfloat16)
    )
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=0.05), exact, quick)


def test_the_encoder_reads_every_part_of_an_observation():
    spec = {"a": Box((5, 2, 3), dtype=bool), "b": Box((1,), 0, 9), "c": Box(()), "d": Discrete(3)}
    obs = {"a": np.zeros((5, 5, 2, 3), bool), "b": np.zeros((5, 1)), "c": np.zeros(5)}
    obs["d"] = np.zeros(5, int)
    obs["a"][1, 0, 0, 1], obs["b"][2], obs["c"][3], obs["d"][4] = True, 1, 1e6, 2
    encoder = networks.cell_encoder(spec, width=16)
    features = jax.jit(lambda: encoder.apply(encoder.init(jax.random.key(0), obs), obs))()
    assert features.shape == (5, 16) and (abs(features[1:] - features[:1]).max(1) > 0.05).all()


def test_bad_input_is_refused():
    torso = networks.cell_encoder(Box((2,)))
    with pytest.raises(checks.UsageError, match="must be Discrete"):
        learners.all_goals_q(torso, optax.sgd(0.1), Box((1,)))
    with pytest.raises(checks.UsageError, match="trains itself"):
        agents.level(learners.all_goals_q(torso, optax.sgd(0.1), Discrete(2)), standardize=True)
