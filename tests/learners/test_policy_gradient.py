import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import checks, learners
from intrinsic_control._core.actor_critic import Choice, Experience
from intrinsic_control._core.distributions import Categorical

KEY = jax.random.key(0)


def batch(reward, *, old_probability=0.5, **fields):
    """Steps that all took action 0 of a two-armed policy, and valued their state at 0."""
    reward = jnp.array(reward, float)
    zeros, never = jnp.zeros(reward.shape), jnp.zeros(reward.shape, bool)

    def predict(params, obs, choices, activations):
        logits = jnp.stack([obs + params["logit"], obs], axis=-1)
        return Categorical(logits), obs + params["value"]

    choices = Choice(never.astype(int), zeros + np.log(old_probability), zeros, (), *[zeros] * 4)
    steps = Experience(
        jax.tree_util.Partial(predict),
        zeros,
        choices,
        None,
        reward,
        zeros,
        never,
        never,
        zeros + 1,
        ~never,
    )
    return steps._replace(**{name: jnp.array(value) for name, value in fields.items()})


def descend(learner, steps, logit=0.0):
    params = {"logit": jnp.float32(logit), "value": jnp.float32(0)}
    return jax.jit(learner.update)(KEY, learner.init(KEY, params, steps), params, steps)[1]


def ppo(**settings):
    settings = {"epochs": 1, "minibatches": 1, "standardize_advantages": False, **settings}
    return learners.ppo(optax.sgd(1.0), **settings)


@pytest.mark.parametrize("learner", [learners.a2c(optax.sgd(1.0), discount=0.9), ppo(discount=0.9)])
def test_one_step_has_the_worked_value(learner):
    # R = 1 + 0.9 · 10; the logit moves by R · (1 − π), and the value by 2 · 0.25 · R.
    params = descend(learner, batch([[1]], next_value=[[10.0]], truncated=[[True]]))
    np.testing.assert_allclose([params["logit"], params["value"]], [5, 5], rtol=1e-6)


def test_entropy_pulls_towards_even_odds():
    params = descend(learners.a2c(optax.sgd(1.0), entropy_weight=1.0), batch([[0]]), logit=1.0)
    np.testing.assert_allclose(params["logit"], 1 - 0.196612, rtol=1e-5)  # dH/dx = −x π (1 − π)


def test_the_log_barrier_still_pulls_where_entropy_no_longer_does():
    learner = learners.a2c(optax.sgd(1.0), entropy_weight=1.0, log_barrier_weight=1.0)
    params = descend(learner, batch([[0]]), logit=30.0)
    np.testing.assert_allclose(params["logit"], 29.5, rtol=1e-6)  # Its slope is π − ½.


@pytest.mark.parametrize(("advantage", "expected"), [(1, 0.0), (-1, -1.0)])
def test_ppo_clips_only_a_ratio_that_has_moved_the_right_way(advantage, expected):
    params = descend(ppo(), batch([[advantage]], old_probability=0.25))
    np.testing.assert_allclose(params["logit"], expected, atol=1e-6)


def test_ppo_visits_every_environment_once_an_epoch():
    learner = ppo(epochs=3, minibatches=4, value_weight=1e-5)
    value = descend(learner, batch([[1, 10, 100, 1000]]))["value"]
    np.testing.assert_allclose(value, 3 * 2e-5 * 1111, rtol=5e-4)


def test_masked_steps_teach_nothing():
    learner = learners.a2c(optax.sgd(1.0), discount=0.5)
    padded = batch([[1], [99]], next_value=[[2.0], [99.0]], mask=[[True], [False]])
    assert descend(learner, padded) == descend(learner, batch([[1]], next_value=[[2.0]]))
    unchanged = descend(ppo(standardize_advantages=True), batch([[5]], mask=[[False]]))
    assert unchanged == {"logit": 0, "value": 0}


def test_hyperparameters_can_be_swept():
    def value(discount):
        steps = batch([[0]], next_value=[[2.0]])
        return descend(learners.a2c(optax.sgd(1.0), discount=discount), steps)["value"]

    assert jax.vmap(value)(jnp.array([0.25, 1.0])).tolist() == [0.25, 1.0]


def test_bad_input_is_named():
    with pytest.raises(checks.UsageError, match=r"minibatches \(2\) must divide"):
        descend(ppo(minibatches=2), batch([[1, 1, 1]]))
    with pytest.raises(checks.UsageError, match="gae_lambda"):
        learners.a2c(optax.sgd(1.0), gae_lambda=2)
