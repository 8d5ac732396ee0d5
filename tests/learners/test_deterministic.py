import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import learners
from intrinsic_control.types import Box, Discrete, Network, TimeStep, Transition

KEY = jax.random.key(0)
SPEC = Box((1,), 0.0, 10.0)
# The actor's output is its parameter, and the critic's value is slope · action + level.
ACTOR = Network(lambda key, x: jnp.zeros(()), lambda p, x: jnp.full((len(x), 1), p))
CRITIC = Network(lambda key, x, a: jnp.zeros(2), lambda p, x, a: p[0] * a + p[1])
BATCH = Transition(
    jnp.ones((2, 1)),
    jnp.full((2, 1), 7.5),
    jnp.ones(2),
    jnp.ones((2, 1)),
    jnp.array([False, True]),
    jnp.array([True, False]),
)


def started(algorithm, *critics):
    state = algorithm.learner.init(KEY, jnp.zeros(()), BATCH)
    critics = tuple(map(jnp.array, critics))
    return state._replace(critics=critics, targets=(jnp.zeros(()), critics))


def test_one_ddpg_step_matches_a_calculation_by_hand():
    ddpg = learners.ddpg(
        ACTOR, CRITIC, optax.sgd(0.1), action_spec=SPEC, discount=0.9, target_step=0.5
    )
    state, actor, metrics = ddpg.learner.update(KEY, started(ddpg, [2.0, 10.0]), 0.0, BATCH)
    # The targets are 10 (truncated) and 1 (terminated), and both values are 2 · 0.5 + 10.
    assert metrics["target_value"] == 5.5 and metrics["critic_loss"] == (1 + 100) / 2
    np.testing.assert_allclose(state.critics[0], [2 - 0.55, 10 - 1.1], rtol=1e-6)
    assert actor == pytest.approx(0.145)
    assert state.targets[0] == pytest.approx(0.0725)
    np.testing.assert_allclose(state.targets[1][0], [1.725, 9.45], rtol=1e-6)


def test_td3_takes_the_lower_critic_clips_and_delays_the_actor():
    settings = {"action_spec": SPEC, "discount": 0.9, "value_range": (2.0, 100.0)}
    td3 = learners.td3(ACTOR, CRITIC, optax.sgd(0.1), **settings)
    start = started(td3, [0.0, 20.0], [0.0, 10.0])
    state, actor, metrics = td3.learner.update(KEY, start, jnp.zeros(()), BATCH)
    assert metrics["target_value"] == (10 + 2) / 2
    assert actor == 0 and (state.targets[1][0] == start.targets[1][0]).all()
    state, actor, _ = td3.learner.update(KEY, state, actor, BATCH)
    assert actor < 0 and (state.targets[1][0] != start.targets[1][0]).all()


def test_exploration_is_centred_within_the_bounds_and_greedy_has_none():
    ddpg = learners.ddpg(ACTOR, CRITIC, optax.sgd(1), action_spec=SPEC, random_share=0.3)
    timestep = TimeStep(jnp.ones((20_000, 1)), *[None] * 5)
    actions = np.asarray(ddpg.policy.act(KEY, 0.0, (), timestep)[1])
    assert actions.mean() == pytest.approx(5, abs=0.05) and 0 <= actions.min() < actions.max() <= 10
    assert np.mean(abs(actions - 5) > 2.5) == pytest.approx(0.15, abs=0.01)
    assert (ddpg.greedy.act(KEY, 0.0, (), timestep)[1] == 5).all()


def test_standardized_learners_do_not_mind_the_units():
    actor = Network(lambda key, x: jnp.ones((2, 1)), lambda p, x: x @ p)
    ddpg = learners.standardized(learners.ddpg(actor, CRITIC, optax.sgd(0.1), action_spec=SPEC))

    def action(obs):
        batch = BATCH._replace(obs=obs, next_obs=obs)
        params = ddpg.policy.init(KEY, TimeStep(obs, *[None] * 5))
        params = ddpg.learner.update(KEY, ddpg.learner.init(KEY, params, batch), params, batch)[1]
        return ddpg.best_action(params, obs)

    obs = jnp.array([[1.0, 2.0], [3.0, 7.0]])
    np.testing.assert_allclose(action(obs), action(100 * obs - 40), rtol=1e-4)
    assert action(obs)[0] < 1 < 9 < action(obs)[1]


def test_discrete_actions_are_refused():
    with pytest.raises(ValueError, match="continuous"):
        learners.ddpg(ACTOR, CRITIC, optax.sgd(1), action_spec=Discrete(3))
