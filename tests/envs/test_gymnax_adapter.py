from collections import OrderedDict

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import envs
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs.batching import zeros
from intrinsic_control.types import Discrete

gymnax = pytest.importorskip("gymnax")
wrappers = pytest.importorskip("gymnax.wrappers")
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


def play(env, steps):
    action, keys = zeros(env.action_spec, env.num_envs), jax.random.split(KEY, steps)
    run = jax.jit(
        lambda: jax.lax.scan(lambda s, k: env.step(k, s, action), env.reset(KEY)[0], keys)
    )
    return jax.device_get(run()[1])


@pytest.mark.parametrize(
    "name",
    [
        *["Pendulum-v1", "Breakout-MinAtar", "Catch-bsuite", "MemoryChain-bsuite"],
        *["FourRooms-misc", "MetaMaze-misc", "GaussianBandit-misc"],
    ],
)
def test_each_family_keeps_its_specs_and_its_limit(name):
    env = envs.from_gymnax(name, num_envs=8, max_steps_in_episode=4e0)
    steps, spec = play(env, 4), env.observation_spec
    assert (steps.obs.shape, steps.obs.dtype) == ((4, 8, *spec.shape), spec.dtype)
    assert (spec.low <= steps.final_obs).all() and (steps.final_obs <= spec.high).all()
    assert steps.reward.shape == (4, 8) and steps.reward.dtype == jnp.float32
    assert steps.truncated[3].any() and not steps.truncated[:3].any()


class Scaled(wrappers.purerl.GymnaxWrapper):
    def __init__(self, env, obs_scale=1):
        super().__init__(env)
        self.obs_scale = obs_scale

    def step(self, key, state, action, params=None):
        obs, state, reward, *rest = self._env.step(key, state, action, params)
        return self.obs_scale * obs, state, 0.1 * reward, *rest


def test_a_wrappers_step_is_used():
    inner, params = gymnax.make("CartPole-v1")
    env = wrappers.LogWrapper(Scaled(wrappers.FlattenObservationWrapper(inner)))
    env = wrappers.compat.LegacyStepAPIWrapper(wrappers.purerl.StickyActionWrapper(env, 0.25))
    steps = play(
        envs.from_gymnax(env, num_envs=2, params=params.replace(max_steps_in_episode=3)), 7
    )
    np.testing.assert_allclose(steps.reward, 0.1)
    assert np.flatnonzero(steps.truncated[:, 0]).tolist() == [2, 5] and not steps.terminated.any()
    np.testing.assert_array_equal((steps.obs != steps.final_obs).any(-1), steps.done)
    np.testing.assert_allclose(steps.info["returned_episode_returns"][2:], 0.3)
    with pytest.raises(ValueError, match='not info\\["final_observation"\\]'):
        envs.from_gymnax(Scaled(inner, obs_scale=2), num_envs=2)


def test_dicts_and_tuples_of_spaces():
    spaces = gymnax.environments.spaces

    class Parts(type(gymnax.make("CartPole-v1")[0])):
        def get_obs(self, state, params=None, key=None):
            return OrderedDict(b=(state.time, state.x), a=state.x)

        def observation_space(self, params):
            number = spaces.Box(-5, 5, ())
            return spaces.Dict({"a": number, "b": spaces.Tuple([spaces.Discrete(501), number])})

    env = envs.from_gymnax(Parts(), num_envs=1)
    assert env.observation_spec["b"][0] == Discrete(501)
    assert jax.tree.structure(env.observation_spec) == jax.tree.structure(play(env, 1).obs)


@pytest.mark.parametrize(
    ("name", "options"),
    [("DeepSea-bsuite", {"size": 0}), ("CartPole-v1", {"gravity": "x"})]
    + [("CartPole-v1", x) for x in ({"gravity": [1, 2]}, {"max_steps_in_episode": 0}, {"g": 1})],
)
def test_bad_options_are_named_in_one_line(name, options):
    with pytest.raises(UsageError, match=min(options)) as raised:
        envs.from_gymnax(name, num_envs=1, **options)
    assert "\n" not in str(raised.value)


def test_an_unknown_name_lists_the_nearest_first():
    with pytest.raises(ValueError, match="name_or_env is 'CartPole'; choose from CartPole-v1"):
        envs.from_gymnax("CartPole", num_envs=1)


@pytest.mark.parametrize("name", ["Catch-bsuite", "Pendulum-v1"])
def test_gymnaxs_own_picture_follows_the_state(name):
    env = envs.from_gymnax(name, num_envs=2)
    first, second = (env.picture(env.reset(jax.random.key(x))[0], {}) for x in (0, 3))
    assert first.dtype == np.uint8 and first.shape[2] == 3 and (first != second).any()
