import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import envs
from intrinsic_control.types import Box, Discrete

KEY = jax.random.key(0)


def line(num_envs=2):
    """Never ends. The position moves by the action less 1, and the clock counts."""
    return envs.from_functions(
        reset=lambda key: jnp.zeros(2),
        step=lambda key, x, a: (x + jnp.array([a - 1, 1]), envs.Outcome(7.0, False, False, {})),
        observe=lambda x: x,
        observation_spec=Box((2,), np.array([-3, 0]), np.array([3, np.inf])),
        action_spec=Discrete(3),
        num_envs=num_envs,
    )


def play(env, controls, tasks):
    state, first = env.reset(KEY)
    steps = []
    for number, control in enumerate(controls):
        action = envs.TaskAction(np.full(len(tasks), control), np.array(tasks))
        state, step = env.step(jax.random.fold_in(KEY, number), state, action)
        steps.append(step)
    return first, jax.tree.map(lambda *x: np.stack(x), *steps)


@pytest.mark.parametrize(("at_end", "place"), [(True, [0, 1, 0, 0, 0]), (False, [0, 1, 1, 1, 0])])
def test_success_rewards_and_the_time_limit(at_end, place):
    tasks = {"far": lambda obs: obs[0] >= 2, "place": 0}
    goals = {"Place": (2, 2)}
    env = envs.with_tasks(line(), tasks, goals=goals, radius=0.5, time_limit=4e0, at_end=at_end)
    assert env.tasks == {"far": (2,), "place": (0,)} and env.predicates == ("far",)
    first, steps = play(env, [2, 2, 0, 0, 2], [0, 1])
    assert first.obs["goals"][0].tolist() == [[2], [2]]
    assert steps.info["success"].T.tolist() == [[0, 1, 1, 1, 0], place]
    np.testing.assert_array_equal(steps.reward, steps.info["success"] - 1.0)
    assert steps.truncated[:, 0].tolist() == [0, 0, 0, 1, 0]
    assert steps.final_obs["observation"][1:4, 0].tolist() == [[2, 2, 2], [1, 3, 2], [0, 4, 2]]
    assert steps.obs["observation"][3:, 0].tolist() == [[0, 0, 0], [1, 1, 0]]


def test_goals_come_from_the_bounds_and_change_only_with_the_episode():
    env = envs.with_tasks(line(400), {"place": slice(1)}, radius=0.5, time_limit=2)
    first, steps = play(env, [1, 1], [0] * 400)
    goals = first.obs["goals"]
    assert -3 <= goals.min() < -2.8 and 2.8 < goals.max() <= 3
    np.testing.assert_array_equal(steps.final_obs["goals"], [goals, goals])
    assert (steps.obs["goals"][1] != goals).all()
    assert -3 <= env.sample_goal(KEY, 0) <= 3


def test_a_gymnasium_simulator_with_discrete_observations():
    lake = envs.from_gymnasium(
        lambda: gymnasium.make("FrozenLake-v1", is_slippery=False), num_envs=2, seed=0
    )
    env = envs.with_tasks(lake, {"row": lambda x: x >= 4, "hole": lambda x: x == 5}, time_limit=100)
    _, steps = play(env, [1, 2, 2], [0, 1])
    env.close()
    assert steps.info["success"].T.tolist() == [[1, 1, 0], [0, 1, 0]]
    assert steps.terminated[:, 0].tolist() == [0, 1, 0]
    assert np.flatnonzero(steps.final_obs["observation"][1, 0]).tolist() == [5, 16, 17]


def test_a_goal_may_be_the_environments_own():
    goals = {"point": lambda key, obs: obs["desired_goal"]}
    inner = envs.point_mass(num_envs=3)
    env = envs.with_tasks(inner, {"point": (0, 1)}, goals=goals, time_limit=50)
    expected = inner.reset(KEY)[1].obs["desired_goal"]
    np.testing.assert_array_equal(env.reset(KEY)[1].obs["goals"][:, 0], expected)
    assert env.success_radius == inner.success_radius


def test_the_parts_of_a_dict_go_by_their_keys_and_controls_from_0():
    inner = envs.from_functions(
        reset=lambda key: jnp.zeros(2),
        step=lambda key, x, a: (x + a, envs.Outcome(0.0, False, False, {})),
        observe=lambda x: {"robot": x, "box": x[:1] + 7, "kind": jnp.int32(1)},
        observation_spec={"robot": Box((2,)), "box": Box((1,)), "kind": Discrete(3)},
        action_spec=Discrete(3, start=-1),
        num_envs=1,
    )
    given = {"radius": 0.5, "time_limit": 9, "goals": {1: (0, 1), 2: (0, 1)}}
    env = envs.with_tasks(inner, {1: "Robot", 2: "box"}, **given)
    seen = play(env, [0], [0])[1].obs["observation"][0, 0]
    found = {name: seen[list(places)].tolist() for name, places in env.tasks.items()}
    assert found == {"1": [-1, -1], "2": [6]} and env.action_spec.control == Discrete(3)
    with pytest.raises(ValueError, match="name one of 'box', 'kind', 'robot'"):
        envs.with_tasks(inner, {1: (0, 1), 2: "box"}, **given)


@pytest.mark.parametrize(
    ("tasks", "given", "message"),
    [
        ({}, {}, "tasks is empty"),
        ({"a": 0}, {"radius": None}, "give radius"),
        ({"a": 1}, {}, "no finite bounds"),
        ({"a": (0, 2)}, {}, "from 0 to 1"),
        ({"a": (0, -2)}, {}, "distinct coordinates"),
        ({"a": lambda obs: obs > 0}, {}, "the predicate 'a' has shape"),
        ({"a": 0}, {"goals": {"b": (0, 1)}}, "a key of goals is 'b'"),
        ({"a": 0}, {"goals": {"a": (1, 0)}}, "high − low"),
        ({"a": 0}, {"goals": {"a": ([0, 0], [1, 1])}}, "must be a function, or"),
        ({"a": 0}, {"goals": {"a": lambda key, obs: obs}}, "the goal of 'a' has shape"),
    ],
)
def test_bad_input_is_named(tasks, given, message):
    with pytest.raises(ValueError, match=message):
        envs.with_tasks(line(), tasks, **{"radius": 1.0, "time_limit": 5, **given})
