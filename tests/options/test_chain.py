import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import options, subgoals, task_graphs
from intrinsic_control.types import Policy, TimeStep

KEY = jax.random.key(0)


def chain_of(*tasks):
    return options.start_chain(task_graphs.Plan(jnp.array(tasks)))


@pytest.mark.parametrize(
    ("succeeded", "failed", "reward", "task"),
    [(True, False, 1, -1), (False, True, 0, -1), (False, False, 0, 0), (True, True, 1, -1)],
)
def test_only_the_success_exit_pays(variant, succeeded, failed, reward, task):
    chain, paid = variant(options.advance_chain)(chain_of(0), options.Exit(succeeded, failed))
    assert (paid, chain.task, chain.failed) == (reward, task, failed and not succeeded)


def test_each_option_has_its_own_termination_and_pays_before_the_next_begins():
    terminate = options.at_goal(radius=[0.1, 1.0, 0.1], patience=[9, 9, 2])
    chain, history = chain_of(1, 0, 2), []
    for distance in (2.0, 0.9, 0.9, 0.0, 5.0, 5.0, 0.0):
        task = chain.task
        exit = terminate(chain, jnp.array([distance]), jnp.zeros(1))
        chain, reward = options.advance_chain(chain, exit)
        history.append((int(task), int(reward)))
    assert history == [(1, 0), (1, 1), (0, 0), (0, 1), (2, 0), (2, 0), (-1, 0)]


def follow(generator, positions, ends, patience=None):
    """Plays the plan 0 → 1 in two environments; returns each step's (task, goal) in both."""
    space = task_graphs.TaskSpace({"agent": [0], "box": [1]}, observation_size=2)
    echo = Policy(
        lambda key, timestep: (),
        lambda key, params, timestep: (),
        lambda key, params, carry, step: ((), (step.obs["task"], step.obs["desired_goal"]), ()),
    )
    policy = options.follow_plans(
        echo,
        space=space,
        choose_plans=lambda key, planning: task_graphs.Plan(jnp.array([[0, 1], [0, 1]])),
        generator=generator,
        terminate=options.at_goal(radius=0.5, patience=patience),
    )
    carry, history, act = None, [], jax.jit(policy.act)
    for index, (position, end) in enumerate(zip(positions, ends, strict=True)):
        obs = {"observation": jnp.array([[position, 3.0]] * 2), "goals": jnp.full((2, 2, 1), 8.0)}
        step = TimeStep(obs, obs, jnp.zeros(2), jnp.array([end, False]), jnp.zeros(2, bool), {})
        params = policy.init(KEY, step)
        carry = carry or policy.initial_carry(KEY, params, step)
        carry, ((task, goal), final), _ = act(jax.random.key(index), params, carry, step)
        assert final.tolist() == [1, 1]
        history.append(np.c_[task, goal])
    return np.array(history)


TO_THE_BOX = subgoals.scripted(lambda request: request.observation[1:])


def test_a_plan_moves_on_at_its_subgoal_and_restarts_with_its_own_episode():
    history = follow(TO_THE_BOX, [0.0, 1.0, 2.8, 8.0, 0.0], [False] * 4 + [True])
    assert history[:, 0].tolist() == [[0, 3], [0, 3], [1, 8], [1, 8], [0, 3]]
    assert history[-1, 1].tolist() == [1, 8]


def test_a_failed_stage_hands_over_to_the_final_task():
    history = follow(TO_THE_BOX, [0.0] * 4, [False] * 4, patience=2)
    assert history[:, 0, 0].tolist() == [0, 0, 1, 1]


def test_a_random_subgoal_stays_until_the_episode_ends():
    generator = subgoals.random(lambda key, task: 5 + jax.random.uniform(key, (1,)))
    goals = follow(generator, [0.0] * 3, [False, False, True])[..., 1]
    assert goals[0, 0] == goals[1, 0] != goals[2, 0]
    assert goals[0, 0] != goals[0, 1] == goals[2, 1]
