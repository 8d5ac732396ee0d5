"""What every bonus must do."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from chex import assert_trees_all_close, assert_trees_all_equal_shapes_and_dtypes

from intrinsic_control import bonuses, trees
from intrinsic_control.types import Box, Discrete, Transition

KEY = jax.random.key(0)
T, B = 6, 3


def combined(spec):
    counts = bonuses.normalized(bonuses.hashed_counts(settle=0, buckets=64), discount=0.5)
    fading = bonuses.scheduled(bonuses.episodic_counts(capacity=4), lambda steps: 1 / (1 + steps))
    return bonuses.auto_weighted(bonuses.weighted_sum({"a": (2.0, counts), "b": (0.5, fading)}))


MAKERS = {name: functools.partial(bonuses.make, name) for name in bonuses.NAMES}
MAKERS |= {"diayn": lambda spec: bonuses.diayn(2), "combined": combined}


def rollout(name, seed, shape=(5,), spec=None):
    random = np.random.default_rng(seed)
    obs = random.integers(0, 256, (T + 1, B, *shape)).astype(np.float32)
    if name == "diayn":
        obs = {"observation": obs, "skill": np.broadcast_to(np.eye(2)[[0, 1, 1]], (T + 1, B, 2))}
    action = random.integers(0, 3, (T, B, *getattr(spec, "shape", ())))
    done = np.arange(T * B).reshape(T, B) == 7
    before, after = trees.index(obs, slice(-1)), trees.index(obs, slice(1, None))
    return Transition(before, action, np.zeros((T, B), np.float32), after, done, done & False)


@functools.cache
def practised(name):
    bonus, steps = MAKERS[name](Discrete(3)), rollout(name, 0)
    start = jax.jit(bonus.init)(KEY, trees.index(steps, 0))
    update, score = jax.jit(bonus.update), jax.jit(bonus.score)
    state = start
    for _ in range(12):  # Until normalized bonuses have a scale.
        state, metrics = update(KEY, state, steps, mask=np.ones((T, B), bool))
    return bonus, start, update, score, (state, metrics)


@pytest.fixture(params=MAKERS)
def name(request):
    return request.param


def test_the_contract(name):
    bonus, start, update, score, (state, metrics) = practised(name)
    steps, everywhere = rollout(name, 1), np.ones((T, B), bool)
    assert_trees_all_equal_shapes_and_dtypes(state, start)
    assert all(value.shape == () and np.isfinite(value) for value in metrics.values())
    scores = np.asarray(score(state, steps))
    assert scores.shape == (T, B) and scores.dtype == np.float32 and np.isfinite(scores).all()
    assert scores.all() or name in ("surprise", "noveld")  # These pay only now and then.

    # A score depends neither on later steps nor on other environments.
    elsewhere = (np.arange(T) > 3)[:, None] | (np.arange(B) == 2)[None]
    changed = jax.device_get(trees.select(elsewhere, rollout(name, 2), steps))
    np.testing.assert_allclose(score(state, changed)[~elsewhere], scores[~elsewhere], rtol=1e-4)

    # What is masked leaves no trace.
    unknown = jax.tree.map(lambda leaf: leaf * np.nan, changed.next_obs)
    spoiled = changed._replace(
        next_obs=jax.device_get(trees.select(elsewhere, unknown, steps.next_obs))
    )
    after = [update(KEY, state, some, mask=~elsewhere)[0] for some in (steps, spoiled)]
    assert_trees_all_close(*after, rtol=1e-4, atol=1e-4)
    unmasked = update(KEY, state, steps, mask=everywhere)[0]
    assert not jax.tree.all(jax.tree.map(np.allclose, after[0], unmasked))

    with pytest.raises(ValueError, match="shape"):
        jax.eval_shape(bonus.score, state, rollout(name, 1, shape=(4,)))
    with pytest.raises(ValueError, match="shape"):
        jax.eval_shape(bonus.score, state, steps._replace(reward=steps.reward[..., None]))


@pytest.mark.parametrize(("shape", "spec"), [((20, 20, 4), Discrete(3)), ((2, 3), Box((2,)))])
def test_every_bonus_traces_for_frames_and_continuous_actions_under_vmap(name, shape, spec):
    bonus, steps = MAKERS[name](spec), rollout(name, 0, shape, spec)

    def use(key):
        state = bonus.update(key, bonus.init(key, trees.index(steps, 0)), steps)[0]
        return bonus.score(state, trees.index(steps, 0))

    assert jax.eval_shape(jax.vmap(use), jax.random.split(KEY)).shape == (2, B)


def test_frames_agree_in_every_type_and_their_axis_order_is_checked():
    bonus, steps = bonuses.icm(Discrete(3), batch_size=8), rollout("icm", 0, (16, 16, 3))
    state = bonus.update(KEY, bonus.init(KEY, steps), steps)[0]
    scores = bonus.score(state, steps)
    for convert in (np.uint8, np.float64, jnp.float32):
        other = steps._replace(obs=convert(steps.obs), next_obs=convert(steps.next_obs))
        np.testing.assert_allclose(bonus.score(state, other), scores, rtol=1e-5)
    planes = rollout("icm", 0, (3, 16, 16))
    with pytest.raises(ValueError, match=r"expected \(6, 3, 16, 16, 3\)"):
        bonus.score(state, planes)
    with pytest.raises(ValueError, match=r"which is \(16, 16, 3\)"):
        bonus.init(KEY, planes)


def test_a_bonus_with_memory_refuses_another_number_of_environments():
    bonus, state, *_ = practised("e3b")
    with pytest.raises(ValueError, match="remembers 3 environments"):
        bonus.score(state, trees.index(rollout("e3b", 0), np.s_[:, :2]))
