import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

from intrinsic_control import agents, envs, experiment, learners, networks
from intrinsic_control.learners import squashed_gaussian
from intrinsic_control.learners.replay_learning import td_target
from intrinsic_control.types import Box, Discrete, Transition

KEY = jax.random.key(0)


def test_truncation_bootstraps_and_termination_does_not():
    steps = Transition(None, None, jnp.ones(2), None, jnp.array([False, True]), None)
    assert td_target(steps, jnp.full(2, 10.0), discount=0.9).tolist() == [10, 1]
    gradient = jax.grad(lambda value: td_target(steps, value, discount=0.9).sum())(jnp.ones(2))
    assert not gradient.any()
    with pytest.raises(ValueError, match=r"next_value \(2, 1\)"):
        td_target(steps, jnp.ones((2, 1)), discount=0.9)


def test_the_squashed_density_is_right_and_stays_finite():
    assert squashed_gaussian.log_jacobian(jnp.float32(20)) == pytest.approx(-38.6137, abs=1e-4)
    noise = np.linspace(-2, 2, 5)[:, None]
    action, log_density = squashed_gaussian.squash(np.tile([0.3, np.log(0.5)], (5, 1)), noise)

    def below(action):
        return stats.norm.cdf(np.arctanh(np.float64(action[:, 0])), 0.3, 0.5)

    slope = (below(action + 1e-3) - below(action - 1e-3)) / 2e-3
    np.testing.assert_allclose(log_density, np.log(slope), atol=2e-3)


def make(spec, **settings):
    actor, critic = networks.mlp((32, 32), 2), networks.mlp((32, 32), 1)
    return learners.sac(actor, critic, optax.adam(3e-3), action_spec=spec, **settings), critic


def probe(*, terminates):
    """One step per episode, which pays 1 − (action − 7)²/10 for an action in [0, 10]."""

    def step(key, state, action):
        reward = 1 - (action[0] - 7) ** 2 / 10
        return state, envs.Outcome(reward, jnp.bool(terminates), jnp.bool(not terminates), {})

    return envs.from_functions(
        reset=lambda key: jnp.ones(1),
        step=step,
        observe=lambda state: state,
        observation_spec=Box((1,)),
        action_spec=Box((1,), 0.0, 10.0),
        num_envs=8,
    )


@pytest.mark.parametrize(("terminates", "value"), [(True, 1.0), (False, 2.0)])
def test_sac_learns_the_best_action_and_its_value(terminates, value):
    env = probe(terminates=terminates)
    settings = {"target_step": 0.05, "initial_temperature": 0.02, "entropy_per_dimension": -1.5}
    sac, critic = make(env.action_spec, discount=0.5, **settings)
    trainer = experiment.trainer(env, agents.off_policy(env, sac, batch_size=64, capacity=4000))

    def actions(state):
        def act(key):
            return sac.policy.act(key, state.params, (), state.actor.timestep)[1]

        return jax.vmap(act)(jax.random.split(KEY, 200))

    state = jax.jit(trainer.init)(KEY)
    assert actions(state).mean() == pytest.approx(5, abs=0.3)
    state = jax.jit(trainer.advance)(KEY, state, 2000)
    assert actions(state).mean() == pytest.approx(7, abs=0.3)
    assert actions(state).std() == pytest.approx(0.27, abs=0.1)  # An entropy of −1.5, times 5.
    best = critic.apply(
        state.agent_state.learner.critics[0], jnp.ones((1, 1)), jnp.full((1, 1), 0.4)
    )
    assert best[0, 0] == pytest.approx(value, abs=0.08)


@pytest.mark.parametrize(
    ("spec", "message"), [(Discrete(3), "continuous"), (Box((1,)), "finite bounds")]
)
def test_unfit_actions_are_refused(spec, message):
    with pytest.raises(ValueError, match=message):
        make(spec)
