import functools
from collections import OrderedDict

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from intrinsic_control import bonuses, envs, networks
from intrinsic_control.interop import AddBonus, NumpyBonus
from intrinsic_control.types import Bonus

VECTOR, ACTIONS = spaces.Box(0, 255, (3,)), spaces.Discrete(2)


class Counter(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 9, (1,)), ACTIONS

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {"luck": -1.0}

    def step(self, action):
        self.time += 1
        info = {"luck": self.np_random.random()}
        return np.float32([self.time]), 1.0, False, self.time == self.length, info


def tally(traces=None):
    """Counts the pairs of observations that it learns from, and scores 10 s + s′."""

    def pairs(steps):
        return (10 * steps.obs + steps.next_obs)[..., 0]

    def update(key, counts, steps, mask):
        if traces is not None:
            traces.append(mask.shape)
        counts = counts.at[pairs(steps).astype(int)].add(mask)
        return counts, {"total": counts.sum()}

    return Bonus(lambda key, steps: jnp.zeros(100), lambda counts, steps: pairs(steps), update)


def play(env, mode, steps):
    env.reset(seed=0)
    for _ in range(steps):
        _, reward, _, truncated, info = env.step(np.zeros(env.num_envs, int))
        if mode == AutoresetMode.DISABLED and truncated.any():
            env.reset(options={"reset_mask": truncated})
        yield reward, info


def counters(mode):
    makers = [functools.partial(Counter, length) for length in (3, 2)]
    return SyncVectorEnv(makers, autoreset_mode=mode, copy=False)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_reset_is_scored_or_learned_from(mode, tmp_path):
    inner, _ = counters(mode), counters(AutoresetMode.SAME_STEP)  # They share their metadata.
    env = AddBonus(inner, tally(), weight=0.5)
    rewards, infos = zip(*play(env, mode, 6), strict=True)
    scores = np.array([info["bonus"] for info in infos])
    idle = [0] * (mode == AutoresetMode.NEXT_STEP)
    assert scores.T.tolist() == [(2 * [1, 12, 23, *idle])[:6], (3 * [1, 12, *idle])[:6]]
    np.testing.assert_array_equal(rewards, (scores > 0) + 0.5 * scores)
    env.bonus.save(tmp_path / "state")
    counts = np.load(tmp_path / "state")["1"]
    np.testing.assert_array_equal(
        counts, np.bincount(scores[scores > 0].astype(int), minlength=100)
    )


@pytest.mark.parametrize("mode", AutoresetMode)
def test_episodic_memory_is_cleared_by_ends_and_by_resets(mode):
    env = AddBonus(counters(mode), bonuses.episodic_counts(capacity=8), weight=1.0)
    scores = [info["bonus"] for steps in (2, 7) for _, info in play(env, mode, steps)]
    assert set(np.ravel(scores)) - {0} == {1}  # No state recurs within an episode.


def test_batches_of_any_size_compile_few_shapes_and_padding_counts_for_nothing():
    traces = []
    bonus = NumpyBonus(tally(traces), Counter.observation_space, ACTIONS, num_envs=3)
    for size in range(1, 41):
        step = np.ones((size, 1)), np.zeros(size), np.full((size, 1), 2), np.zeros(size)
        assert bonus.score(*step).tolist() == [12] * size
        assert bonus.update(*step)["total"] == size * (size + 1) / 2
    assert sorted(traces) == [(1,), (2,), (3,), (4,), (8,), (16,), (32,), (64,)]


def steps(shape, seed=0):
    obs = np.random.default_rng(seed).integers(0, 256, (6, 2, *shape), np.uint8)
    return obs[:-1], np.zeros((5, 2), int), obs[1:], np.zeros((5, 2), bool)


def test_types_and_channel_orders_agree():
    def make(shape, **settings):
        frames = spaces.Box(0, 255, shape, np.uint8)
        return NumpyBonus(bonuses.re3(capacity=8), frames, ACTIONS, num_envs=2, **settings)

    obs, action, next_obs, done = steps((16, 16, 3))
    scores = make((16, 16, 3), channels="last").score(obs, action, next_obs, done)
    first = make((3, 16, 16), channels="First")
    assert scores.shape == (5, 2) and scores.min() > 0
    for convert in (np.float64, jnp.float32):
        before, after = (convert(np.moveaxis(x, -1, 2)) for x in (obs, next_obs))
        np.testing.assert_allclose(first.score(before, action, after, done), scores, rtol=1e-4)
    with pytest.raises(ValueError, match=r"expected \(5, 2, 3, 16, 16\)"):
        first.score(obs, action, next_obs, done)
    with pytest.raises(ValueError, match="channels="):
        make((3, 16, 16))
    with pytest.raises(ValueError, match=r"expected shape is \(3, 16, 16\)"):
        make((16, 16, 3), channels="first")


