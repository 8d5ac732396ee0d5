"""Each bonus against a plain NumPy loop written from its paper."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import bonuses, networks, trees
from intrinsic_control.types import Bonus, Box, Discrete, Network, Transition

KEY = jax.random.key(0)
T, B, D, ACTIONS = 12, 2, 3, Discrete(3)
LINEAR = Network(lambda key, x: jax.random.normal(key, (D, 4)), lambda weights, x: x @ weights)
FROZEN = {"optimizer": optax.sgd(0.0), "encoder": LINEAR}


def walk(seed):
    """Few distinct states, so that they recur; each episode starts in a state of its own."""
    random = np.random.default_rng(seed)
    states = np.random.default_rng(9).normal(size=(6, D)).astype(np.float32)
    obs = states[random.integers(0, 6, (T + 1, B))]
    done = np.zeros((T, B), bool)
    done[4, 0] = done[9, 1] = True
    final = np.where(done[..., None], states[0], obs[1:])
    return Transition(
        obs[:-1], random.integers(0, 3, (T, B)), np.zeros((T, B)), final, done & False, done
    )


FIRST, SECOND = walk(0), walk(1)
BOTH = jax.tree.map(lambda *parts: np.concatenate(parts), FIRST, SECOND)
SEEN = FIRST.next_obs.reshape(-1, D)


def scaled(obs):
    return (obs - SEEN.mean(0)) / SEEN.std(0)


def after_first(bonus):
    state = bonus.update(KEY, bonus.init(KEY, trees.index(FIRST, 0)), FIRST)[0]
    return jax.device_get((state, bonus.score(state, SECOND)))


def with_history(formula, *, across_episodes=False, steps=range(T, 2 * T)):
    """`formula(earlier states of the episode, next state)` for the second rollout."""

    def at(time, env):
        ends = [] if across_episodes else np.flatnonzero(BOTH.done[:time, env])
        return formula(
            BOTH.obs[max(ends, default=-1) + 1 : time + 1, env], BOTH.next_obs[time, env]
        )

    return np.array([[at(time, env) for env in range(B)] for time in steps])


def perceptron(params, *inputs):
    hidden, output = params["params"].values()
    x = np.maximum(np.concatenate(inputs, -1) @ hidden["kernel"] + hidden["bias"], 0)
    return x @ output["kernel"] + output["bias"]


def test_rnd():
    state, scores = after_first(bonuses.rnd(**FROZEN))
    gap = scaled(SECOND.next_obs) @ (state.params["predictor"] - state.params["fixed"])
    np.testing.assert_allclose(scores, np.mean(gap**2, -1), rtol=1e-4)


def test_rnd_learns_what_it_sees_and_never_moves_its_target():
    bonus = bonuses.rnd(batch_size=8, optimizer=optax.adam(1e-2))
    start = state = bonus.init(KEY, FIRST)
    for _ in range(60):
        state = bonus.update(KEY, state, FIRST)[0]
    jax.tree.map(np.testing.assert_array_equal, state.params["fixed"], start.params["fixed"])
    new = FIRST._replace(next_obs=FIRST.next_obs[..., ::-1])
    assert 20 * bonus.score(state, FIRST).mean() < bonus.score(state, new).mean()


@pytest.mark.parametrize(
    ("settings", "stack", "newest_only"),
    [
        ({}, 4, True),
        ({"newest_frame": True}, 1, True),
        ({}, 1, False),
        ({"newest_frame": False}, 4, False),
    ],
)
def test_rnd_looks_only_at_the_newest_frame_of_a_declared_stack(settings, stack, newest_only):
    frames = np.random.default_rng(0).normal(size=(3, 16, 16, 4))
    frames[1, ..., 3], frames[2, ..., :3] = frames[0, ..., 3], frames[0, ..., :3]
    steps, bonus = Transition.blank(frames, np.zeros(3)), bonuses.rnd(**settings)
    scores = bonus.score(bonus.init(KEY, steps, Box((16, 16, 4), stack=stack)), steps)
    assert np.isclose(scores[0], scores[1]) == newest_only and not np.isclose(scores[0], scores[2])


@pytest.mark.parametrize(("stack", "channels"), [(1, 12), (4, 3)])
def test_stacked_colour_frames_are_convolved(stack, channels):
    steps = Transition.blank(np.zeros((2, 4, 48, 48, 3), np.uint8), np.zeros(2))
    spec = Box((4, 48, 48, 3), 0, 255, np.uint8, stack=stack)
    state = jax.eval_shape(lambda: bonuses.rnd().init(KEY, steps, spec))
    assert state.params["fixed"]["convolutions"][0]["kernel"].shape == (8, 8, channels, 16)


def test_noveld():
    state, scores = after_first(bonuses.noveld(alpha=0.8, **FROZEN))
    gap = state["gain"].params["predictor"] - state["gain"].params["fixed"]
    before, after = (
        np.sqrt(np.mean((scaled(x) @ gap) ** 2, -1)) for x in (SECOND.obs, SECOND.next_obs)
    )
    first = with_history(lambda earlier, now: not (earlier == now).all(1).any())
    gain = after - 0.8 * before
    np.testing.assert_allclose(scores, np.maximum(gain, 0) * first, rtol=1e-4, atol=1e-6)
    assert (first & (gain < 0)).any() and (~first & (gain > 0)).any() and scores.any()


def test_snd_trains_its_target_by_vicreg_on_the_rows_that_count():
    bonus, mask = bonuses.snd(covariance_weight=0.3, **FROZEN), np.arange(T * B).reshape(T, B) < 15
    state, metrics = bonus.update(KEY, bonus.init(KEY, FIRST), FIRST, mask)
    seen = FIRST.next_obs[mask]
    before, after = (
        (x[mask] - seen.mean(0)) / seen.std(0) @ state.params["target"]
        for x in (FIRST.obs, FIRST.next_obs)
    )
    expected = np.mean((before - after) ** 2)
    for covariance in np.cov(before.T), np.cov(after.T):
        variances = np.diag(covariance)
        expected += np.maximum(1 - np.sqrt(variances + 1e-4), 0).mean()
        expected += 0.3 * (np.sum(covariance**2) - np.sum(variances**2)) / 4
    assert float(metrics["target_loss"]) == pytest.approx(float(expected), rel=1e-4)


def test_snd_never_pulls_its_target_towards_the_predictor_nor_collapses_it():
    bonus, step = bonuses.snd(encoder=LINEAR, batch_size=1), trees.index(FIRST, np.s_[0, :1])
    start = state = bonus.init(KEY, FIRST)
    for time in range(4):
        state = bonus.update(KEY, state, step._replace(next_obs=step.next_obs + time))[0]
    np.testing.assert_array_equal(state.params["target"], start.params["target"])
    assert (state.params["predictor"] != start.params["predictor"]).all()


def test_icm():
    state, scores = after_first(bonuses.icm(ACTIONS, **FROZEN))
    before, after = (scaled(x) @ state.params["encoder"] for x in (SECOND.obs, SECOND.next_obs))
    guess = perceptron(state.params["forward"], before, np.eye(3)[SECOND.action])
    np.testing.assert_allclose(scores, 0.5 * np.sum((guess - after) ** 2, -1), rtol=1e-4)


@pytest.mark.parametrize("forward", ["detached", "shared"])
def test_only_a_shared_forward_model_trains_the_embedding(forward):
    model = bonuses.dynamics.controllable(ACTIONS, LINEAR, 8, forward=forward)
    batch = trees.merge(jax.tree.map(jnp.asarray, FIRST))
    params = model.init(KEY, batch.obs)
    slopes = jax.jacrev(lambda p: jax.tree.map(jnp.sum, model.losses(p, batch, None)))(params)
    assert slopes["inverse_loss"]["encoder"].all()
    assert slopes["forward_loss"]["encoder"].any() == (forward == "shared")


def test_the_default_embedding_cannot_grow_but_tells_x_from_2x():
    model, obs = bonuses.dynamics.controllable(ACTIONS, None, 8), np.float32([[1], [2]])
    params, embed = jax.jit(model.init)(KEY, obs), jax.jit(model.embed)
    assert np.linalg.norm(np.subtract(*embed(params, obs))) > 1
    np.testing.assert_allclose(np.linalg.norm(embed(params, 1000 * obs), axis=1), 8, rtol=1e-5)


def test_disagreement():
    state, scores = after_first(bonuses.disagreement(ACTIONS, members=3, **FROZEN))
    inputs = scaled(SECOND.obs) @ state.params["fixed"], np.eye(3)[SECOND.action]
    guesses = [perceptron(trees.index(state.params["forward"], i), *inputs) for i in range(3)]
    np.testing.assert_allclose(scores, np.var(guesses, axis=0).mean(-1), rtol=1e-4)


def test_e3b():
    state, scores = after_first(bonuses.e3b(ACTIONS, ridge=0.3, **FROZEN))

    def formula(earlier, now):
        earlier, now = (scaled(x) @ state.params["encoder"] for x in (earlier, now))
        return now @ np.linalg.solve(earlier.T @ earlier + 0.3 * np.eye(4), now)

    np.testing.assert_allclose(scores, with_history(formula), rtol=1e-3)


@pytest.mark.parametrize("first_visit", [True, False])
def test_ride(first_visit):
    state, scores = after_first(
        bonuses.ride(ACTIONS, capacity=5, first_visit=first_visit, **FROZEN)
    )
    visits = with_history(lambda earlier, now: 1 + (earlier[-5:] == now).all(1).sum())
    impact = (scaled(SECOND.next_obs) - scaled(SECOND.obs)) @ state["impact"].params["encoder"]
    expected = np.linalg.norm(impact, axis=-1) * (visits == 1 if first_visit else visits**-0.5)
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-5)
    assert visits.max() > 2


def test_ngu():
    state, scores = after_first(
        bonuses.ngu(ACTIONS, neighbours=3, capacity=6, most=1.1, warmup=0, **FROZEN)
    )

    def nearest(earlier, now):
        gaps = (scaled(earlier[-6:]) - scaled(now)) @ state["episodic"].params["encoder"]
        return np.sort(np.sum(gaps**2, axis=1))[:3]

    sums = with_history(lambda *x: [nearest(*x).sum(), len(nearest(*x))], steps=range(T))
    usual = sums[..., 0].sum() / sums[..., 1].sum()

    def episodic(earlier, now):
        kernel = 1e-4 / (np.maximum(nearest(earlier, now) / usual - 0.008, 0) + 1e-4)
        return 1 / (np.sqrt(kernel.sum()) + 0.001)

    def error(obs):
        params = state["lifelong"].bonus.params
        return np.mean((obs @ (params["predictor"] - params["fixed"])) ** 2, -1)

    # The first rollout was scored before there were moments to standardize it by.
    past, now = error(FIRST.next_obs), error(scaled(SECOND.next_obs))
    factor = np.clip(1 + (now - past.mean()) / past.std(), 1, 1.1)
    assert (factor.min(), factor.max()) == pytest.approx((1, 1.1))
    np.testing.assert_allclose(scores, with_history(episodic) * factor, rtol=1e-3)


def test_re3():
    state, scores = after_first(bonuses.re3(encoder=LINEAR, neighbours=2, capacity=7))

    def formula(earlier, now):
        gaps = (scaled(earlier[-7:]) - scaled(now)) @ state.params["fixed"]
        return np.log(1 + np.sort(np.linalg.norm(gaps, axis=1))[1])

    np.testing.assert_allclose(scores, with_history(formula, across_episodes=True), atol=1e-5)


def test_hashed_counts():
    _, scores = after_first(bonuses.hashed_counts(bits=256, settle=1))
    visits = (SECOND.next_obs[:, :, None] == SEEN).all(-1).sum(-1)
    np.testing.assert_allclose(scores, 1 / np.sqrt(visits + 1), rtol=1e-5)


def test_diayn():
    skill = np.eye(4)[np.random.default_rng(0).integers(0, 4, (T, B))]
    bonus = bonuses.diayn(4, **FROZEN)
    obs, next_obs = ({"observation": x, "skill": skill} for x in (FIRST.obs, FIRST.next_obs))
    steps = FIRST._replace(obs=obs, next_obs=next_obs)
    state = bonus.update(KEY, bonus.init(KEY, steps), steps)[0]
    odds = np.exp(scaled(FIRST.next_obs) @ np.asarray(state.params["discriminator"]))
    expected = np.log((odds * skill).sum(-1) / odds.sum(-1)) - np.log(1 / 4)
    np.testing.assert_allclose(bonus.score(state, steps), expected, atol=1e-4)


def test_small_updates_add_up_to_one_step_on_the_whole_batch():
    bonus = bonuses.rnd(encoder=LINEAR, optimizer=optax.sgd(0.1), batch_size=T * B, settle=0)
    start = state = bonus.init(KEY, FIRST)
    for time in range(T):
        np.testing.assert_array_equal(state.params["predictor"], start.params["predictor"])
        state = bonus.update(KEY, state, trees.index(FIRST, time))[0]
    gap = np.asarray(start.params["predictor"] - start.params["fixed"])
    step = 0.1 * 2 * SEEN.T @ SEEN @ gap / (len(SEEN) * 4)
    np.testing.assert_allclose(state.params["predictor"], start.params["predictor"] - step, 1e-4)


ECHO = Bonus(lambda key, steps: (), lambda state, steps: steps.reward, lambda *_: ((), {"own": 1}))


def paid(rewards):
    return Transition(None, None, jnp.array(rewards, float), None, None, None)


def test_the_return_filter_runs_along_time():
    bonus, steps = bonuses.normalized(ECHO, discount=0.5, warmup=0), paid([[1, 0]] * 3)
    state = bonus.init(KEY, steps)
    assert not bonus.score(state, steps).any()
    state = bonus.update(KEY, state, steps)[0]
    assert state.returns.tolist() == [1.75, 0]
    scale = np.std([1, 1.5, 1.75, 0, 0, 0])
    np.testing.assert_allclose(bonus.score(state, steps), steps.reward / scale, rtol=1e-5)


def test_the_first_scores_do_not_set_the_scale():
    bonus = bonuses.normalized(ECHO, warmup=4)
    state = bonus.init(KEY, paid([0, 0]))
    for rewards in ([0, 1e-6], [0, 1e-6], [1, 3], [1, 3]):
        assert not bonus.score(state, paid([1, 3])).any()
        state = bonus.update(KEY, state, paid(rewards))[0]
    assert bonus.score(state, paid([1, 3])).tolist() == [1, 3]


def test_sums_products_and_schedules_log_each_term():
    fading = bonuses.scheduled(ECHO, optax.linear_schedule(1.0, 0.0, 8))
    square = bonuses.product({"left": ECHO, "right": ECHO})
    bonus, steps = (
        bonuses.weighted_sum({"fading": (10, fading), "square": (-1, square)}),
        paid([1, 3]),
    )
    state = bonus.init(KEY, steps)
    assert bonus.score(state, steps).tolist() == [9, 21]
    state, metrics = bonus.update(KEY, state, steps)
    assert bonus.score(state, steps).tolist() == [6.5, 13.5]
    assert (metrics["square/score"], metrics["square/left/score"], metrics["fading/own"]) == (
        5,
        2,
        1,
    )


def pictures(seed, shape=(3, 2, 47, 45, 2)):
    obs = np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)
    never = np.zeros((len(obs) - 1, 2), bool)
    return Transition(obs[:-1], never.astype(int), never.astype(float), obs[1:], never, never)


def test_frames_that_are_scaled_inside_the_encoder_equal_frames_scaled_before_it():
    own = networks.observation_encoder(4)
    found = []
    for encoder in own, Network(own.init, jax.jit(own.apply)):
        bonus = bonuses.rnd(encoder=encoder, optimizer=optax.sgd(0.01), batch_size=4)
        state = bonus.update(KEY, bonus.init(KEY, pictures(0)), pictures(0))[0]
        found.append(bonus.score(state, pictures(1)))
    np.testing.assert_allclose(*found, 1e-4)


def test_frames_are_remembered_as_they_were_scored_but_the_first_with_their_own_moments():
    corner = Network(lambda key, obs: (), lambda params, obs: obs[:, 0, 0])
    bonus, first, second = bonuses.re3(encoder=corner), pictures(0), pictures(1)
    state = bonus.update(KEY, bonus.init(KEY, first), first)[0]
    items = bonus.update(KEY, state, second)[0].memory.items[:, :4].swapaxes(0, 1)
    seen, shown = first.next_obs[:, :, 0, 0], np.concatenate([first.obs, second.obs])[:, :, 0, 0]
    expected = np.clip((shown - seen.mean((0, 1))) / seen.std((0, 1)), -5, 5)
    np.testing.assert_allclose(items, expected, 1e-4, 1e-5)
