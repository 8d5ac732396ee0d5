"""Agents that learn from replay, on a walk along a line."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import agents, bonuses, envs, experiment, options, replay, subgoals, trees
from intrinsic_control.learners import OffPolicy
from intrinsic_control.learners.replay_learning import memoryless
from intrinsic_control.types import Bonus, Box, Discrete, Learner

KEY = jax.random.key(0)


def line(length=7, num_envs=2):
    """Step t of an episode moves from t to t + 1 and pays t + 1. The goal is −1."""

    def step(key, x, action):
        return x + 1, envs.Outcome(x[0] + 1, jnp.bool(False), x[0] + 1 == length, {})

    return envs.from_functions(
        reset=lambda key: jnp.zeros(1),
        step=step,
        observe=lambda x: {"observation": x, "achieved_goal": x, "desired_goal": -jnp.ones(1)},
        observation_spec=dict.fromkeys(["observation", "achieved_goal", "desired_goal"], Box((1,))),
        action_spec=Box((1,), -1.0, 1.0),
        num_envs=num_envs,
    )


def recorder(action, size=400):
    """A learner whose state is the last batch that it was given."""

    def act(params, obs):
        return jnp.full((len(jax.tree.leaves(obs)[0]), 1), action)

    def init(key, params, batch):
        return jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape[1:]), leaf.dtype), batch)

    policy = memoryless(lambda key, obs: (), lambda key, *inputs: act(*inputs))
    learner = Learner(init, lambda key, state, params, batch: (batch, params, {"calls": 1.0}))
    return OffPolicy("recorder", policy, learner, act)


def trained(env, agent, iterations=1):
    trainer = experiment.trainer(env, agent)
    return jax.device_get(jax.jit(lambda: trainer.advance(KEY, trainer.init(KEY), iterations))())


def reached(step):
    return (step.next_obs["achieved_goal"] == step.obs["desired_goal"])[:, 0]


def replayed(**settings):
    sample = agents.hindsight(line(), reward=reached, **settings)
    agent = agents.off_policy(
        line(), recorder(0.0), sample=sample, unroll_length=21, batch_size=400, capacity=100
    )
    batch = trained(line(), agent).agent_state.learner
    return batch, batch.next_obs["achieved_goal"][:, 0], batch.obs["desired_goal"][:, 0]


def test_hindsight_goals_follow_their_strategy():
    batch, place, goal = replayed(share=0.75)
    assert np.mean(goal == -1) == pytest.approx(0.25, abs=0.07) and (goal >= place)[goal > 0].all()
    np.testing.assert_array_equal(batch.reward, goal == place)
    assert set(replayed(strategy=subgoals.final_step, share=1.0)[2]) == {7}
    _, place, goal = replayed(strategy=subgoals.episode_step, share=1.0)
    assert set(goal[place == 7]) == set(range(1, 8))


def test_a_pool_favours_far_goals():
    shares = []
    for pool in (1, 8):
        _, place, goal = replayed(share=1.0, min_move=4.5, pool=pool)
        shares.append(np.mean(goal - (place - 1) > 4.5))
    assert shares == pytest.approx([(3 / 7 + 2 / 6 + 1 / 5) / 7, 0.5], abs=0.07)


def test_a_bonus_is_added_in_replay_and_learning_waits_for_the_warmup():
    counting = Bonus(
        lambda key, steps: jnp.float32(100),
        lambda state, steps: jnp.full(steps.reward.shape, state),
        lambda key, state, steps: (state + 100, {}),
    )
    make = partial(agents.off_policy, line(), recorder(0.0), batch_size=400, capacity=100)
    state = trained(line(), make(bonus=counting, warmup=8), iterations=5)
    assert state.metric_sums["recorder/calls"] == 2
    assert set(state.agent_state.learner.reward) == {201, 202, 203, 204, 205}
    with pytest.raises(ValueError, match="in order"):
        make(bonus=bonuses.e3b(Discrete(2)), sample=agents.hindsight(line(), reward=reached))


def test_no_episode_spans_a_restart():
    agent = agents.off_policy(line(), recorder(0.0), unroll_length=3, batch_size=400, capacity=100)
    state = trained(line(), agent)
    given = state.params, state.actor.timestep
    buffer = agent.restart(agent.restart(state.agent_state, *given), *given).buffer
    buffer = jax.device_put(buffer)
    buffer = replay.add(buffer, trees.index(buffer.items, 0), np.zeros(2, bool))
    slots = jax.device_get(replay.sample(KEY, buffer, 100))
    assert set(zip(slots.first, slots.last, strict=True)) == {(0, 2), (3, 3)}


def test_two_levels_learn_from_their_own_transitions():
    def move_goal(step):
        before, after = step.obs["achieved_goal"], step.next_obs["achieved_goal"]
        return subgoals.goal_transition(before, step.goal, after)

    worker, manager = recorder(0.5), recorder(10.0)
    policy = options.call_and_return(
        manager=manager.policy,
        worker=worker.policy,
        terminate=options.after(3),
        worker_reward=lambda step: -move_goal(step)[0],
        move_goal=move_goal,
        discount=0.5,
    )

    def correct(key, option, worker_actions):
        goals = jnp.zeros((3, 1))
        return option.goal + jnp.sum(worker_actions(goals), where=option.happened[:, None])

    settings = {"longest": 3, "unroll_length": 23, "batch_size": 400, "capacity": 600}
    agent = agents.off_policy_two_level(
        line(), policy, worker=worker, manager=manager, correct=correct, **settings
    )
    below, above = (level.learner for level in trained(line(), agent).agent_state[:2])

    time = below.obs["obs"]["observation"]
    np.testing.assert_array_equal(below.obs["goal"], 10 - time % 3)
    np.testing.assert_array_equal(below.next_obs["goal"], 9 - time % 3)
    np.testing.assert_array_equal(below.reward, -below.next_obs["goal"][:, 0])

    start, end = above.obs["observation"][:, 0], above.next_obs["observation"][:, 0]
    found = set(zip(start, end, above.reward, above.action[:, 0], above.truncated, strict=True))
    assert found == {(0, 3, 2.75, 11.5, False), (3, 6, 8, 11.5, False), (6, 7, 7, 10.5, True)}
    assert np.mean(start == 6) == pytest.approx(1 / 3, abs=0.07)  # Not 1/7, its share of the steps.
