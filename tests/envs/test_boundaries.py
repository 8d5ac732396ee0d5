"""What every environment must do where one episode ends and the next begins."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from chex import assert_trees_all_close

from intrinsic_control import envs
from intrinsic_control.envs import batching
from intrinsic_control.types import Discrete

KEY = jax.random.key(0)


class Case(NamedTuple):
    make: Callable
    length: int | None
    """The time limit, or None for episodes that terminate, at times of their own."""
    steps: int = 20


def pool(task, **options):
    return functools.partial(envs.from_envpool, task, seed=0, **options)


def gymnax(name, **params):
    def make(num_envs):
        env, defaults = pytest.importorskip("gymnax").make(name)
        return envs.from_gymnax(env, num_envs=num_envs, params=defaults.replace(**params))

    return make


CASES = {
    "envpool-terminating": Case(pool("CartPole-v1"), None, 30),
    "envpool-overlap": Case(pool("CartPole-v1", overlap=True), None, 30),
    "envpool-atari": Case(pool("MontezumaRevenge-v5", max_episode_steps=6, noop_max=1), 6),
    "envpool-float64": Case(pool("HalfCheetah-v4", max_episode_steps=6), 6),
    "envpool-dict": Case(pool("FetchPush-v4", max_episode_steps=6), 6),
    "gymnax-terminating": Case(gymnax("CartPole-v1"), None, 30),
    "gymnax-truncating": Case(gymnax("Pendulum-v1", max_steps_in_episode=6), 6),
    "gymnasium": Case(functools.partial(envs.from_gymnasium, "CartPole-v1", seed=0), None, 30),
    "xminigrid": Case(
        functools.partial(envs.from_xminigrid, "MiniGrid-EmptyRandom-8x8", max_steps=6), 6
    ),
    "playground": Case(
        functools.partial(envs.from_playground, "CartpoleBalance", episode_length=6), 6
    ),
    "craftax": Case(functools.partial(envs.craftax_classic, max_steps=6), 6),
    "hook": Case(functools.partial(envs.hook_robot, action_repeat=2), 75, 152),
    "key-door": Case(functools.partial(envs.key_door, max_steps=6), 6),
    "arena": Case(functools.partial(envs.arena, action_repeat=4), 400, 810),
}


@functools.cache
def play(name, scanned=True):
    """The environment, and its timesteps from the reset on, under one constant action."""
    env = CASES[name].make(num_envs=4)
    action = jax.tree.map(jnp.ones_like, batching.zeros(env.action_spec, 4))
    keys = jax.random.split(KEY, CASES[name].steps)
    state, first = env.reset(KEY)
    if scanned:
        rest = jax.lax.scan(lambda state, key: env.step(key, state, action), state, keys)[1]
        return env, jax.tree.map(lambda one, many: np.concatenate([one[None], many]), first, rest)
    timesteps = [first]
    for key in keys:
        state, timestep = env.step(key, state, action)
        timesteps.append(timestep)
    return env, jax.tree.map(lambda *leaves: np.stack(leaves), *timesteps)


def differs(obs, other):
    """[T, B]: whether two observations differ anywhere."""
    leaves = jax.tree.map(lambda a, b: (a != b).reshape(*a.shape[:2], -1).any(-1), obs, other)
    return np.any(jax.tree.leaves(leaves), axis=0)


@pytest.fixture(
    params=[
        pytest.param(x, marks=[pytest.mark.slow] * (x in ("playground", "craftax"))) for x in CASES
    ]
)
def name(request):
    return request.param


def test_timesteps_follow_the_specs(name):
    env, steps = play(name)
    for spec, leaf in zip(*map(jax.tree.leaves, (env.observation_spec, steps.obs)), strict=True):
        shape, dtype = ((), np.int32) if isinstance(spec, Discrete) else (spec.shape, spec.dtype)
        assert (leaf.shape[1:], leaf.dtype) == ((4, *shape), dtype)
    assert steps.reward.dtype == np.float32
    assert steps.terminated.dtype == steps.truncated.dtype == bool
    assert not steps.done[0].any() and not steps.reward[0].any()


def test_the_final_observation_differs_exactly_where_an_episode_ends(name):
    steps = play(name)[1]
    assert (steps.done.sum(0) >= 2).all()
    np.testing.assert_array_equal(differs(steps.obs, steps.final_obs), steps.done)


def test_no_step_is_spent_on_a_reset(name):
    steps, length = play(name)[1], CASES[name].length
    if length:
        for truncated in steps.truncated.T:
            assert np.flatnonzero(truncated).tolist() == list(range(length, len(truncated), length))
        assert not steps.terminated.any()
    else:
        # CartPole pays for every step that it plays, starts upright and ends tilted.
        assert (steps.reward[1:][~steps.done[1:]] == 1).all() and not steps.truncated.any()
        assert (abs(steps.obs[steps.done]) <= 0.05).all()
        assert (abs(steps.final_obs[steps.done][:, 2]) > 0.2).all()


def test_a_python_loop_equals_a_scan(name):
    # Compiling a pure-JAX task into a loop may reorder its sums.
    tolerance = 0 if name.startswith("envpool") else 1e-3
    assert_trees_all_close(play(name, False)[1], play(name)[1], atol=tolerance, rtol=tolerance)
