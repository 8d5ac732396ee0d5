"""Offsets, scales, NaN, long runs and long rollouts."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import (
    agents,
    bonuses,
    encoding,
    envs,
    experiment,
    learners,
    networks,
    replay,
    rewards,
    subgoals,
    task_graphs,
    trees,
)
from intrinsic_control._core import moments
from intrinsic_control.bonuses import recall
from intrinsic_control.experiment.training import episodes
from intrinsic_control.types import Box, Discrete, Network, TimeStep, Trajectory, Transition

KEY = jax.random.key(0)
LINEAR = Network(lambda key, x: jnp.eye(x.shape[1]), lambda weights, x: x @ weights)


def walk(obs):
    """A rollout through `obs` [T + 1, B, ...]."""
    never = np.zeros((len(obs) - 1, obs.shape[1]), bool)
    return Transition(obs[:-1], never.astype(int), never.astype("f4"), obs[1:], never, never)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (10_000, 1), (0, 1e-9), (-1e9, 1e6)])
def test_deviations_do_not_depend_on_offset_or_scale(offset, scale):
    data = offset + scale * np.arange(3.0)
    seen = moments.update(moments.init(), data)
    assert moments.deviation(seen) / scale == pytest.approx(0.8165, rel=1e-3)


def test_a_resolution_keeps_jitter_small():
    net, jitter = networks.mlp((), 1), 1e-6 * np.arange(3.0)[:, None]
    dqn = learners.standardized(learners.dqn(net, optax.sgd(0.0)), resolution=0.01)
    seen = dqn.policy.init(KEY, TimeStep(jitter, *[None] * 5))["moments"]
    assert moments.standardize(seen, jitter[2]) == pytest.approx(1e-4)


def test_a_constant_that_float32_cannot_sum_has_no_variance():
    seen = moments.update(moments.update(moments.init(), np.full(777, 0.1)), np.full(5, 0.1))
    assert seen.variance == 0 and moments.standardize(seen, 0.1) == 0


def test_moments_go_on_moving_after_ten_billion_samples(optimized):
    start = moments.init()._replace(weight=jnp.float32(1e10), mean=jnp.float32(5))
    batch, rounds = jnp.array([4.0, 8.0] * 4), 3_000_000
    seen = jax.lax.fori_loop(0, rounds, lambda _, seen: moments.update(seen, batch), start)
    share = 8 * rounds / (1e10 + 8 * rounds)
    assert seen.weight == pytest.approx(1e10 + 8 * rounds, rel=1e-6)
    assert seen.mean - 5 == pytest.approx(share, rel=1e-3)
    assert seen.variance - 1 == pytest.approx(3 * share + share * (1 - share), rel=1e-3)


@pytest.mark.parametrize("name", ["hashed-counts", "rnd", "surprise"])
def test_bonuses_do_not_depend_on_offset_or_scale(name):
    net, adam = networks.mlp((8,), 2), optax.adam(1e-2)
    bonus = {
        "hashed-counts": bonuses.hashed_counts(settle=1, buckets=4096),
        "rnd": bonuses.rnd(encoder=networks.mlp((8,), 2)),
        "surprise": bonuses.surprise(net, adam, warmup=0, threshold=1.0),
    }[name]

    @jax.jit
    def scores(obs):
        steps = walk(obs)._replace(action=jnp.zeros((30, 2, 1)))
        return bonus.score(bonus.update(KEY, bonus.init(KEY, steps), steps)[0], steps)

    obs = np.random.default_rng(0).integers(0, 6, (31, 2, 2)).astype("f4")
    expected = scores(obs)
    assert len(np.unique(expected)) > 1
    for other in (obs + 10_000, obs * 2.0**-30):
        np.testing.assert_allclose(scores(other), expected, rtol=5e-3)


@pytest.mark.parametrize("encoded", [False, True])
def test_ppo_learns_whatever_the_observations_units(encoded):
    def score(offset, scale):
        env = envs.from_functions(
            reset=lambda key: jax.random.rademacher(key, (1,), jnp.float32),
            step=lambda key, x, action: (
                x,
                envs.Outcome(action == (x[0] > 0), x[0] < 9, x[0] > 9, {}),
            ),
            observe=lambda x: offset + scale * x,
            observation_spec=Box((1,)),
            action_spec=Discrete(2),
            num_envs=32,
        )
        encoder = (
            networks.policy_encoder(env.observation_spec, width=8) if encoded else encoding.IDENTITY
        )
        ppo = learners.ppo(optax.adamw(0.03, weight_decay=0.01))
        agent = agents.flat(
            networks.mlp_policy(2, ()), ppo, encoder=encoder, standardize=not encoded
        )
        trainer = experiment.trainer(env, agent)
        return trainer.advance(KEY, trainer.init(KEY), 15).episodes.recent.mean()

    assert jax.jit(jax.vmap(score))(jnp.array([1e4, 0, 0]), jnp.array([1, 1e-8, 1e8])).min() > 0.9


def test_relations_are_found_in_tiny_units():
    states = 1e-6 * jax.random.normal(KEY, (10, 3))
    relations = subgoals.fit_relations(states.at[:, 0].set(states[:, 2] + 1e-6))
    best = subgoals.attention_argmax(relations, [0.0, 0.0, 4e-6], free=[True, False, False])
    assert best[0] == pytest.approx(5e-6, rel=0.02)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["re3", "hashed-counts", "surprise"])
def test_a_bonus_never_makes_a_number_of_nan(name, bad):
    obs = np.random.default_rng(0).normal(size=(9, 2, 3)).astype("f4")
    bonus, clean, spoiled = bonuses.make(name, Discrete(2)), walk(obs), walk(obs.copy())
    spoiled.obs[0, 1, 0] = bad
    state, score = bonus.init(KEY, clean), jax.jit(bonus.score)
    assert np.isfinite(score(state, clean)).all() and np.isnan(score(state, spoiled)[0, 1])
    assert np.isnan(score(bonus.update(KEY, state, spoiled)[0], clean)).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: rewards.direction_following(x, [[0, 0]], [[1, 0]]),
        lambda x: rewards.goal_reached(x, [0, 0], radius=1.0),
        lambda x: rewards.feature_control(x, [0, 0])[1],
        lambda x: rewards.pixel_control(x.reshape(1, 2, 1), np.zeros((1, 2, 1)), patch_size=1)[1],
        lambda x: task_graphs.proportional(x)[1],
        lambda x: subgoals.likeliest_goal([[2], [3]], [[0], [1]], x[:, None], lambda g: g),
        lambda x: subgoals.fit_relations(x[None] * jnp.arange(5.0)[:, None]).first[0, 1],
    ],
)
def test_nor_does_a_function(function):
    assert np.isnan(jax.jit(function)(jnp.array([np.nan, 1.0]))).all()


def test_an_episode_with_a_nan_observation_is_evaluated_as_nan():
    env = envs.from_functions(
        reset=lambda key: jnp.int32(0),
        step=lambda key, t, action: (t + 1, envs.Outcome(1.0, t == 1, False, {})),
        observe=lambda t: jnp.where(t == 1, jnp.nan, 0.0),
        observation_spec=Box(()),
        action_spec=Discrete(2),
        num_envs=1,
    )
    policy = networks.mlp_policy(2, ())
    params = policy.init(KEY, env.reset(KEY)[1])
    assert np.isnan(experiment.evaluate(KEY, env, policy, params).episode_return)


def test_pixel_control_names_the_axis_order():
    with pytest.raises(ValueError, match=r"channels first; expected \[H, W, C\]"):
        rewards.pixel_control(*np.zeros((2, 4, 84, 84)), patch_size=4)


def test_episodes_are_counted_past_32_bits():
    before = episodes.init(3)._replace(finished=jnp.int32(2**31 - 2), finished_laps=jnp.int32(9))
    steps = Transition(
        *[None] * 2, jnp.arange(120.0).reshape(40, 3), None, *jnp.ones((2, 40, 3), bool)
    )
    after = episodes.update(before, Trajectory(steps, {}, None, None, None))
    assert episodes.count(after) == 11 * 2**30 + 118
    assert episodes.mean_return(after) == np.arange(20, 120).mean()


def test_replay_goes_on_past_32_bits():
    buffer = replay.init(jnp.zeros(2), capacity=14)
    late = jnp.int32(2**31 - 40)
    buffer = buffer._replace(steps=late, open_since=buffer.open_since + late)

    def once(buffer, time):
        buffer = replay.add(buffer, jnp.full(2, time), jnp.array([time % 5 == 4, False]))
        slots = replay.sample(jax.random.fold_in(KEY, time), buffer, 200)
        return buffer, (
            slots.env,
            *(replay.read(buffer, x, slots.env) for x in (slots.step, slots.first, slots.last)),
        )

    found = jax.lax.scan(once, buffer, jnp.arange(60))[1]
    (env, item, first, last), now = trees.index(found, slice(7, None)), np.arange(7, 60)[:, None]
    assert all(set(row.tolist()) == set(range(t - 6, t + 1)) for t, row in enumerate(item, 7))
    np.testing.assert_array_equal(first, np.maximum((env == 0) * (item - item % 5), now - 6))
    np.testing.assert_array_equal(
        last, np.where(env == 0, np.minimum(item - item % 5 + 4, now), now)
    )


def test_memories_and_counts_go_on_past_32_bits():
    steps = walk(np.arange(9.0, dtype="f4").reshape(9, 1, 1))
    late = recall.init(steps, 5)._replace(stored=jnp.array([2**31 - 3], jnp.int32))
    after = recall.store(late, steps, np.ones((8, 1), bool))
    assert sorted(after.items.ravel().tolist()) == [3, 4, 5, 6, 7] and 5 <= after.stored < 20

    bonus = bonuses.hashed_counts(settle=0, buckets=1)
    state = bonus.init(KEY, steps)
    state = state._replace(memory=(state.memory[0] + 2**24, state.memory[1]))
    assert bonus.update(KEY, state, steps)[0].memory[0].tolist() == [2**24 + 8]


@pytest.mark.parametrize(
    "make",
    [
        lambda: bonuses.re3(encoder=LINEAR, capacity=50),
        lambda: bonuses.episodic_counts(capacity=50),
    ],
)
def test_a_long_rollout_scores_as_in_one_block_with_linear_memory(make, monkeypatch):
    def memory(length):
        steps = walk(np.zeros((length + 1, 8, 2), "f4"))
        score = make().score.lower(make().init(KEY, trees.index(steps, 0)), steps).compile()
        return score.memory_analysis().temp_size_in_bytes

    assert memory(10_000) < 10 * memory(1_000)
    random = np.random.default_rng(0)
    steps = walk(random.integers(0, 4, (101, 2, 2)).astype("f4"))
    steps = steps._replace(truncated=random.random((100, 2)) < 0.03)
    whole = make().score(make().init(KEY, steps), steps)
    monkeypatch.setattr(recall, "_BLOCK", 16)
    np.testing.assert_allclose(make().score(make().init(KEY, steps), steps), whole, rtol=1e-5)
