"""Simulators outside JAX: spaces, reused arrays, stale states, resumed runs and limits of size."""

import subprocess
import sys
from collections import OrderedDict, namedtuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from intrinsic_control import envs, experiment, options
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs.spaces import to_spec
from intrinsic_control.types import Agent, Discrete, MultiBinary, MultiDiscrete

KEY = jax.random.key(0)
NUMBER, COIN = spaces.Box(0, 9, (1,)), spaces.Discrete(2)
Pair = namedtuple("Pair", "left right")
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


class Scripted(gymnasium.Env):
    """Shows `show(time)`, and ends after three steps. It notes its actions in `heard`."""

    def __init__(self, space, show, actions=COIN, heard=None, info=lambda time: {}):
        self.observation_space, self.action_space = space, actions
        self.show, self.heard, self.info = show, [] if heard is None else heard, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(0), self.info(0)

    def step(self, action):
        self.time += 1
        self.heard.append(action)
        return self.show(self.time), 1, self.time == 3, False, self.info(self.time)


def play(env, steps):
    state, action = env.reset(KEY)[0], envs.zeros(env.action_spec, env.num_envs)
    return jax.device_get(
        jax.lax.scan(lambda s, _: env.step(KEY, s, action), state, length=steps)[1]
    )


def fails_in_a_callback(call, message):
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(call())
    jax._src.dispatch.runtime_tokens.clear()  # JAX would raise it again at each later callback.


def test_spaces_become_specs():
    space = spaces.Dict(
        a=spaces.Discrete(3, start=-1),
        b=spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[1, 0]), spaces.MultiBinary([2, 2])]),
    )
    expected = {"a": Discrete(3, -1), "b": (MultiDiscrete([2, 3], [1, 0]), MultiBinary((2, 2)))}
    assert to_spec(space) == expected == to_spec(expected)
    assert type(to_spec(Pair(COIN, COIN))) is Pair
    wide = to_spec(spaces.Box(-(2**40), 2**63 - 1, (1,), np.int64))
    assert (wide.low, wide.high, wide.dtype) == (-(2**31), 2**31 - 1, np.int32)
    huge = to_spec(spaces.Box(-1e300, np.array([1e300, 2.0]), dtype=np.float64))
    assert huge.low.tolist() == [-np.inf] * 2 and huge.high.tolist() == [np.inf, 2]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Text(5), "a Text space"),
        (spaces.Graph(NUMBER, None), "a Graph space"),
        (spaces.Dict(a=spaces.Sequence(COIN)), "a Sequence space"),
        (spaces.OneOf([COIN, NUMBER]), "a OneOf space"),
        (spaces.Discrete(2, start=2**31), "32 bits"),
        (spaces.Box(2**40, 2**41, (1,), np.int64), "do not fit"),
    ],
)
def test_other_spaces_are_refused_by_name(space, message):
    with pytest.raises(UsageError, match=message):
        envs.from_gymnasium(lambda: Scripted(space, None), num_envs=1, seed=0)


def test_actions_arrive_in_their_own_space_and_wrong_categories_do_not():
    parts = [spaces.MultiDiscrete([2, 3], start=[5, 0]), spaces.MultiBinary(2)]
    space = spaces.Dict(
        move=spaces.Discrete(3, start=-1),
        parts=spaces.Tuple(parts),
        force=spaces.Box(-0.1, 0.1, (1,), np.float64),
        count=spaces.Box(0, 200, (2,), np.uint8),
    )
    heard = []
    env = envs.from_gymnasium(
        lambda: Scripted(NUMBER, lambda time: [time], space, heard), num_envs=1, seed=0
    )
    action = {
        "move": np.array([-1]),
        "parts": (np.array([[6, 2]]), np.array([[0, 1]])),
        "force": np.float32([[0.1]]),
        "count": np.float32([[1.9, 300]]),
    }
    state = env.step(KEY, env.reset(KEY)[0], action)[0]
    state = jax.block_until_ready(env.step(KEY, state, envs.zeros(env.action_spec, 1)))[0]
    assert all(map(space.contains, heard))
    first = jax.tree.map(lambda leaf: leaf.tolist(), heard[0])
    assert first == {"move": -1, "parts": ([6, 2], [0, 1]), "force": [0.1], "count": [2, 200]}
    for wrong in [
        {"move": np.array([2])},
        {"move": np.array([0.5])},
        {"parts": (np.array([[4, 2]]), np.array([[0, 1]]))},
        {"parts": (np.array([[6, 2]]), np.array([[0, 2]]))},
    ]:
        with pytest.raises(UsageError, match=rf"action\['{min(wrong)}'\].* must be integers"):
            env.step(KEY, state, action | wrong)
    fails_in_a_callback(lambda: jax.jit(env.step)(KEY, state, action | wrong), "must be integers")
    assert len(heard) == 2


