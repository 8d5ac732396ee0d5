"""Simulators whose episode has ended cost an evaluation nothing."""

from dataclasses import replace

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from chex import assert_trees_all_equal

from intrinsic_control import envs, experiment
from intrinsic_control.types import Policy

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


class Countdown(gymnasium.Env):
    """Shows its length and the time in frames, and pays the action."""

    observation_space = gymnasium.spaces.Box(0, 255, (64, 64, 2), np.uint8)
    action_space = gymnasium.spaces.Discrete(1000)

    def __init__(self, length, steps):
        self.length, self.steps = length, steps

    def frame(self):
        return np.broadcast_to(np.uint8([self.length, self.time]), (64, 64, 2))

    def reset(self, **_):
        self.time = 0
        return self.frame(), {}

    def step(self, action):
        self.time += 1
        self.steps.append(self.length)
        return self.frame(), action, self.time == self.length, False, {}


def countdowns(lengths, steps):
    made = (Countdown(length, steps) for length in lengths)
    return envs.from_gymnasium(lambda: next(made), num_envs=len(lengths), seed=0)


def summing(acted, offset=lambda count: 0):
    """Its action is the sum of the lengths that it has been shown."""

    def act(key, params, carry, timestep):
        jax.debug.callback(lambda: acted.append(len(carry)))
        carry += timestep.obs[:, 0, 0, 0]
        return carry, carry + offset(len(carry)), ()

    return Policy(None, lambda key, params, timestep: jnp.zeros(len(timestep.reward), int), act)


def test_neither_simulators_nor_the_policy_work_for_finished_games():
    lengths, steps, acted = np.random.default_rng(0).permutation([1] * 12 + [2] * 8 + [9]), [], []
    env = countdowns(lengths, steps)
    for _ in range(2):  # A reset wakes them all.
        steps.clear(), acted.clear()
        results = jax.device_get(experiment.evaluate(KEY, env, summing(acted), (), compact=True))
        jax.effects_barrier()
        np.testing.assert_array_equal(results.length, lengths)
        np.testing.assert_array_equal(results.episode_return, lengths**2 * (lengths + 1) // 2)
        assert len(steps) == lengths.sum() and sum(acted) == 24 + 16 + 7 * 8


def test_by_default_a_policy_acts_for_the_whole_batch():
    lengths, offsets = np.arange(20) % 2 + 1, jnp.arange(20)
    policy = summing([], jnp.arange)
    results = experiment.evaluate(KEY, countdowns(lengths, []), policy, ())
    expected = lengths**2 * (lengths + 1) // 2 + lengths * offsets
    np.testing.assert_array_equal(results.episode_return, expected)


def test_only_wrappers_that_keep_the_order_retire_simulators():
    def flipped(found):
        return found[0], jax.tree.map(lambda leaf: leaf[::-1], found[1])

    env = countdowns([1, 2, 3, 4], [])
    wrapped = replace(
        env,
        reset=lambda key: flipped(env.reset(key)),
        step=lambda key, state, action: flipped(env.step(key, state, action[::-1])),
    )
    assert experiment.evaluate(KEY, wrapped, summing([]), ()).length.tolist() == [4, 3, 2, 1]
    assert envs.with_skills(env, 2).retire and not envs.with_skills(wrapped, 2).retire


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("CartPole-v1", {"overlap": True}),
        ("Breakout-v5", {"max_episode_steps": 200, **envs.STANDARD_ATARI}),
    ],
)
def test_retiring_changes_no_result_of_envpool(task, options):
    def act(key, params, carry, timestep):
        return carry, jax.random.randint(key, (6,), 0, actions), ()

    made = [envs.from_envpool(task, num_envs=6, seed=0, **options) for _ in range(2)]
    actions, policy = made[0].action_spec.num_values, Policy(None, lambda *_: (), act)
    retiring = experiment.evaluate(KEY, made[0], policy, ())
    assert len(set(retiring.length.tolist())) > 2
    assert_trees_all_equal(
        retiring, experiment.evaluate(KEY, replace(made[1], retire=None), policy, ())
    )


def test_a_retired_environment_is_cut_off_in_each_step():
    env = countdowns([5, 5], [])
    state, action = env.reset(KEY)[0], np.array([3, 4])
    state = env.step(KEY, state, action)[0]
    env.retire(jnp.array([True, False]))
    timestep = env.step(KEY, state, action)[1]
    assert timestep.reward.tolist() == [0, 4] and timestep.truncated.tolist() == [True, False]
