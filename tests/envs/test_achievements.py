import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import checks, envs
from intrinsic_control.types import Box, Discrete


def countdown(observe, spec, reset=lambda key: jax.random.randint(key, (), 1, 4), **options):
    return envs.from_functions(
        reset=reset,
        step=lambda key, left, action: (left - 1, envs.Outcome(0.0, left == 1, False, {})),
        observe=observe,
        observation_spec=spec,
        action_spec=Discrete(1),
        num_envs=8,
        **options,
    )


def play(env, steps):
    state, played = env.reset(jax.random.key(0))[0], []
    for number in range(steps):
        state, timestep = env.step(jax.random.key(number + 1), state, jnp.zeros(8, int))
        played.append(timestep)
    return jax.tree.map(lambda *x: np.stack(x), *played)


def test_a_costly_reset_runs_once_for_each_end_and_changes_nothing():
    calls = []

    def reset(key):
        left = jax.random.randint(key, (), 1, 4)
        jax.debug.callback(calls.append, left)
        return left

    played = play(countdown(jnp.float32, Box(()), reset, costly_reset=True), 6)
    assert 8 < played.done.sum() < 40 and len(calls) == 8 + played.done.sum()
    chex.assert_trees_all_equal(played, play(countdown(jnp.float32, Box(())), 6))


def test_an_achievement_that_is_reported_once_lasts_to_the_end_of_its_episode():
    spec = {"achieved": Box((1,), dtype=bool)}
    brief = countdown(lambda left: {"achieved": left[None] == 2}, spec, lambda key: jnp.int32(4))
    played = play(envs.with_achievements(brief), 5)
    assert played.info["achieved"][:, 0, 0].tolist() == [0, 1, 1, 1, 0]
    assert played.obs["achieved"][:, 0, 0].tolist() == [0, 1, 1, 0, 0]


def test_the_last_step_of_an_episode_reports_its_achievements():
    plain = countdown(
        lambda left: {"achieved": left[None] == 0}, {"achieved": Box((1,), dtype=bool)}
    )
    env = envs.with_achievements(plain, ["landed"])
    played = play(env, 4)
    assert played.done.any() and not played.obs["achieved"].any()
    np.testing.assert_array_equal(played.info["achieved"][..., 0], played.done)
    assert envs.with_achievements(env).achievements == ("landed",)
    assert envs.with_achievements(plain).achievements == ("0",)
    with pytest.raises(checks.UsageError, match="1 different names"):
        envs.with_achievements(plain, ["a", "b"])
    with pytest.raises(checks.UsageError, match="reports no achievements"):
        envs.with_achievements(envs.four_rooms(num_envs=1))


def test_craftax_tells_death_from_the_time_limit_and_unpickles_nothing(monkeypatch):
    pytest.importorskip("craftax")
    monkeypatch.setattr(pickle, "load", lambda *_: pytest.fail("a file was unpickled"))
    env = envs.make("craftax-classic", num_envs=3, seed=0, max_steps=5)
    from craftax.craftax_classic import constants, renderer

    state, first = env.reset(jax.random.key(0))
    assert first.obs["view"][:, 3, 4, constants.BlockType.GRASS.value].all()
    # The first faces a tree, the second stands in lava, and the third is at the limit.
    blocks = state.map.at[0, 31, 32].set(constants.BlockType.TREE.value)
    blocks = blocks.at[1, 32, 32].set(constants.BlockType.LAVA.value)
    state = state.replace(map=blocks, timestep=jnp.array([0, 0, 4]))
    after, result = env.step(jax.random.key(1), state, jnp.full(3, constants.Action.DO.value))

    assert result.terminated.tolist() == [False, True, False]
    assert result.truncated.tolist() == [False, False, True]
    assert after.timestep.tolist() == [1, 0, 0] and (after.map[2] != state.map[2]).any()
    assert [env.achievements[x] for x in np.flatnonzero(result.obs["achieved"][0])] == [
        "collect_wood"
    ]
    np.testing.assert_allclose(result.reward[:2], [1, -0.9], rtol=1e-5)
    health = 12
    assert result.final_obs["status"][1, health] == 0 and result.obs["status"][1, health] > 0.8
    with jax.numpy_rank_promotion("allow"):
        own = jax.jit(jax.vmap(renderer.render_craftax_symbolic))(after)
    np.testing.assert_array_equal(
        own, np.hstack([result.obs["view"].reshape(3, -1), result.obs["status"]])
    )
    assert constants.load_all_textures.cache_info().misses == 0
