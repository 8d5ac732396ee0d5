"""The flat and the two-level agent on probe tasks whose solutions are known."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import agents, checks, envs, experiment, learners, networks, options
from intrinsic_control.envs import batching
from intrinsic_control.types import Box, Discrete, Learner, Network

KEY = jax.random.key(0)
SCALE = Network(lambda key, obs: jnp.float32(1), lambda scale, obs: scale * obs)


def probe(reward, *, length, spec=None, truncate=False, num_envs=16):
    """Shows the time, and in the first step only a cue of ±1. Pays reward(cue, time, action)."""

    def step(key, state, action):
        cue, time = state
        ended = time + 1 == length
        paid = jnp.float32(reward(cue, time, action))
        return (cue, time + 1), batching.Outcome(paid, ended & (not truncate), ended & truncate, {})

    return batching.from_functions(
        reset=lambda key: (jax.random.rademacher(key, (), float), jnp.int32(0)),
        step=step,
        observe=lambda state: jnp.array([state[0] * (state[1] == 0), state[1] / length]),
        observation_spec=Box((2,)),
        action_spec=spec or Discrete(2),
        num_envs=num_envs,
    )


def train(env, agent, iterations):
    trainer = experiment.trainer(env, agent)
    return jax.jit(lambda: trainer.advance(KEY, trainer.init(KEY), iterations))()


def recorder():
    """A learner that changes nothing, and reports the batch that it was given."""

    def update(key, state, params, batch):
        return (
            state,
            params,
            batch._replace(predict=None, activations=None, env_steps=None)._asdict(),
        )

    return Learner(lambda key, params, batch: (), update)


def batches(env, agent, restarts=1):
    """What the learners were last given, and the trajectory, in iterations that start afresh."""

    def run():
        timestep = env.reset(KEY)[1]
        params = agent.policy.init(KEY, timestep)

        def iterate(state, _):
            actor = experiment.rollout.start(KEY, env, agent.policy, params)
            _, trajectory = experiment.rollout.unroll(
                KEY, env, agent.policy, params, actor, length=agent.unroll_length
            )
            state, _, given = agent.learn(KEY, state, params, trajectory)
            return state, (given, trajectory)

        return jax.lax.scan(iterate, agent.init(KEY, params, timestep), length=restarts)[1]

    return jax.tree.map(lambda leaf: np.asarray(leaf)[-1], jax.jit(run)())


def hierarchy(**settings):
    parts = {
        "manager": networks.lstm_policy(2, width=8),
        "worker": networks.lstm_policy(2, num_goals=2, width=8),
        "terminate": options.after(3),
    }
    return options.call_and_return(**{**parts, **settings})


@pytest.mark.parametrize("algorithm", [learners.a2c, learners.ppo])
def test_the_flat_agent_remembers_a_cue(algorithm):
    env = probe(lambda cue, time, action: (time == 2) & (action == (cue > 0)), length=3)
    head = networks.lstm_policy(2, width=16)
    state = train(env, agents.flat(head, algorithm(optax.adam(1e-2)), unroll_length=5), 300)
    assert state.episodes.recent.mean() > 0.9


@pytest.mark.parametrize("algorithm", [learners.a2c, learners.ppo])
def test_the_flat_agent_learns_continuous_actions(algorithm):
    spec = Box((1,), 0.0, 4.0)
    env = probe(lambda cue, time, action: -abs(action[0] - 2 - cue), length=1, spec=spec)
    head = networks.lstm_policy(spec, width=16)
    state = train(env, agents.flat(head, algorithm(optax.adam(2e-3)), unroll_length=4), 1600)
    assert state.episodes.recent.mean() > -0.3  # Ignoring the cue costs at least 1.


def test_both_levels_learn_when_only_the_manager_is_paid_by_the_task():
    # The observation is the last action; the worker is paid for obeying, and the task wants 1.
    env = batching.from_functions(
        reset=lambda key: jnp.int32(0),
        step=lambda key, _, action: (action, batching.Outcome(action, action < 0, action < 0, {})),
        observe=lambda action: jnp.float32(action)[None],
        observation_spec=Box((1,)),
        action_spec=Discrete(2),
        num_envs=16,
    )
    policy = hierarchy(worker_reward=lambda step: jnp.float32(step.next_obs[0] == step.goal))
    a2c = learners.a2c(optax.adam(1e-2), discount=0.5)
    agent = agents.two_level(
        policy, worker_learner=a2c, manager_learner=a2c, unroll_length=4, manager_unroll_length=2
    )
    state = train(env, agent, 600)
    assert state.actor.carry.goal.mean() > 0.9 and state.actor.timestep.reward.mean() > 0.9
    assert state.agent_state.manager.clock == (600 * 4 - 1) // 3 // 2

    steering = experiment.measure_steering(
        KEY,
        env,
        policy,
        state.params,
        steps=60,
        goal_rewards=lambda step: jax.nn.one_hot(step.next_obs[0].astype(int), 2),
    )
    assert steering.ratio > 4


def test_what_each_level_is_trained_on():
    env = probe(lambda cue, time, action: 1, length=5, truncate=True, num_envs=2)
    policy = hierarchy(discount=0.9, worker_reward=lambda step: step.elapsed * 10.0)
    agent = agents.two_level(
        policy,
        worker_learner=recorder(),
        manager_learner=recorder(),
        unroll_length=8,
        manager_unroll_length=2,
    )
    given, trajectory = batches(env, agent)
    assert given["worker/reward_per_step"] == 18.75
    assert given["worker/reward"][:, 0].tolist() == [10, 20, 30, 10, 20, 10, 20, 30]
    assert np.flatnonzero(given["worker/truncated"][:, 0]).tolist() == [2, 4, 7]
    assert not given["worker/terminated"].any()

    # Three steps of 1 and a next value of 10 make a target of 10.
    targets = given["manager/reward"][:, 0] + given["manager/discount"][:, 0] * 10
    np.testing.assert_allclose(targets, [10, 10], rtol=1e-6)
    np.testing.assert_allclose(given["manager/reward"][:, 0], [2.71, 1.9], rtol=1e-6)
    assert given["manager/truncated"][:, 0].tolist() == [False, True]
    np.testing.assert_array_equal(given["manager/obs"], trajectory.transitions.obs[[0, 3]])
    np.testing.assert_array_equal(given["manager/choices"].sample, trajectory.extras.goal[[0, 3]])


def test_an_option_that_a_restart_cuts_off_is_left_out():
    env = probe(lambda *_: 1, length=50, num_envs=1)
    agent = agents.two_level(
        hierarchy(),
        worker_learner=recorder(),
        manager_learner=recorder(),
        unroll_length=4,
        manager_unroll_length=3,
    )
    given = batches(env, agent, restarts=3)[
        0
    ]  # Each start finishes one option, and begins another.
    assert given["manager/mask"].all() and given["manager/reward"][:, 0].tolist() == [3, 3, 3]


def test_no_option_is_lost_when_every_step_ends_one():
    a2c = learners.a2c(optax.sgd(0.0))
    agent = agents.two_level(
        hierarchy(),
        worker_learner=a2c,
        manager_learner=a2c,
        unroll_length=7,
        manager_unroll_length=2,
    )
    manager = train(probe(lambda *_: 0, length=1), agent, 3).agent_state.manager
    assert manager.clock == 10 and not manager.buffer.size.any()


def test_a_loss_changes_its_own_level_and_the_encoder_only():
    def make(worker_rate, manager_rate):
        agent = agents.two_level(
            hierarchy(encoder=SCALE, target_encoder=True),
            worker_learner=learners.a2c(optax.sgd(worker_rate)),
            manager_learner=learners.a2c(optax.sgd(manager_rate)),
            unroll_length=8,
            manager_unroll_length=1,
            target_period=16,
        )
        return experiment.trainer(probe(lambda *_: 1, length=5), agent)

    # Inside the program, the compiler may work it out twice, and round differently.
    start = jax.jit(make(0.0, 0.0).init)(KEY)

    def changes(*rates):
        trainer = make(*rates)

        def once(state, until):
            state = trainer.advance(KEY, state, until)
            return state, jax.tree.map(lambda a, b: abs(a - b).sum(), state.params, start.params)

        moved = jax.lax.scan(once, start, jnp.array([1, 2]))[1]
        return {name: sum(jax.tree.leaves(part)) for name, part in moved.items()}

    # [which level learns, iteration]
    moved = jax.jit(jax.vmap(changes))(*0.1 * jnp.eye(2))
    assert (moved["encoder"] > 0).all()
    assert (moved["worker"][:, 0] > 0).tolist() == [True, False]
    assert (moved["manager"][:, 0] > 0).tolist() == [False, True]
    np.testing.assert_array_equal(moved["target"], moved["encoder"] * np.array([[0, 1]]))


def test_ppo_starts_each_update_at_a_ratio_of_one_on_pixels():
    ppo = learners.ppo(optax.sgd(0.0), epochs=1, minibatches=2)
    policy = hierarchy(
        encoder=networks.conv_encoder((2, 2), width=8),
        worker=networks.lstm_policy(5, num_goals=2, width=8),
    )
    agent = agents.two_level(
        policy, worker_learner=ppo, manager_learner=ppo, unroll_length=5, manager_unroll_length=2
    )
    trainer = experiment.trainer(envs.key_door(num_envs=2, max_steps=7), agent)

    def run():
        state = trainer.init(KEY)
        # Larger weights make the policy show any mistake in its memory.
        state = state._replace(params=jax.tree.map(lambda leaf: 10 * leaf, state.params))
        return trainer.advance(KEY, state, 6)

    sums = jax.jit(run)().metric_sums
    assert sums["manager/entropy"] > 0
    assert max(sums["worker/kl"], sums["manager/kl"]) < 1e-10


def test_a_manager_that_cannot_learn_is_refused():
    a2c, policy = learners.a2c(optax.sgd(0.1)), hierarchy(manager=options.random_manager(2))
    with pytest.raises(checks.UsageError, match="needs an ActorCritic"):
        agents.two_level(policy, worker_learner=a2c, manager_learner=a2c)
