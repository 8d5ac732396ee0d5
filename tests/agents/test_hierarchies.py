"""Hierarchies on probe tasks whose solutions are known."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import agents, envs, experiment, learners, networks, options, trees
from intrinsic_control.types import Box, Discrete, Learner, Sphere, Transition

KEY = jax.random.key(0)


def guessing(length=4):
    """Shows a number below 2 throughout an episode, and pays for each action that equals it."""

    def step(key, state, action):
        ended = state[1] + 1 == length
        return (state[0], state[1] + 1), envs.Outcome(action == state[0], ended, ended & False, {})

    return envs.from_functions(
        reset=lambda key: (jax.random.randint(key, (), 0, 2), jnp.int32(0)),
        step=step,
        observe=lambda state: jax.nn.one_hot(state[0], 2),
        observation_spec=Box((2,)),
        action_spec=Discrete(2),
        num_envs=16,
    )


def train(env, agent, iterations):
    trainer = experiment.trainer(env, agent)
    return jax.jit(lambda: trainer.advance(KEY, trainer.init(KEY), iterations))()


def test_three_levels_learn_though_only_the_top_is_paid_by_the_task():
    def level(worker, learner, reward, horizon, **settings):
        manager = networks.mlp_policy(2, ())
        policy = options.call_and_return(
            manager=manager,
            worker=worker,
            worker_reward=reward,
            terminate=options.after(horizon),
            **settings,
        )
        return agents.two_level(
            policy,
            worker_learner=learner,
            manager_learner=a2c,
            unroll_length=8,
            manager_unroll_length=4,
        )

    a2c = learners.a2c(optax.adam(0.05), discount=0.5)
    # The bottom is scripted to do as it is told. The middle is paid for passing on the top's goal.
    bottom = options.with_scripts(
        networks.mlp_policy(2, (), num_goals=2), {0: lambda *_: 0, 1: lambda *_: 1}
    )
    lower = level(bottom, a2c, lambda step: step.reward, 1)

    def obeyed(step):
        action = jnp.where(step.reward > 0, step.obs.argmax(), 1 - step.obs.argmax())
        return jnp.float32(action == step.goal)

    state = train(guessing(), level(lower.policy, lower, obeyed, 2, subepisodes=True), 150)
    assert state.episodes.recent.mean() > 3.7  # Chance earns 2.


def test_the_option_critics_update_has_the_papers_target_and_raises_the_worse_options_end():
    env = guessing(100)
    table = networks.mlp((), 2)._replace(init=lambda key, x: 0.0, apply=lambda p, x: p + 0 * x)
    policy = options.call_and_return(
        manager=options.value_policy(
            table._replace(init=lambda *_: jnp.array([[1.0, 3.0]])), epsilon=1
        ),
        worker=networks.mlp_policy(2, (), num_goals=2),
        terminate=options.LearnedTermination(
            table._replace(init=lambda *_: jnp.log(jnp.full((1, 2), 1 / 3)))
        ),
    )
    a2c = learners.a2c(optax.sgd(1.0), discount=0.9)

    def update(key, state, params, batch):
        state, params, _ = a2c.update(key, state, params, batch)
        return state, params, {"next_value": batch.next_value}

    @jax.jit
    def learn_once():
        agent = agents.option_critic(policy, Learner(a2c.init, update))
        first = env.reset(KEY)[1]
        params = policy.init(KEY, first)
        played = experiment.rollout.play(KEY, env, policy, params, steps=3)
        return (
            params,
            played.extras.goal,
            *agent.learn(KEY, agent.init(KEY, params, first), params, played)[1:],
        )

    params, option, after, seen = learn_once()
    np.testing.assert_allclose(0.9 * seen["options/next_value"], np.where(option, 2.7, 1.35), 1e-5)
    assert np.sign(after["termination"] - params["termination"]).tolist() == [[1, 0]]


def test_the_transition_policy_gradient_turns_the_manager_to_the_way_that_paid():
    # The state drifts along one axis for a whole episode. Only drifting along the first pays.
    def step(key, state, action):
        axis, time = state
        return (axis, time + 1), envs.Outcome(axis == 0, time == 3, time < 0, {})

    env = envs.from_functions(
        reset=lambda key: (jax.random.randint(key, (), 0, 2), jnp.int32(0)),
        step=step,
        observe=lambda state: jax.nn.one_hot(state[0], 2) * state[1],
        observation_spec=Box((2,)),
        action_spec=Discrete(2),
        num_envs=32,
    )
    plain = networks.mlp((), 2)._replace(
        init=lambda *_: {}, apply=lambda _, x: {"state": x, "percept": x}
    )
    policy = options.call_and_return(
        encoder=plain,
        manager=options.directing_manager(
            networks.lstm_policy(Sphere(2), width=4), horizon=2, epsilon=0
        ),
        worker=networks.directed_worker(2, width=4),
        terminate=options.after(1),
    )
    learner = learners.ppo(
        optax.adam(0.02), epochs=1, minibatches=2, discount=jnp.array([0.9, 0.5])
    )
    state = train(env, agents.feudal(policy, learner, unroll_length=8), 60)
    # The last step began an episode, whose first state does not show the drift.
    heading = jax.jit(policy.act)(KEY, state.params, state.actor.carry, state.actor.timestep)[
        2
    ].goal
    assert heading.directions[0, -1] @ jnp.array([1, -1]) / 2**0.5 > 0.8


def test_dqn_finds_the_values_of_a_two_step_task():
    # From state 0, action 1 leads to state 1, where only action 0 is available; it pays 1.
    states = options.Restricted(jnp.eye(2), jnp.array([[True, True], [True, False]]))
    obs, next_obs = (trees.index(states, jnp.array(x)) for x in ([0, 0, 1, 1], [0, 1, 0, 0]))
    ends = jnp.array([True, False, True, True])
    batch = Transition(
        obs, jnp.array([0, 1, 0, 1]), jnp.array([0.2, 0, 1, 9]), next_obs, ends, ~ends
    )
    network = networks.mlp((), 2)
    dqn = learners.dqn(
        network, optax.sgd(0.5), features=lambda x: x.obs, discount=0.9, target_step=0.2
    )
    params = {"network": network.init(KEY, obs.obs), "updates": jnp.int32(0)}
    _, params = jax.lax.fori_loop(
        0,
        200,
        lambda _, x: dqn.learner.update(KEY, *x, batch)[:2],
        (dqn.learner.init(KEY, params, batch), params),
    )
    np.testing.assert_allclose(
        network.apply(params["network"], jnp.eye(2)), [[0.2, 0.9], [1, 9]], atol=0.01
    )
    assert dqn.best_action(params, states).tolist() == [1, 0]


def test_parts_that_do_not_fit_are_refused():
    a2c, head = learners.a2c(optax.sgd(0.1)), networks.mlp_policy(2)
    fixed = options.call_and_return(manager=head, worker=head, terminate=options.after(2))
    learned = fixed.rebuilt(terminate=options.LearnedTermination(networks.mlp((), 2)))
    for make, message in [
        (lambda: agents.two_level(learned, worker_learner=a2c), "trains no LearnedTermination"),
        (lambda: agents.two_level(fixed, worker_learner=agents.flat(head, a2c)), "subepisodes"),
        (lambda: agents.option_critic(learned, a2c), "value_policy"),
        (lambda: agents.feudal(fixed, a2c), r"after\(1\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()
