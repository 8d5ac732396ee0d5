"""Other people's arrays, copies, files and vector environments."""

import copy
import pickle
from dataclasses import replace

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from intrinsic_control._core.checks import UsageError
from intrinsic_control.interop import AddBonus, NumpyBonus
from intrinsic_control.types import Bonus, Box, Discrete, MultiDiscrete

NUMBER, COIN = spaces.Box(0, 9, (1,)), spaces.Discrete(2)


class Counter(gymnasium.Env):
    """Counts to 3 in one array."""

    observation_space, action_space = NUMBER, COIN

    def __init__(self):
        self.count = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, 0.0, self.count[0] == 3, False, {}


def shows(score, specs=None):
    """A bonus without a state, which scores `score(next_obs)` and notes its spec."""

    def init(key, steps, observation_spec):
        (specs if specs is not None else []).append(observation_spec)

    return Bonus(init, lambda _, steps: score(steps.next_obs), lambda *_: (None, {}))


def keeps_last(init=lambda key, steps: steps.next_obs):
    def update(key, state, steps, mask):
        return steps.next_obs, {}

    return Bonus(init, lambda state, steps: state[:, 0], update)


def episode_length():
    def update(key, length, steps, mask):
        return jnp.where(steps.done, 0, length + mask), {}

    return Bonus(lambda _, steps: steps.reward, lambda length, _: length, update, per_env=True)


def step_of(values):
    obs = np.float32(values)[:, None]
    return obs, np.zeros(len(obs), int), obs, np.zeros(len(obs), bool)


