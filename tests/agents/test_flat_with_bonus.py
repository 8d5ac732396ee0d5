import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import agents, bonuses, envs, experiment, learners, networks
from intrinsic_control.types import Bonus, Box, Discrete

KEY = jax.random.key(0)
ENV = envs.from_functions(
    reset=lambda key: jnp.ones(1),
    step=lambda key, x, action: (x, envs.Outcome(x[0], jnp.bool(True), jnp.bool(False), {})),
    observe=lambda x: x,
    observation_spec=Box((1,)),
    action_spec=Discrete(2),
    num_envs=4,
)
TWO = Bonus(lambda *_: (), lambda state, steps: 2 + 0 * steps.reward, lambda *_: ((), {}))


def values(head, discount, **settings):
    """After training where each episode is one step, which pays 1 and a bonus of 2."""
    a2c = learners.a2c(optax.adam(optax.linear_schedule(0.05, 0.0, 400)), discount=discount)
    agent = agents.flat(head, a2c, bonus=TWO, unroll_length=4, **settings)
    trainer = experiment.trainer(ENV, agent)

    @jax.jit
    def train():
        state = trainer.advance(KEY, trainer.init(KEY), 400)
        return agent.policy.act(KEY, state.params, state.actor.carry, state.actor.timestep)

    return train()[2][0].value[0]


@pytest.mark.parametrize(
    ("head", "episodic", "expected"),
    [
        (networks.mlp_policy(2, (8,)), True, 3),
        (networks.mlp_policy(2, (8,), num_values=2), True, [1, 2]),
        (networks.lstm_policy(2, width=8, num_values=2), False, [1, 2 / (1 - 0.5)]),
    ],
)
def test_each_value_learns_its_own_return(head, episodic, expected):
    discount = jnp.array([0.9, 0.5]) if np.ndim(expected) else 0.9
    found = values(head, discount, episodic_bonus=episodic)
    np.testing.assert_allclose(found, expected, atol=0.05)


def test_returns_across_episodes_need_a_second_value():
    with pytest.raises(ValueError, match="num_values=2"):
        values(networks.mlp_policy(2), 0.9, episodic_bonus=False)


def test_a_restart_clears_episodic_memory():
    agent = agents.flat(
        networks.mlp_policy(2), learners.a2c(optax.sgd(0)), bonus=bonuses.episodic_counts()
    )
    state = jax.jit(experiment.trainer(ENV, agent).init)(KEY)
    counts = state.agent_state.bonus
    midway = counts._replace(memory=counts.memory._replace(stored=counts.memory.stored + 5))
    after = agent.restart(
        state.agent_state._replace(bonus=midway), state.params, state.actor.timestep
    )
    assert not after.bonus.memory.stored.any() and after.bonus.moments.weight == 0
