import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import replay, rewards, subgoals
from intrinsic_control.learners.replay_learning import td_target
from intrinsic_control.types import Transition

KEY = jax.random.key(0)


def reached(step):
    return rewards.goal_reached(step.next_obs["achieved_goal"], step.obs["desired_goal"], radius=0)


def walk(terminated=False):
    """States 0, 1, 2, 3 on the way to a goal of 9, as [3] transitions."""
    states, goal = jnp.arange(4.0)[:, None], jnp.full((3, 1), 9.0)
    last = jnp.arange(3) == 2
    obs, next_obs = ({"achieved_goal": x, "desired_goal": goal} for x in (states[:3], states[1:]))
    return Transition(obs, jnp.zeros(3), -jnp.ones(3), next_obs, last & terminated, last)


def test_the_final_goal_is_the_state_after_the_last_step():
    steps = jax.tree.map(lambda x: x[:, None], walk())
    buffer = replay.init(jax.tree.map(lambda x: x[0], steps), capacity=9)
    buffer = replay.extend(buffer, steps, steps.done)
    slots = replay.sample(KEY, buffer, 50)
    goals = replay.read(buffer, subgoals.final_step(KEY, slots), slots.env).next_obs[
        "achieved_goal"
    ]
    batch = subgoals.relabel(replay.read(buffer, slots.step, slots.env), goals, reward=reached)
    assert (batch.obs["desired_goal"] == 3).all() and (batch.next_obs["desired_goal"] == 3).all()
    np.testing.assert_array_equal(batch.reward, slots.step == 2)


@pytest.mark.parametrize(("terminates", "target"), [(reached, 0.0), (None, -4.5)])
def test_relabelling_recomputes_termination(variant, terminates, target):
    def relabel(steps, goal):
        return subgoals.relabel(steps, goal, reward=lambda s: reached(s) - 1, terminates=terminates)

    batch = variant(relabel)(walk(terminated=True), jnp.full((3, 1), 2.0))
    targets = td_target(batch, jnp.full(3, -5.0), discount=0.9)
    np.testing.assert_allclose(targets, [-5.5, target, -5.5])
    assert batch.truncated.tolist() == [False, False, True]


def test_the_horizon_bounds_future_steps():
    slots = replay.Slots(*(jnp.full(200, value) for value in (4, 0, 0, 50)))
    assert set(subgoals.future_step(KEY, slots, horizon=3).tolist()) == {4, 5, 6}