def test_reused_arrays_and_entries_that_only_some_give():
    def make(infos=iter([lambda time: {"x": time} if time != 2 else {}, lambda time: {"x": 0.5}])):  # noqa: B008
        reused = np.zeros(1, np.float32)

        def show(time):
            reused[:] = time
            return OrderedDict(a=Pair(reused, time))

        space = spaces.Dict(a=spaces.Tuple([NUMBER, spaces.Discrete(4)]))
        return Scripted(space, show, info=next(infos))

    steps = play(envs.from_gymnasium(make, num_envs=2, seed=0, info=("x",)), 3)
    assert steps.final_obs["a"][0][:, 0, 0].tolist() == [1, 2, 3]
    assert steps.obs["a"][1][:, 0].tolist() == [1, 2, 0]
    assert steps.info["x"].T.tolist() == [[1, 0, 3], [0.5] * 3]


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (spaces.Box(0, 2**40, (1,), np.int64), [2**32 + 1], "does not fit in int32"),
        (spaces.Discrete(3), 3, r"must be integers in \[0, 3\)"),
    ],
)
def test_an_observation_that_would_be_misread_is_refused(space, value, message):
    env = envs.from_gymnasium(lambda: Scripted(space, lambda _: value), num_envs=1, seed=0)
    fails_in_a_callback(lambda: env.reset(KEY), message)


def test_a_factory_must_make_separate_environments():
    only = Scripted(NUMBER, None)
    with pytest.raises(UsageError, match="a new environment each time"):
        envs.from_gymnasium(lambda: only, num_envs=2, seed=0)


@pytest.mark.parametrize(
    ("frame", "channels", "shape", "stack"),
    [
        ((16, 20), "first", (16, 20, 2), 2),
        ((16, 20), "last", (2, 16, 20), 1),
        ((16, 20, 3), "last", (2, 16, 20, 3), 2),
        ((16, 20, 3), "first", (2, 16, 20, 3), 2),
        ((3, 16, 20), "first", (2, 16, 20, 3), 2),
    ],
)
def test_stacked_frames(frame, channels, shape, stack):
    def make():
        env = Scripted(spaces.Box(0, 9, frame, np.uint8), lambda t: np.full(frame, t, np.uint8))
        return gymnasium.wrappers.FrameStackObservation(env, 2)

    env = envs.from_gymnasium(make, num_envs=1, seed=0, channels=channels)
    assert (env.observation_spec.shape, env.observation_spec.stack) == (shape, stack)
    older, newer = np.moveaxis(play(env, 3).final_obs[-1, 0], shape.index(2), 0)
    assert (older == 2).all() and (newer == 3).all()


MAKERS = [envs.from_envpool, envs.from_gymnasium]


@pytest.mark.parametrize("make", MAKERS)
def test_only_the_newest_state_can_be_stepped(make):
    env, action = make("CartPole-v1", num_envs=1, seed=0), jnp.zeros(1, int)
    old = env.reset(KEY)[0]
    new = env.step(KEY, old, action)[0]
    with pytest.raises(UsageError, match="its last reset or step"):
        env.step(KEY, old, action)
    fails_in_a_callback(lambda: jax.jit(env.step)(KEY, old, action), "its last reset or step")
    new = env.step(KEY, new, action)[0]
    env.reset(KEY)
    with pytest.raises(UsageError, match="its last reset or step"):
        env.step(KEY, new, action)


@pytest.mark.parametrize("make", MAKERS)
def test_a_resumed_run_plays_new_episodes_and_the_same_in_a_sweep(make):
    def restarted(seed, keys):
        env = envs.with_skills(make("CartPole-v1", num_envs=2, seed=seed), 2)
        agent = Agent(options.random_manager(2), lambda *_: (), lambda _, *x: (*x[:2], {}), 1)
        trainer = experiment.trainer(env, agent)

        def run(key):
            state = trainer.init(key)
            return [
                x.actor.timestep.obs["observation"] for x in (state, trainer.restart(key, state))
            ]

        return np.array(jax.jit(jax.vmap(run) if np.ndim(seed) else run)(keys))

    keys = jax.random.split(KEY)
    (first, resumed), (again, later) = restarted(1, keys[1]), restarted(1, keys[0])
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(np.concatenate([first, resumed, later]), axis=0)) == 6
    np.testing.assert_array_equal(restarted([0, 1], keys)[:, 1], [first, resumed])


def test_a_nan_action_earns_nan():
    env = envs.from_envpool("HalfCheetah-v4", num_envs=2, seed=0)
    action = np.zeros((2, 6), np.float32)
    action[1, 0] = np.nan
    assert np.isnan(env.step(KEY, env.reset(KEY)[0], action)[1].reward).tolist() == [False, True]


def test_oversized_batches_are_refused_before_they_are_built():
    # In a process of its own, so that a failure cannot fill the machine.
    program = """
import resource
from intrinsic_control import checks, envs
resource.setrlimit(resource.RLIMIT_DATA, (2**33, 2**33))
for make, name, num_envs, seed in [
    (envs.make, "HalfCheetah-v4", 32, range(5000)),
    (envs.from_envpool, "CartPole-v1", 10**8, 0),
    (envs.from_gymnasium, "CartPole-v1", 10**8, 0),
    (envs.make, "Chain", 10**8, 0),
]:
    try:
        make(name, num_envs=num_envs, seed=seed)
    except checks.UsageError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.count("use fewer environments or seeds") == 4, done.stderr


def test_a_large_batch_that_fits_keeps_its_seeds():
    first = envs.from_envpool("CartPole-v1", num_envs=512, seed=0).reset(KEY)[1].obs
    few = envs.from_envpool("CartPole-v1", num_envs=2, seed=0).reset(KEY)[1].obs
    np.testing.assert_array_equal(first[:2], few)
