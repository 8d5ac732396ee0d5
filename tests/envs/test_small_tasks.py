import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import envs, experiment
from intrinsic_control.types import Box, Policy

KEY = jax.random.key(0)


def always(action):
    return Policy(None, lambda *_: (), lambda key, _, carry, step: ((), action(key, step), ()))


@pytest.mark.parametrize(("action", "expected"), [(0, 0.01), (1, 0.208)])
def test_the_chain_pays_as_a_gamblers_ruin_predicts(action, expected):
    policy = always(lambda key, step: jnp.full(4000, action))
    played = experiment.evaluate(KEY, envs.stochastic_chain(num_envs=4000), policy, ())
    assert played.episode_return.mean() == pytest.approx(expected, rel=0.1)


def test_the_four_rooms_slip_and_move_their_goal():
    env = envs.make("fourrooms", num_envs=200, seed=0, move_goal_after=200 * 150)
    policy = always(lambda key, step: jax.random.randint(key, (200,), 0, 4))
    played = jax.device_get(experiment.rollout.play(KEY, env, policy, (), steps=300))
    places, paid = played.info["position"], played.transitions.reward > 0
    assert len(np.unique(places.reshape(-1, 2), axis=0)) == 104
    assert np.unique(places[:150][paid[:150]], axis=0).tolist() == [[7, 9]]
    ((row, column),) = np.unique(places[150:][paid[150:]], axis=0)
    assert row > 7 and column > 6
    # In the open, a move goes its way 2/3 + 1/12 of the time.
    inside = (np.abs(places[:-1] - 3) <= 1).all(-1) & (played.transitions.action[1:] == 1)
    assert np.mean(np.diff(places, axis=0)[inside][:, 1] == 1) == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"render": lambda state: None}, r"render must take \(state, marks\)"),
        ({"coordinate_names": "xyz"}, "coordinate_names"),
        ({"observe": lambda x: (x, x)}, "array of goals"),
        ({"step": lambda key, x, *_: (x, envs.Outcome(*x[0] * jnp.ones(3), {}))}, "success"),
    ],
)
def test_mistakes_in_a_world_are_named_before_training(mistake, message):
    world = {
        "reset": lambda key: jnp.zeros(2),
        "step": lambda key, x, *_: (x, envs.Outcome(*x[0] * jnp.ones(3), {"success": x[0]})),
        "observe": lambda x: (x, x[None]),
        "sample_goal": None,
        "control_spec": Box((2,)),
        "tasks": {"walk": (0, 1)},
        "coordinate_names": "xy",
    }
    with pytest.raises(ValueError, match=message):
        envs.from_world(**world | mistake, success_radius=1, time_limit=9, num_envs=1).reset(KEY)


def test_the_point_mass_pays_near_its_goal_and_stops_at_the_walls():
    env = envs.make("pointmass", num_envs=64, seed=0)

    def to_goal_or_wall(key, step):
        to_goal = 20 * (step.obs["desired_goal"] - step.obs["achieved_goal"])
        return to_goal.at[0].set(jnp.array([3.0, -0.5]))

    played = experiment.rollout.play(KEY, env, always(to_goal_or_wall), (), steps=51)
    steps, success = jax.device_get((played.transitions, played.info["success"]))
    path = np.clip(np.arange(1, 51)[:, None] * [0.05, -0.025], -1, 1)
    np.testing.assert_allclose(steps.next_obs["observation"][:50, 0], path, atol=1e-5)
    goals = steps.obs["desired_goal"]
    near = np.linalg.norm(steps.next_obs["achieved_goal"] - goals, axis=-1) <= env.success_radius
    assert (steps.reward == near).all() and (success == near).all() and near[17:50, 1:].all()
    assert not steps.terminated.any() and np.flatnonzero(steps.truncated[:, 0]).tolist() == [49]
    assert 0.85 < np.abs(goals).max() <= 0.9 and (goals[50] != goals[49]).all()
    assert not steps.obs["observation"][[0, 50]].any() and env.success_radius == 0.15


def test_an_xland_task_is_refused_without_the_rules_that_hold_its_goal():
    with pytest.raises(ValueError, match="has no goal without a RuleSet"):
        envs.from_xminigrid("XLand-MiniGrid-R1-9x9", num_envs=1)
