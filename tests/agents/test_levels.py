"""What `agents.level` and `agents.hierarchy` give each level, on a walk whose steps are known."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from intrinsic_control.checks import UsageError

from intrinsic_control import (
    agents,
    bonuses,
    envs,
    experiment,
    learners,
    networks,
    options,
    rewards,
    subgoals,
    task_graphs,
    trees,
)
from intrinsic_control.learners.replay_learning import memoryless
from intrinsic_control.types import Bonus, Box, Discrete, Learner, Network, Transition

KEY, A2C = jax.random.key(0), learners.a2c(optax.sgd(0.1))
REPLAY = agents.Replay(batch_size=600, capacity=200)
PLACES = subgoals.coordinates(lambda obs: obs["achieved_goal"], radius=0.1)
# Step t of an episode of 7 moves from t to t + 1, whatever the action, and pays t + 1.
LINE = envs.from_functions(
    reset=lambda key: jnp.zeros(1),
    step=lambda key, x, action: (x + 1, envs.Outcome(x[0] + 1, x[0] == 6, x[0] < 0, {})),
    observe=lambda x: {"achieved_goal": x, "desired_goal": -jnp.ones(1)},
    observation_spec=dict.fromkeys(["achieved_goal", "desired_goal"], Box((1,))),
    action_spec=Box((1,), -1.0, 1.0),
    num_envs=2,
)


def recorder(exploring=20.0, greedy=30.0):
    """An off-policy learner whose state is the last batch that it was given."""

    def constant(value):
        return lambda *given: jnp.full((len(jax.tree.leaves(given[-1])[0]), 1), value, jnp.float32)

    def init(key, params, batch):
        return jax.tree.map(lambda leaf: jnp.zeros((600, *leaf.shape[1:]), leaf.dtype), batch)

    policy = memoryless(lambda key, obs: (), constant(exploring), None, constant(greedy))
    learner = Learner(init, lambda key, state, params, batch: (batch, params, {}))
    return learners.OffPolicy("recorder", policy, learner, constant(greedy), True)


def recorded(length=43, **settings):
    return agents.level(recorder(), replay=REPLAY, unroll_length=length, **settings)


def trained(agent, env=LINE, iterations=1):
    trainer = experiment.trainer(env, agent)
    return jax.device_get(jax.jit(lambda: trainer.advance(KEY, trainer.init(KEY), iterations))())


def rows(*columns):
    return set(zip(*(np.ravel(x).tolist() for x in columns), strict=True))


def test_each_of_three_levels_gets_its_own_smdp_and_only_its_own_goal():
    top = recorded(terminate=options.after(5), discount=0.5, worker_reward=lambda step: 1.0)
    middle = recorded(terminate=options.after(2), worker_reward=lambda step: step.elapsed)
    state = trained(agents.hierarchy(top, middle, recorded(8)), iterations=6).agent_state
    high, mid, low = (x.learner for x in (state.manager, state.worker.manager, state.worker.worker))

    places = high.obs["achieved_goal"], high.next_obs["achieved_goal"]
    found = rows(*places, high.reward, high.duration, high.discount, high.terminated)
    assert found == {(0, 5, 3.5625, 5, 1 / 32, False), (5, 7, 9.5, 2, 0.25, True)}
    places = mid.obs["obs"]["achieved_goal"], mid.next_obs["obs"]["achieved_goal"]
    assert rows(*places, mid.reward, mid.terminated, mid.truncated) == {
        (0, 2, 2, False, False),
        (2, 4, 2, False, False),
        (4, 5, 1, False, True),
        (5, 7, 2, True, False),
    }
    assert rows(low.next_obs["obs"]["achieved_goal"], low.reward) == {
        *zip(range(1, 8), [1, 2, 1, 2, 1, 1, 2], strict=True)
    }
    assert low.obs["obs"].keys() == mid.obs["obs"].keys() == {"achieved_goal"}


def test_a_managers_replay_has_hindsight_actions_hindsight_goals_and_tests():
    her = subgoals.hindsight(PLACES, actions=PLACES, share=0.5)
    manager = recorded(terminate=options.after(3), test_share=0.5, relabel=her)
    state = trained(agents.hierarchy(manager, recorded()), iterations=2).agent_state
    batch, below = state.manager.learner, state.worker.learner
    end, goal = batch.next_obs["achieved_goal"][:, 0], batch.obs["desired_goal"][:, 0]
    kept = batch.action[:, 0] == 20  # Nothing reaches that subgoal.
    np.testing.assert_array_equal(batch.action[~kept, 0], end[~kept])
    np.testing.assert_array_equal(batch.succeeded, ~kept)
    assert batch.tested[kept].all() and kept[batch.tested].mean() == pytest.approx(0.5, abs=0.1)
    assert rows(end, goal) == {(x, y) for x in (3, 6, 7) for y in (-1, 3, 6, 7) if not 0 < y < x}
    np.testing.assert_array_equal(batch.reward, -1.0 * (end != goal))
    np.testing.assert_array_equal(batch.terminated, end == goal)
    assert set(below.action[:, 0]) == {20, 30}


def test_a_worker_acts_without_exploration_exactly_in_tests():
    agent = agents.hierarchy(recorded(terminate=options.after(3), test_share=0.5), recorded())
    params = agent.policy.init(KEY, LINE.reset(KEY)[1])
    played = jax.jit(lambda: experiment.rollout.play(KEY, LINE, agent.policy, params, steps=40))()
    tested, greedy = played.extras.option.tested[1:], played.transitions.action[:-1, :, 0] == 30
    assert 0 < greedy.mean() < 1 and (tested == greedy).all()


def test_a_workers_hindsight_looks_beyond_its_option():
    worker = recorded(relabel=subgoals.hindsight(PLACES, share=1.0))
    agent = agents.hierarchy(recorded(terminate=options.after(2)), worker)
    batch = trained(agent).agent_state.worker.learner
    first = batch.obs["obs"]["achieved_goal"][:, 0] == 0
    assert set(batch.obs["goal"][first, 0]) == set(range(1, 8))


def test_patches_are_a_goal_space():
    patches = subgoals.scored(lambda x, y: rewards.pixel_control(x, y, patch_size=2), threshold=0.6)
    dark = jnp.zeros((2, 6, 1))
    lit = dark.at[0, 4].set(2).at[0, 0].set(1)
    assert patches.achieved(dark, lit)[1].tolist() == [False, False, True]
    step = Transition({"obs": dark, "goal": 0}, None, None, {"obs": lit, "goal": 0}, None, None)
    assert patches.reward(step) == pytest.approx(0.2) and not patches.reached(KEY, step)


COUNTING = Bonus(  # It scores the transitions that it has learned from.
    lambda key, steps: jnp.float32(0),
    lambda state, steps: jnp.full(steps.reward.shape, state),
    lambda key, state, steps, mask=None: (state + (600 if mask is None else mask.sum()), {}),
)


def test_a_reward_replaces_the_one_from_above_and_its_terms_are_logged():
    terms = {"task": (2.0, lambda step: step.reward), "time": (-1.0, lambda step: step.duration)}
    paid = {"reward": bonuses.weighted_sum(terms), "bonus": COUNTING}
    state = trained(
        agents.hierarchy(recorded(terminate=options.after(7), **paid), recorded()), iterations=2
    )
    assert set(state.agent_state.manager.learner.reward) == {2 * 28 - 7 + 600}
    logged = {
        x: state.metric_sums[f"manager/{x}"] / 2
        for x in ("reward/time/score", "reward/mean", "bonus/mean")
    }
    assert logged == {"reward/time/score": 7, "reward/mean": 49, "bonus/mean": 300}


def test_an_episodic_bonus_counts_a_managers_options_and_not_the_steps_between():
    def score(visits, steps):
        return visits[None] + jnp.arange(len(steps.reward))[:, None]

    def update(key, visits, steps, mask):
        return visits + mask.sum(0, dtype=jnp.float32), {}

    ordinal = Bonus(lambda key, steps: jnp.zeros(2), score, update, per_env=True)
    manager = recorded(terminate=options.after(7), reward=ordinal)
    batch = trained(
        agents.hierarchy(manager, recorded(10)), iterations=4
    ).agent_state.manager.learner
    assert set(batch.reward) == {0, 1, 2, 3, 4}


def test_each_options_use_length_and_success_are_logged():
    def script(key, obs):
        return jnp.int32(obs["achieved_goal"][0] >= 4)

    manager = agents.level(
        options.scripted_policy(script, Discrete(3)),
        terminate=options.after(2),
        succeed=lambda key, step: step.goal == 1,
        worker_reward=lambda step: 10.0,
    )
    found = trained(agents.hierarchy(manager, recorded(22))).metric_sums  # Three whole episodes.
    expected = {"0/use": 0.4, "1/use": 0.6, "2/use": 0, "0/length": 2, "1/length": 1}
    expected |= {"0/success": 0, "1/success": 1, "success": 0.6, "length": 1.4, "return": 5.6}
    assert {x: found[f"manager/option_{x}"] for x in expected} == pytest.approx(expected)
    assert found["worker/option_return"] == pytest.approx(14)


def test_a_bandit_learns_from_all_environments_into_its_parameters():
    manager = agents.level(
        options.selecting_manager(selector := task_graphs.bandit_selector(3)),
        terminate=options.after(1),
        succeed=lambda key, step: step.goal == 2,
    )
    learned = trained(agents.hierarchy(manager, recorded(16))).params["manager"]["selector"]
    assert selector.probabilities(learned).argmax() == 2
    np.testing.assert_allclose(learned.optimism.prod(), 0.04**3 * 0.96**30, rtol=1e-5)


def test_a_frozen_level_keeps_its_parameters_and_moments():
    def agent(**settings):
        head = networks.mlp_policy(LINE.action_spec, ())
        worker = agents.level(head, A2C, standardize=True, unroll_length=8, **settings)
        return agents.hierarchy(agents.level(options.random_manager(2)), worker)

    before = trained(agent()).params["worker"]
    after = trained(agent(params=before, frozen=True)).params["worker"]
    assert before["moments"].weight == 16 and jax.tree.all(
        jax.tree.map(np.array_equal, before, after)
    )
    with pytest.raises(UsageError, match="params has shape"):
        trained(agent(params=before["head"]))


def test_replay_sees_through_todays_shared_encoder_and_its_own_view():
    scale = Network(lambda key, obs: jnp.float32(1), lambda w, obs: w * obs["achieved_goal"])
    doubling = Learner(
        lambda *_: (), lambda key, state, both, batch: ((), (2 * both[0], both[1]), {})
    )
    manager = recorded(terminate=options.after(7), observe=lambda x: x + 100, hide_goal=False)
    worker = agents.level(networks.mlp_policy(LINE.action_spec, ()), doubling, unroll_length=8)
    state = trained(agents.hierarchy(manager, worker, encoder=scale), iterations=3)
    assert set(state.agent_state.manager.learner.next_obs[:, 0]) == {8 * 7 + 100}
    with pytest.raises(UsageError, match="no level trains the shared encoder"):
        trained(agents.hierarchy(manager, recorded(), encoder=scale))


FLATTEN = Network(lambda key, obs: {}, lambda _, obs: trees.flatten(obs))


def played(agent, env=LINE, steps=9):
    def play():
        params = agent.policy.init(KEY, env.reset(KEY)[1])
        return experiment.rollout.play(KEY, env, agent.policy, params, steps=steps)

    return jax.device_get(jax.jit(play)().extras)


@pytest.mark.parametrize("encode_goal", [False, True])
def test_a_worker_with_an_encoder_is_valued_under_the_goal_that_it_had(encode_goal):
    def choices(**settings):
        place = options.scripted_policy(lambda key, obs: 10 * obs["achieved_goal"])
        worker = agents.level(
            networks.mlp_policy(LINE.action_spec, ()), A2C, encoder=FLATTEN, **settings
        )
        return played(
            agents.hierarchy(agents.level(place, terminate=options.after(2)), worker)
        ).worker[0]

    found = choices(encode_goal=encode_goal)
    # The value is linear, and steps 0, 1 and 2 are evenly spaced under the first goal.
    assert found.final_value[2] == pytest.approx(2 * found.value[1] - found.value[0], abs=1e-6)
    assert found.final_value[2] != pytest.approx(found.value[2], abs=1e-3)


def test_a_workers_discrete_goal_goes_round_its_encoder_and_normalizer():
    env = envs.key_door(num_envs=2)
    head = networks.mlp_policy(env.action_spec, (), num_goals=3)
    for front in (
        {"encoder": networks.policy_encoder(env.observation_spec, width=4)},
        {"standardize": True},
    ):
        agent = agents.hierarchy(
            agents.level(options.random_manager(3)), agents.level(head, A2C, **front)
        )
        assert "worker/kl" in jax.eval_shape(experiment.trainer(env, agent).init, KEY).metric_sums


def test_below_a_shared_encoder_a_terminal_step_is_paid_for_the_state_that_it_led_to():
    place = Network(lambda key, obs: {}, lambda _, obs: obs["achieved_goal"])
    middle = recorded(worker_reward=lambda step: step.next_obs[0])
    agent = agents.hierarchy(recorded(hide_goal=False), middle, recorded(), encoder=place)
    assert played(agent).worker.worker_timestep.reward[:, 0].tolist() == [*range(8), 1]
    with pytest.raises(UsageError, match="would show the worker"):
        played(agents.hierarchy(recorded(), recorded(), encoder=place))


def test_a_goal_is_hidden_under_a_mask_too():
    def masked(function):
        def call(*given):
            state, step = function(*given)
            both = (options.Restricted(x, jnp.ones((2, 2), bool)) for x in step[:2])
            return state, step._replace(obs=next(both), final_obs=next(both))

        return call

    env = replace(LINE, reset=masked(LINE.reset), step=masked(LINE.step))
    shown = played(agents.hierarchy(recorded(), recorded()), env).worker_timestep.obs["obs"]
    assert shown.obs.keys() == {"achieved_goal"}


def test_ppoc_turns_its_policy_over_options_to_the_better_one():
    def table(values):
        return Network(lambda *_: jnp.array([values]), lambda row, x: row + 0 * x[:, :1])

    policy = options.call_and_return(
        manager=options.softmax_policy(table([0.0, 0.0]), table([1.0, 3.0]), entropy_weight=0.0),
        worker=networks.mlp_policy(LINE.action_spec, (), num_goals=2),
        terminate=options.LearnedTermination(table([0.0, 0.0])),
    )
    agent = agents.option_critic(policy, A2C, unroll_length=3, bonus=lambda step: 5.0)
    state = trained(agent)
    # ∇ Σ π Q = π (Q − V), and the rate is 0.1.
    np.testing.assert_allclose(state.params["manager"]["policy"], [[-0.05, 0.05]], rtol=1e-5)
    assert state.metric_sums["bonus/mean"] == 5
    assert options.staying_advantage([1, 3], 0, probabilities=[0.5, 0.5]) == -1


def test_a_planner_sets_the_subgoals_of_a_ppo_worker_that_sees_pixels(example):
    def filmed(function):
        def call(*given):
            state, step = function(*given)
            more = {"frame": jnp.zeros((2, 16, 16, 1), jnp.uint8)}
            return state, step._replace(obs=step.obs | more, final_obs=step.final_obs | more)

        return call

    arena, names = envs.arena(num_envs=2), example("control_what_you_can")
    spec = arena.observation_spec | {"frame": Box((16, 16, 1), 0, 255, np.uint8)}
    env = replace(arena, observation_spec=spec, reset=filmed(arena.reset), step=filmed(arena.step))
    parts = names["make_parts"](arena, names["Config"]())
    worker = agents.level(
        networks.mlp_policy(env.action_spec.control, ()),
        learners.ppo(optax.adam(1e-3), minibatches=2),
        observe=lambda obs: {"frame": obs["obs"]["frame"], "place": obs["goal"].place},
        encoder=networks.policy_encoder({"frame": spec["frame"], "place": Box((2,))}, width=4),
    )
    state = jax.eval_shape(
        experiment.trainer(env, replace(parts, worker=worker).agent(env)).init, KEY
    )
    assert {"worker/kl", "forward_model/loss"} <= state.metric_sums.keys()
    assert "frames" in state.params["worker"]["encoder"]


def test_parts_that_do_not_fit_are_refused():
    head, level = networks.mlp_policy(2), agents.level
    bandit = options.selecting_manager(task_graphs.uniform_selector(2))
    for make, message in [
        (lambda: level(head, A2C, relabel=subgoals.hindsight(PLACES)), "need an off-policy"),
        (lambda: level(head, A2C, horizon=3), "no argument horizon"),
        (lambda: level(level(head)), "takes a policy"),
        (lambda: level(bandit, A2C), "learns from outcomes"),
        (lambda: agents.hierarchy(level(head), level(head, terminate=options.after(2))), "lowest"),
        (
            lambda: agents.hierarchy(agents.hierarchy(level(head), level(head)), level(head)),
            "in turn",
        ),
        (lambda: trained(recorded(relabel=subgoals.hindsight(PLACES, actions=PLACES))), "manager"),
    ]:
        with pytest.raises(UsageError, match=message):
            make()
