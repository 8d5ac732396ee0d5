import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import replay, subgoals

KEY = jax.random.key(0)


def filled(done, capacity):
    """A buffer whose items say which environment, episode and step they are."""
    steps, envs = np.indices(done.shape)
    items = {"env": envs, "step": steps, "episode": np.cumsum(done, axis=0) - done}
    buffer = replay.init(jax.tree.map(lambda x: x[0], items), capacity=capacity)
    return replay.extend(buffer, items, done), items


@pytest.mark.parametrize("end_chance", [0.0, 0.1, 0.6, 1.0])
@pytest.mark.parametrize("steps", [7, 15, 83])
def test_slots_give_each_episodes_stored_extent(steps, end_chance):
    buffer, items = filled(np.random.default_rng(steps).random((steps, 2)) < end_chance, 30)
    slots = jax.device_get(replay.sample(KEY, buffer, 600))
    stored = np.arange(max(steps - 15, 0), steps)
    assert {*zip(slots.step, slots.env, strict=True)} == {(t, b) for t in stored for b in (0, 1)}
    np.testing.assert_array_equal(replay.read(buffer, slots.step, slots.env)["step"], slots.step)
    for step, env, first, last in zip(*slots, strict=True):
        episode = stored[items["episode"][stored, env] == items["episode"][step, env]]
        assert (first, last) == (episode[0], episode[-1])


@pytest.mark.parametrize("strategy", ["future_step", "final_step", "episode_step"])
def test_hindsight_stays_in_the_episode_after_wraparound(strategy):
    done = (np.arange(47)[:, None] + np.array([[0, 3]])) % 10 == 9
    buffer, _ = filled(done, 15)
    slots = replay.sample(KEY, buffer, 10_000)
    here = replay.read(buffer, slots.step, slots.env)
    there = replay.read(buffer, getattr(subgoals, strategy)(jax.random.key(1), slots), slots.env)
    assert (here["env"] == there["env"]).all() and (here["episode"] == there["episode"]).all()
    assert (there["step"] >= here["step"]).all() == (strategy != "episode_step")
    assert (there["step"] > here["step"]).any()


def test_a_donated_buffer_is_not_copied():
    item, done = jnp.ones((4, 16)), jnp.zeros(4, bool)
    buffer = replay.init(item, capacity=100_000)
    compiled = jax.jit(replay.add, donate_argnums=0).lower(buffer, item, done).compile()
    memory = compiled.memory_analysis()
    assert memory.temp_size_in_bytes < 10_000 and memory.alias_size_in_bytes > 6_400_000


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"capacity of 1,000,000,000 needs 28,236\.0 GB"):
        replay.init(np.zeros((1, 4, 84, 84), np.uint8), capacity=10**9)
    buffer = replay.init({"x": np.zeros((2, 3))}, capacity=4)
    with pytest.raises(ValueError, match="empty"):
        replay.sample(KEY, buffer, 1)
    with pytest.raises(ValueError, match=r"items\['x'\] has shape \(3,\); expected \(2, 3\)"):
        replay.add(buffer, {"x": np.zeros(3)}, np.zeros(2))


@pytest.mark.parametrize("steps", [9, 83])
def test_a_masked_buffer_holds_each_environments_own_items_and_draws_them_evenly(steps):
    random = np.random.default_rng(steps)
    mask, done = random.random((steps, 3)) < [0.9, 0.3, 0.0], random.random((steps, 3)) < 0.3
    ends = done & mask
    items = {"number": np.cumsum(mask, axis=0) - 1, "episode": np.cumsum(ends, axis=0) - ends}
    buffer = replay.init(jax.tree.map(lambda x: x[0], items), capacity=45, masked=True)
    buffer = replay.extend(buffer, items, done, mask)
    slots = jax.device_get(replay.sample(KEY, buffer, 6000))
    np.testing.assert_array_equal(replay.read(buffer, slots.step, slots.env)["number"], slots.step)
    episodes = [items["episode"][mask[:, env], env] for env in range(3)]
    kept = [np.arange(len(each))[-15:] for each in episodes]
    places, counts = np.unique(np.c_[slots.env, slots.step], axis=0, return_counts=True)
    assert places.tolist() == [[env, step] for env in range(3) for step in kept[env]]
    np.testing.assert_allclose(counts / counts.mean(), 1, atol=0.25)
    for step, env, first, last in {*zip(*slots, strict=True)}:
        own = kept[env][episodes[env][kept[env]] == episodes[env][step]]
        assert (first, last) == (own[0], own[-1])