def test_the_callers_buffers_are_not_read_after_a_call():
    def update(key, state, steps, mask):  # It reads the observations only after much work.
        delay = jnp.sin(jnp.arange(1e7) + state.sum()).max()
        return jnp.where(delay < 2, steps.next_obs, 0), {}

    memory = np.zeros(64, np.float32)
    obs = memory[-memory.ctypes.data % 64 // 4 :][:2, None]  # JAX copies nothing that is aligned.
    bonus = NumpyBonus(replace(keeps_last(), update=update), NUMBER, COIN, num_envs=2)
    obs[:] = 7
    bonus.update(obs, np.zeros(2, np.int32), obs, np.ones(2, bool))
    obs[:] = 0
    assert bonus.score(*step_of([0, 0])).tolist() == [7, 7]


@pytest.mark.parametrize("bonus", ["rnd", episode_length()])
def test_copies_and_pickles_go_on_alike_and_apart(bonus):
    env = AddBonus(SyncVectorEnv([Counter] * 128), bonus, weight=1.0)
    env.reset()
    action = np.zeros(128, int)
    env.step(action)
    each = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    rewards = [[one.step(action)[1][0] for _ in range(2)] for one in each]
    assert rewards[0] == rewards[1] == rewards[2] and rewards[0][-1] != 0


def test_rows_that_a_mask_hides_may_hold_anything():
    bonus = NumpyBonus(keeps_last(), NUMBER, COIN, num_envs=2)
    obs, _, _, done = step_of([5, np.nan])
    bonus.update(obs, [1, -1], obs, done, mask=[True, False])
    assert bonus.score(*step_of([0, 0])).tolist() == [5, 0]
    with pytest.raises(UsageError, match="obs holds NaN"):
        bonus.update(obs, [1, 1], obs, done, mask=[False, True])


def test_tensors_and_lists_serve_as_arrays():
    torch = pytest.importorskip("torch")
    bonus = NumpyBonus(shows(lambda obs: obs[:, 0]), NUMBER, COIN, num_envs=2)
    learned = torch.tensor([[1.0], [2.0]], requires_grad=True)
    for obs in (learned, learned.bfloat16(), list(learned), [[1], [2]]):
        assert bonus.score(obs, torch.tensor([0, 1]), obs, torch.zeros(2)).tolist() == [1, 2]


def test_a_bonus_is_told_the_spec_of_what_it_sees():
    frames = spaces.Box(0, 255, (2, 3, 16, 20), np.uint8)
    space = spaces.Tuple([COIN, spaces.Discrete(2, start=5), spaces.MultiDiscrete([2, 3]), frames])
    specs, obs = [], jax.tree.map(lambda x: np.stack([x] * 3), space.sample())
    obs[3][:, 1, 2, 15, 19] = 77
    bonus = shows(lambda obs: obs[3][:, 1, 15, 19, 2] + obs[0].sum(-1), specs)
    bonus = NumpyBonus(bonus, space, space[1], num_envs=4, channels="first", stack=2)
    assert bonus.score(obs, obs[1], obs, [0] * 3).tolist() == [78] * 3
    *categories, frames = specs[0]
    assert categories == [Box((2,), 0.0, 1.0), Discrete(2, 5), MultiDiscrete([2, 3])]
    assert (frames.shape, frames.stack) == ((2, 16, 20, 3), 2)
    with pytest.raises(UsageError, match="no stack of so many"):
        NumpyBonus("rnd", space, COIN, num_envs=4, channels="first", stack=3)


def test_keys_and_bfloat16_are_saved_and_what_could_not_be_loaded_is_not(tmp_path):
    def init(key, steps):
        return key, jax.random.normal(key, (2,), jnp.bfloat16)

    def make(seed):
        bonus = Bonus(init, lambda x, _: x[1] + jax.random.normal(x[0], (2,)), None)
        return NumpyBonus(bonus, NUMBER, COIN, num_envs=2, seed=seed)

    one, other, file = make(0), make(1), tmp_path / "new" / "bonus.npz"
    one.save(file)
    other.load(file)
    assert one.score(*step_of([0, 0])).tolist() == other.score(*step_of([0, 0])).tolist()

    grows = NumpyBonus(keeps_last(lambda *_: None), NUMBER, COIN, num_envs=2)
    grows.update(*step_of([1, 2]))
    with pytest.raises(UsageError, match="could not be loaded"):
        grows.save(file)
    other.load(file)
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("order", ["load reset", "reset load"])
def test_episodes_in_a_file_do_not_run_on_into_new_ones(order, tmp_path):
    old, new = (AddBonus(SyncVectorEnv([Counter]), episode_length(), weight=1.0) for _ in "ab")
    old.reset()
    old.step([0])
    old.bonus.save(tmp_path / "bonus")
    old.bonus.load(tmp_path / "bonus")
    assert old.step([0])[1] == 1
    for call in order.split():
        new.reset() if call == "reset" else new.bonus.load(tmp_path / "bonus")
    assert [new.step([0])[1] for _ in range(2)] == [0, 1]


class WholeBatchOfFinalObs(gymnasium.vector.VectorWrapper):
    """As in ale-py: one array, and no `_final_obs`."""

    def step(self, actions):
        *step, info = self.env.step(actions)
        return *step, {"final_obs": np.stack(info["final_obs"])} if info else {}


@pytest.mark.parametrize("wrap", [lambda env: env, WholeBatchOfFinalObs])
def test_the_last_observation_is_scored(wrap):
    inner = SyncVectorEnv([Counter] * 2, autoreset_mode="SameStep")
    env = AddBonus(wrap(inner), shows(lambda obs: obs[:, 0]), weight=1.0)
    with pytest.raises(UsageError, match="call reset"):
        env.step([0, 0])
    env.reset()
    assert [env.step([0, 0])[1][0] for _ in range(4)] == [1, 2, 3, 1]
    assert type(inner.envs[0]) is Counter


def test_ale_py_declares_its_stack_and_gives_its_last_frame():
    ale_py, specs = pytest.importorskip("ale_py"), []
    inner = ale_py.AtariVectorEnv(
        "breakout", 2, autoreset_mode="SameStep", max_num_frames_per_episode=60, noop_max=0
    )
    bonus = shows(lambda obs: obs.sum((1, 2, 3)), specs)
    env = AddBonus(inner, bonus, weight=1.0, channels="first")
    env.reset(seed=0)
    obs, _, _, truncated, info = [env.step(np.array([1, 2])) for _ in range(15)][-1]
    assert truncated.all() and specs[0].stack == 4
    assert info["bonus"].tolist() == info["final_obs"].sum((1, 2, 3)).tolist()
    assert info["bonus"].tolist() != obs.sum((1, 2, 3)).tolist()


def test_stacks_are_found_where_they_are_declared():
    def stacked():
        frames = spaces.Box(0, 9, (16, 16), np.uint8)
        env = gymnasium.wrappers.TransformObservation(Counter(), np.zeros_like, frames)
        return gymnasium.wrappers.FrameStackObservation(env, 3)

    envpool, specs = pytest.importorskip("envpool"), []
    for env, channels in [
        (SyncVectorEnv([stacked]), "first"),
        (envpool.make_gymnasium("Pong-v5", stack_num=2), "first"),
        (envpool.make_gymnasium("gfootball/academy_empty_goal-v1"), "last"),
    ]:
        AddBonus(env, shows(None, specs), weight=1.0, channels=channels)
    assert [spec.stack for spec in specs] == [3, 2, 1]


def test_a_reset_of_some_of_envpools_environments_ends_only_their_episodes():
    envpool = pytest.importorskip("envpool")
    env = AddBonus(envpool.make_gymnasium("Acrobot-v1", num_envs=3), episode_length(), weight=1.0)
    env.reset()
    env.step(np.zeros(3, int))
    env.reset(options={"reset_mask": np.array([False, True, False])})
    assert env.step(np.zeros(3, int))[4]["bonus"].tolist() == [1, 0, 1]
    with pytest.raises(UsageError, match="batch_size"):
        AddBonus(envpool.make_gymnasium("Acrobot-v1", num_envs=3, batch_size=2), "rnd", weight=1.0)
