import gymnasium
import jax
import numpy as np
import pytest

from intrinsic_control import bonuses, interop
from intrinsic_control.types import Transition

KEY = jax.random.key(0)
ONE = bonuses.stateless(lambda step: 1.0)


def weight_after(rewards, mask=None):
    rewards = np.float32(rewards)
    steps = Transition(rewards, rewards, rewards, rewards, rewards > 9e9, rewards > 9e9)
    bonus = bonuses.auto_weighted(ONE, name="one")
    state, metrics = bonus.update(KEY, bonus.init(KEY, steps), steps, mask)
    assert metrics == {"weight": pytest.approx(0.003), "one/score": 1}
    return float(bonus.score(state, steps)[0])


def test_costs_and_masked_or_broken_rewards_are_no_pay():
    assert weight_after([0, -50, np.nan, np.inf, 7], np.arange(5) < 4) == pytest.approx(0.003)


@pytest.mark.parametrize("prize", [1e-3, 1.0, 500.0])
def test_it_has_the_scale_of_the_task_and_yields_as_that_pays(prize):
    def paid_every(period):
        return weight_after(prize * (np.arange(20_000) % period == 0)) / prize

    # These steps count for half of the income.
    assert paid_every(500) == pytest.approx(0.003 / 2, rel=1e-4)
    assert paid_every(1) == pytest.approx(0.003 / 501, rel=1e-4)


def test_one_freak_reward_does_not_set_the_scale():
    mean = 1 + 999 / 20_000
    assert weight_after([1000] + [1] * 19_999) == pytest.approx(0.003 * 10 * mean / 51, rel=1e-4)


def test_an_off_policy_agent_behind_a_normalizer_stores_the_weight_of_the_raw_rewards():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    inner = vec_env.VecNormalize(vec_env.DummyVecEnv([lambda: gymnasium.make("CartPole-v1")]))
    env = interop.AddBonus(inner, ONE)
    env.reset()
    assert env.step(np.zeros(1, int))[1] == pytest.approx(10 + 0.03 / 1.05, rel=1e-5)
    assert inner.get_original_reward() == pytest.approx(1 + 0.003 / 1.05, rel=1e-5)


@pytest.mark.parametrize("vector", [False, True])
def test_a_wrapper_follows_the_same_rule_until_it_is_given_a_weight(vector):
    task = (gymnasium.make_vec if vector else gymnasium.make)("CartPole-v1")
    env = interop.AddBonus(task, ONE)
    env.reset(seed=0)
    for _ in range(3):
        reward = env.step(env.action_space.sample())[1]
    assert reward - 1 == pytest.approx(weight_after([1, 1, 1]), rel=1e-3)
    assert env.weight == pytest.approx(0.003 / 1.15, rel=1e-3)
    env.weight = 2.0
    assert env.step(env.action_space.sample())[1] == 3
    with pytest.raises(ValueError, match="weight is 'high'"):
        interop.AddBonus(task, ONE, weight="high")
    with pytest.raises(ValueError, match="never sees"):
        interop.AddBonus(task, bonuses.auto_weighted(ONE))
