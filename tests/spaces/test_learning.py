"""Probe tasks, in which the best action depends on a category in no order that a line could fit."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import agents, envs, experiment, learners, networks, options, subgoals
from intrinsic_control._core import observations
from intrinsic_control.types import Box, Discrete, MultiBinary, MultiDiscrete, Transition

KEY, ADAM = jax.random.key(0), optax.adam(0.05)
STATES = Discrete(6, start=100)
BEST = np.array([0, 2, 0, 1, 2, 0])


def bandit(action_spec, pay, observation_spec=STATES):
    """One step; `pay(action, the best of three choices in this state)`."""

    def step(key, state, action):
        reward = pay(action, jnp.asarray(BEST)[state - STATES.start])
        return state, envs.Outcome(reward, state >= 0, state < 0, {})

    return envs.from_functions(
        reset=lambda key: jax.random.randint(key, (), STATES.low, STATES.high + 1, jnp.int32),
        step=step,
        observe=lambda state: state,
        observation_spec=observation_spec,
        action_spec=action_spec,
        num_envs=64,
    )


def score(env, agent, iterations=150):
    trainer = experiment.trainer(env, agent)
    state = jax.jit(lambda: trainer.advance(KEY, trainer.init(KEY), iterations))()
    return state.episodes.recent.mean()


def linear_policy(env, learner=learners.a2c, rate=0.05, **settings):
    head = networks.mlp_policy(env.action_spec, ())
    return agents.flat(head, learner(optax.adam(rate)), unroll_length=4, **settings)


def test_one_hot_has_the_worked_value():
    spec = MultiDiscrete([[2], [3]], start=[[-1], [7]])
    found = observations.one_hot(spec, np.array([[[0], [7]], [[-1], [9]]], np.int8))
    assert found.tolist() == [[0, 1, 1, 0, 0], [1, 0, 0, 0, 1]]
    assert observations.one_hot(Discrete(300), np.uint8(200)).argmax() == 200


@pytest.mark.parametrize(
    "make",
    [
        linear_policy,
        lambda env: linear_policy(env, standardize=True),
        lambda env: linear_policy(env, encoder=networks.policy_encoder(env.observation_spec)),
        lambda env: linear_policy(env, encoder=networks.policy_encoder(STATES), standardize=True),
        lambda env: agents.off_policy(
            env,
            learners.standardized(learners.dqn(networks.mlp((), 3), ADAM, epsilon=0.0, anneal=100)),
            capacity=1000,
        ),
    ],
    ids=["plain", "standardized", "encoded", "both", "dqn"],
)
def test_discrete_observations_and_actions_with_a_start_are_learned(make):
    env = bandit(Discrete(3, start=-1), lambda action, best: action == best - 1)
    assert score(env, make(env)) > 0.9


def test_the_same_states_as_numbers_are_not():
    env = bandit(Discrete(3), lambda action, best: action == best, Box((), dtype=np.int32))
    assert score(env, linear_policy(env, standardize=True)) < 0.7


@pytest.mark.parametrize(("learner", "rate"), [(learners.a2c, 0.05), (learners.ppo, 0.01)])
def test_multi_discrete_binary_and_far_bounded_actions_are_learned(learner, rate):
    def pay(action, best):
        pair = (action["pair"] == jnp.array([best, 5 + best % 2])).all()
        bits = (action["bits"] == jnp.array([best == 1, best != 1])).all()
        return (jnp.float32(pair) + bits + (jnp.abs(action["far"] - 1000 - 200 * best) < 100)) / 3

    spec = {
        "pair": MultiDiscrete([3, 2], [0, 5]),
        "bits": MultiBinary(2),
        "far": Box((), 1e3, 1400),
    }
    env = bandit(spec, pay)
    assert score(env, linear_policy(env, learner, rate=rate)) > 0.9


def test_a_value_that_is_no_category_is_nan():
    found = observations.one_hot(Discrete(2, start=5), np.array([6, 7, 5.5, np.nan, 0]))
    np.testing.assert_array_equal(found[:, 1], [1, np.nan, np.nan, np.nan, 0])


def test_a_wrapper_that_makes_numbers_of_categories_says_so():
    inner = bandit(Discrete(3), lambda action, best: action)

    def reset(key):
        state, timestep = inner.reset(key)
        return state, timestep._replace(obs=timestep.obs / 200)

    assert "specs" in inner.reset(KEY)[1].info
    assert "specs" not in replace(inner, observation_spec=Box(()), reset=reset).reset(KEY)[1].info


def test_h_dqn_pays_for_a_state_that_counts_from_a_start(example):
    names, env = example("h_dqn"), bandit(Discrete(3), lambda action, best: action)
    policy = names["make_agent"](names["Config"](), env).policy
    step = options.OptionStep(None, jnp.int32(102), None, None, jnp.int32(2), None, None, None)
    assert policy.worker_reward(step) == 1 and policy.succeed(KEY, step)


@pytest.mark.parametrize("script", ["ddpg_her", "hiro", "sac"])
@pytest.mark.parametrize("goal", [Discrete(3), {"a": Box((2, 2)), "b": Box((), dtype=np.uint8)}])
def test_the_control_scripts_take_any_goal_or_refuse_it_by_name(example, script, goal):
    spec = dict.fromkeys(["observation", "achieved_goal", "desired_goal"], goal)
    env = envs.from_functions(
        reset=lambda key: jnp.int32(0),
        step=lambda key, t, action: (t, envs.Outcome(0.0, False, False, {})),
        observe=lambda t: jax.tree.map(lambda x: x[0], envs.zeros(spec, 1)),
        observation_spec=spec,
        action_spec=Box((1,), -1.0, 1.0),
        num_envs=2,
    )
    names, more = example(script), {"bonus": "error"} if script == "sac" else {}
    config = names["Config"](goal_radius=0.5, capacity=100, **more)
    if script == "hiro" and goal == Discrete(3):
        with pytest.raises(ValueError, match="observations must be Boxes"):
            names["make_agent"](config, env)
        return
    state = jax.eval_shape(experiment.trainer(env, names["make_agent"](config, env)).init, KEY)
    assert any("critic_loss" in name for name in state.metric_sums)
    if script == "sac" and goal == Discrete(3):
        assert state.agent_state.bonus["error"].observations.mean.shape == (3,)


def test_a_worker_reads_categorical_goals_one_hot():
    env = bandit(Discrete(3), lambda action, best: action == 1)
    policy = options.call_and_return(
        manager=options.random_manager(3),
        worker=networks.mlp_policy(3, ()),
        # No line through the goal's number gives 1 for the middle goal alone.
        worker_reward=lambda step: jnp.where(step.goal == 1, step.reward, 1 - step.reward),
        terminate=options.after(1),
    )
    trainer = experiment.trainer(env, agents.two_level(policy, worker_learner=learners.a2c(ADAM)))
    state = jax.jit(lambda: trainer.advance(KEY, trainer.init(KEY), 60))()
    after = jax.jit(trainer.step)(KEY, state)
    name = "worker/reward_per_step"
    assert after.metric_sums[name] - state.metric_sums[name] > 0.9


def test_goals_are_compared_in_floats_whatever_their_space():
    obs = {"achieved_goal": np.uint8([[255]]), "desired_goal": np.uint8([[0]])}
    assert agents.with_way_to_goal(obs).tolist() == [[255, 0, -255]]
    goal = {"bits": np.array([True, False]), "place": np.uint8([[0, 3]])}
    step = options.OptionStep(None, goal, None, None, goal, None, None, None)
    assert options.on_reaching()(KEY, step)
    moved = step._replace(next_obs=goal | {"place": np.uint8([[1, 3]])})
    assert not options.on_reaching()(KEY, moved) and options.on_reaching(radius=1.0)(KEY, moved)

    batch = jax.tree.map(lambda leaf: leaf[None], goal)
    steps = Transition.blank({"desired_goal": batch}, None)
    other = batch | {"place": np.uint8([[[9, 9]]])}
    relabelled = subgoals.relabel(
        steps, other, reward=lambda x: x.obs["desired_goal"]["place"][:, 0, 0]
    )
    assert relabelled.reward.tolist() == [9]


def test_progress_towards_a_discrete_goal_is_paid_for_each_environment():
    env = envs.from_functions(
        reset=lambda key: jnp.int32(0),
        step=lambda key, state, action: (
            action,
            envs.Outcome(action * 0, action < 0, action < 0, {}),
        ),
        observe=lambda state: {"achieved_goal": state, "desired_goal": jnp.int32(2)},
        observation_spec=dict.fromkeys(["achieved_goal", "desired_goal"], Discrete(3)),
        action_spec=Discrete(3),
        num_envs=3,
    )
    paid = envs.paid_for_progress(env, unit=2**0.5)
    reward = paid.step(KEY, paid.reset(KEY)[0], jnp.arange(3))[1].reward
    np.testing.assert_allclose(reward, [0, 0, 1], atol=1e-6)
