import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import experiment, options
from intrinsic_control.envs import batching
from intrinsic_control.types import Box, Discrete, Policy

ECHO = batching.from_functions(
    reset=lambda key: jnp.int32(0),
    step=lambda key, _, action: (action, batching.Outcome(0 * action, action < 0, action < 0, {})),
    observe=lambda action: jax.nn.one_hot(action, 4),
    observation_spec=Box((4,)),
    action_spec=Discrete(4),
    num_envs=200,
)


def scripted(choose):
    return Policy(None, lambda *_: (), lambda key, _, carry, step: (carry, choose(key, step), ()))


def half_obedient(key, step):
    obey_key, other_key = jax.random.split(key)
    other = jax.random.randint(other_key, (200,), 0, 4)
    return jnp.where(jax.random.bernoulli(obey_key, 0.5, (200,)), step.obs["goal"], other)


def always_zero(key, step):
    return jnp.zeros(200, int)


@pytest.mark.parametrize(
    ("worker", "commanded", "otherwise", "ratio"),
    [(half_obedient, [5 / 8] * 4, [1 / 8] * 4, 5), (always_zero, [1, 0, 0, 0], [1, 0, 0, 0], 1)],
)
def test_a_manager_cannot_flatter_its_worker(worker, commanded, otherwise, ratio):
    policy = options.call_and_return(
        manager=scripted(always_zero), worker=scripted(worker), terminate=options.after(2)
    )
    steering = experiment.measure_steering(
        jax.random.key(0),
        ECHO,
        policy,
        {"encoder": {}, "manager": {}, "worker": {}},
        goal_rewards=lambda step: step.next_obs,
        steps=100,
    )
    np.testing.assert_allclose(steering, [commanded, otherwise], atol=0.03)
    np.testing.assert_allclose(steering.ratio, ratio, rtol=0.05)
