import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import envs
from intrinsic_control.envs.batching import zeros
from intrinsic_control.types import Discrete

gymnax = pytest.importorskip("gymnax")
KEY = jax.random.key(0)


def test_steps_match_gymnax_up_to_the_final_observation():
    env = envs.from_gymnax("cartpole-V1", num_envs=1)
    reference, params = gymnax.make("CartPole-v1")
    assert env.action_spec == Discrete(2)
    state, timestep = env.reset(KEY)
    own = jax.tree.map(lambda leaf: leaf[0], state[1])
    while not timestep.done[0]:
        state, timestep = env.step(KEY, state, np.ones(1, np.int64))
        _, own, reward, terminated, _, info = reference.step(KEY, own, 1, params)
        np.testing.assert_allclose(timestep.final_obs[0], info["final_observation"], atol=1e-5)
        assert (timestep.reward[0], timestep.terminated[0]) == (reward, terminated)
    assert np.abs(timestep.obs).max() <= 0.05 < np.abs(timestep.final_obs).max()


@pytest.mark.parametrize("name", ["Pendulum-v1", "Breakout-MinAtar", "DeepSea-bsuite"])
def test_environments_scan_with_the_shapes_of_their_specs(name):
    env = envs.from_gymnax(gymnax.make(name)[0], num_envs=2)
    action = zeros(env.action_spec, 2)
    keys = jax.random.split(KEY, 3)
    _, steps = jax.lax.scan(
        lambda state, key: env.step(key, state, action), env.reset(KEY)[0], keys
    )
    assert steps.obs.shape == (3, 2, *env.observation_spec.shape)
    assert steps.reward.shape == (3, 2) and steps.reward.dtype == jnp.float32


def test_an_unknown_name_lists_the_nearest_first():
    with pytest.raises(ValueError, match="name_or_env is 'CartPole'; choose from CartPole-v1"):
        envs.from_gymnax("CartPole", num_envs=1)
