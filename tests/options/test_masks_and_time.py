"""Masks and the length of options reach every level that needs them, whatever wraps it."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import agents, envs, experiment, learners, networks, options, task_graphs
from intrinsic_control._core.checks import UsageError
from intrinsic_control.types import Box, Discrete, MultiBinary, MultiDiscrete, Network

KEY, ADAM = jax.random.key(0), optax.adam(1e-2)
A2C, VECTOR, ONLY_1 = learners.a2c(ADAM), Box((2,)), np.array([False, True, False])
LINEAR = Network(lambda key, x: jnp.eye(2), lambda weights, x: x @ weights)


def endless(mask=None, action_spec=Discrete(3)):  # noqa: B008
    """Every step pays 1."""

    def observe(time):
        x = jnp.array([1.0, 0.0])
        return x if mask is None else options.Restricted(x, jnp.asarray(mask))

    return envs.from_functions(
        reset=lambda key: jnp.int32(0),
        step=lambda key, time, action: (time, envs.Outcome(time + 1, time < 0, time < 0, {})),
        observe=observe,
        observation_spec=VECTOR
        if mask is None
        else options.Restricted(VECTOR, MultiBinary(len(mask))),
        action_spec=action_spec,
        num_envs=8,
    )


def dqn(choices=3, **settings):
    return learners.dqn(networks.mlp((), choices), ADAM, **settings)


def flat(head=None, **settings):
    return agents.flat(head or networks.mlp_policy(3, ()), A2C, unroll_length=4, **settings)


def under(manager, worker, **settings):
    settings = {"terminate": options.after(1), **settings}
    return options.call_and_return(manager=manager, worker=worker, **settings)


def played(env, policy):
    def play():
        params = policy.init(KEY, env.reset(KEY)[1])
        return experiment.rollout.play(KEY, env, policy, params, steps=8)

    return jax.jit(play)()


CHOOSERS = {
    "standardized dqn": lambda: learners.standardized(dqn()).policy,
    "greedy": lambda: learners.standardized(dqn(features=lambda x: x)).greedy,
    "standardized": lambda: flat(standardize=True).policy,
    "own encoder": lambda: flat(encoder=LINEAR).policy,
    "recurrent": lambda: (
        flat(networks.lstm_policy(3, width=4), encoder=networks.policy_encoder(VECTOR)).policy
    ),
    "selector": lambda: options.selecting_manager(task_graphs.uniform_selector(3)),
    "hierarchy": lambda: under(
        options.random_manager(2), networks.mlp_policy(3, (), num_goals=2), encoder=LINEAR
    ),
}


@pytest.mark.parametrize("name", CHOOSERS)
def test_no_manager_begins_a_forbidden_option(name):
    policy = under(
        CHOOSERS[name](), options.random_manager(3), initiation=lambda obs: jnp.asarray(ONLY_1)
    )
    assert (played(endless(), policy).extras.goal == 1).all()


def option_critic(env):
    ends = options.LearnedTermination(networks.mlp((), 3))
    policy = under(
        options.value_policy(networks.mlp((), 3), epsilon=1.0),
        networks.mlp_policy(3, (), num_goals=3),
        terminate=ends,
        encoder=networks.policy_encoder(env.observation_spec, width=4),
    )
    return agents.option_critic(policy, A2C, unroll_length=4)


def two_level(env):
    policy = under(networks.mlp_policy(3, ()), networks.mlp_policy(3, ()), encoder=LINEAR)
    return agents.two_level(
        policy, worker_learner=A2C, manager_learner=A2C, unroll_length=4, manager_unroll_length=2
    )


@pytest.mark.parametrize(
    ("make", "entropy"),
    [
        (lambda env: flat(standardize=True, encoder=networks.mlp((), 2)), "policy/entropy"),
        (two_level, "worker/entropy"),
        (option_critic, "options/entropy"),
    ],
)
def test_a_tasks_mask_binds_the_worker_as_it_acts_and_learns_and_not_the_manager(make, entropy):
    env = endless(ONLY_1)
    agent = make(env)
    trajectory, trainer = played(env, agent.policy), experiment.trainer(env, agent)
    assert (trajectory.transitions.action == 1).all()
    if isinstance(agent.policy, options.Hierarchy):
        assert len(np.unique(trajectory.extras.goal)) == 3
    assert jax.jit(lambda: trainer.step(KEY, trainer.init(KEY)))().metric_sums[entropy] == 0


def test_each_of_several_categorical_actions_has_its_mask():
    env = endless(np.array([0, 1, 1, 0, 1, 0, 0], bool), MultiDiscrete([2, 3, 2]))
    actions = played(env, networks.mlp_policy(env.action_spec, ())).transitions.action
    assert [np.unique(actions[..., n]).tolist() for n in range(3)] == [[1], [0, 2], [0, 1]]


def test_a_mask_on_continuous_goals_is_refused():
    goals, net = Box((1,), -1.0, 1.0), networks.mlp((), 1)
    for manager in (
        networks.mlp_policy(goals),
        learners.td3(net, net, ADAM, action_spec=goals).policy,
    ):
        with pytest.raises(UsageError, match="cannot restrict"):
            played(
                endless(), under(manager, options.random_manager(3), initiation=lambda obs: obs > 0)
            )


def test_a_restart_ends_each_option_where_it_stands_and_keeps_what_a_manager_has_learned():
    manager = options.selecting_manager(task_graphs.bandit_selector(3))
    policy = under(manager, networks.mlp_policy(3, ()), terminate=options.after(4), discount=0.5)
    trainer = experiment.trainer(
        endless(), agents.two_level(policy, worker_learner=A2C, unroll_length=10)
    )
    state = jax.jit(lambda: trainer.restart(KEY, trainer.step(KEY, trainer.init(KEY))))()
    extras = policy.act(KEY, state.params, state.actor.carry, state.actor.timestep)[2]
    option = extras.option
    assert (extras.ended & option.truncated & (option.duration == 2) & (option.reward == 1.5)).all()
    # Optimism fades with each attempt, and each of 8 environments has finished two.
    optimism = state.params["manager"]["selector"].optimism
    np.testing.assert_allclose(optimism.prod(), 0.04**3 * 0.96**16, rtol=1e-5)


def replaying(manager, terminate, discount=1.0, **settings):
    worker = dqn()
    policy = under(manager.policy, worker.policy, terminate=terminate, discount=discount)
    agent = agents.off_policy_two_level(
        endless(), policy, worker=worker, manager=manager, capacity=400, batch_size=64, **settings
    )
    return experiment.trainer(endless(), agent)


@pytest.mark.parametrize("takes_discounts", [True, False])
def test_replay_bootstraps_an_option_by_its_length(takes_discounts):
    manager = dqn(1, discount=1.0, target_step=0.2)._replace(takes_discounts=takes_discounts)
    terminate = options.either(options.on_reward(2.0), options.after(3))
    trainer = replaying(manager, terminate, discount=0.5)
    state = jax.jit(lambda: trainer.advance(KEY, trainer.init(KEY), 500))()
    layer = state.params["manager"]["network"]["params"]["Dense_0"]
    # 1 + ½ + ¼ + ⅛ V = V
    assert layer["kernel"][0, 0] + layer["bias"][0] == pytest.approx(2, abs=0.05)


def test_an_option_that_outlasts_longest_keeps_its_goal():
    def correct(key, option, worker_actions):
        return option.goal + 100  # No such action: its value is NaN.

    with pytest.raises(UsageError, match="give longest"):
        replaying(dqn(), options.on_reward(2.0), correct=correct)

    def loss(longest):
        trainer = replaying(
            dqn(), lambda _, step: step.elapsed >= 4, longest=longest, correct=correct
        )
        state = jax.jit(lambda: trainer.advance(KEY, trainer.init(KEY), 9))()
        return state.metric_sums["manager/loss"]

    assert loss(3) > 0 and np.isnan(loss(4))
