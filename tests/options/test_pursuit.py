from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import options, subgoals
from intrinsic_control import task_graphs as tg
from intrinsic_control.options.pursuit import pursuing_manager
from intrinsic_control.types import TimeStep

KEY = jax.random.key(0)
SPACE = tg.TaskSpace({"agent": [0], "key": [1], "axe": [2], "chest": [3]}, observation_size=4)
GOALS = np.array([[[50.0], [60], [70], [80]]], np.float32)


def given(observations, *, tries=2):
    """The worker's (task, place) at each observation. A subgoal is the next task's place."""
    manager = pursuing_manager(
        SPACE,
        lambda key, _: tg.Plan(jnp.arange(4)[None]),
        subgoals.scripted(lambda ask: SPACE.achieved(ask.observation)[ask.next_task]),
        options.UntilAchieved(radius=1.0, patience=1, tries=tries),
        tuple,
    )
    worker = options.scripted_policy(lambda key, obs: obs["goal"])
    policy = options.call_and_return(manager=manager, worker=worker, hide_goal=True)

    def timestep(observation):
        obs = {"observation": jnp.array([observation], jnp.float32), "goals": GOALS}
        return TimeStep(obs, obs, jnp.zeros(1), jnp.zeros(1, bool), jnp.zeros(1, bool), {})

    params = policy.init(KEY, timestep(observations[0]))
    carry, found = policy.initial_carry(KEY, params, timestep(observations[0])), []
    for step in map(timestep, observations):
        carry, goal, _ = partial(policy.act, KEY, params)(carry, step)
        found.append((SPACE.names[goal.task[0]], float(goal.place[0, 0])))
    return found


def test_the_latest_task_in_hand_goes_first_and_what_came_about_by_the_way_is_skipped():
    steps = {
        (0, 10, 5, 30): ("agent", 50),
        (2, 10, 5, 30): ("agent", 10),
        (7, 10, 7, 30): ("agent", 10),
        (10, 10, 10, 30): ("key", 60),
        (11, 11, 11, 30): ("axe", 30),
        (25, 30, 30, 30): ("agent", 30),
        (31, 31, 31, 31): ("chest", 80),
        (90, 90, 90, 30): ("chest", 80),
    }
    assert given(list(steps)) == list(steps.values())


def test_a_task_that_does_not_come_about_is_given_up_after_its_tries():
    start, stuck = (0, 10, 5, 30), (2, 10, 5, 30)
    one_try = [("agent", 10)] * 3 + [("key", 60)]
    assert given([start] + [stuck] * 9) == [("agent", 50), *one_try, *one_try, ("agent", 5)]