def test_a_saved_bonus_goes_on_as_it_would_have_and_bad_input_changes_nothing(tmp_path):
    make = functools.partial(NumpyBonus, bonuses.rnd(batch_size=4), VECTOR, ACTIONS, num_envs=2)
    one, other, file = make(), make(seed=1), tmp_path / "rnd.npz"
    obs, action, next_obs, done = data = steps((3,))
    one.update(*data)
    one.save(file)
    other.load(file)
    with pytest.raises(ValueError, match="next_obs holds NaN"):
        other.update(obs, action, next_obs * np.nan, done)
    with pytest.raises(ValueError, match=r"action must be integers in \[0, 2\)"):
        other.update(obs, action + 2, next_obs, done)
    assert one.update(*data) == other.update(*data)
    np.testing.assert_array_equal(one.score(*data), other.score(*data))

    with pytest.raises(ValueError, match="holds another bonus"):
        NumpyBonus(tally(), VECTOR, ACTIONS, num_envs=2).load(file)
    np.savez(file, pickled=np.array([{}]))
    with pytest.raises(ValueError, match="no saved bonus"):
        other.load(file)


def test_ones_own_gymnasium_environment_resets_in_the_same_step():
    def luck_and_steps(seed):
        env = envs.from_gymnasium(lambda: Counter(3), num_envs=2, seed=seed, info=("luck",))
        key, actions = jax.random.key(0), jnp.zeros((4, 2), int)
        return jax.lax.scan(lambda state, a: env.step(key, state, a), env.reset(key)[0], actions)[1]

    played, again, other = map(luck_and_steps, (0, 0, 1))
    assert played.obs[:, 0, 0].tolist() == [1, 2, 0, 1]
    assert played.final_obs[:, 0, 0].tolist() == [1, 2, 3, 1]
    assert played.info["luck"].min() > 0 and (played.info["luck"] == again.info["luck"]).all()
    assert not np.isin(played.info["luck"], other.info["luck"]).any()
    with pytest.raises(ValueError, match="CartPol"):
        envs.from_gymnasium("CartPol-v1", num_envs=1, seed=0)


def test_ordered_dicts_discrete_observations_and_tuples_of_actions_are_taken():
    def make():
        env = gymnasium.wrappers.TransformObservation(
            Counter(2),
            lambda obs: OrderedDict(cell=int(obs[0])),
            spaces.Dict(cell=spaces.Discrete(3)),
        )
        return gymnasium.wrappers.TransformAction(env, lambda _: 0, spaces.Tuple([ACTIONS, VECTOR]))

    last_cell = Bonus(
        lambda *_: (), lambda _, steps: steps.next_obs["cell"][:, 2], lambda *_: ((), {})
    )
    env = AddBonus(SyncVectorEnv([make] * 2, autoreset_mode="SameStep"), last_cell, weight=1.0)
    env.reset()
    assert [env.step(env.action_space.sample())[1][0] for _ in range(3)] == [1, 2, 1]
    env.reset()
    ours, key = envs.from_gymnasium(make, num_envs=2, seed=0), jax.random.key(0)
    state, action = ours.reset(key)[0], envs.zeros(ours.action_spec, 2)
    played = jax.lax.scan(lambda state, _: ours.step(key, state, action), state, length=3)[1]
    assert played.final_obs["cell"][:, 0].tolist() == [1, 2, 1]


@pytest.mark.parametrize("name", ["rnd", "re3"])
def test_one_pass_equals_a_score_and_then_an_update(name):
    space, random = spaces.Box(0, 255, (2, 48, 48), np.uint8), np.random.default_rng(0)
    make = functools.partial(getattr(bonuses, name), encoder=networks.observation_encoder(4))
    one, two = (NumpyBonus(make(), space, ACTIONS, num_envs=2, channels="first") for _ in range(2))
    for _ in range(3):
        obs = random.integers(256, size=(4, 2, *space.shape), dtype=np.uint8)
        steps = obs[:-1], np.zeros((3, 2), int), obs[1:], random.random((3, 2)) < 0.2
        expected = two.score(*steps)
        two.update(*steps)
        np.testing.assert_allclose(one.score_and_update(*steps), expected, 1e-4)
    assert expected.min() > 0


def test_one_pass_refuses_to_count_hidden_steps_as_visits():
    bonus = NumpyBonus(bonuses.episodic_counts(), VECTOR, ACTIONS, num_envs=1)
    obs, flags = np.ones((2, 1, 3)), np.array([[False], [True]])
    with pytest.raises(ValueError, match="hidden steps"):
        bonus.score_and_update(obs, flags.astype(int), obs, flags, mask=flags)
