import copy

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from intrinsic_control import bonuses, interop, task_graphs
from intrinsic_control.interop import packing
from intrinsic_control.types import Bonus


class Counter(gymnasium.Env):
    """Counts by the action, in one array that it reuses, and ends at 5."""

    observation_space = gymnasium.spaces.Dict(
        count=gymnasium.spaces.Box(0, 9, (1,)),
        frame=gymnasium.spaces.Box(0, 255, (40, 40, 3), "u1"),
    )
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.obs = {"count": np.zeros(1, "f4"), "frame": np.zeros((40, 40, 3), "u1")}
        return self.obs, {}

    def step(self, action):
        self.obs["count"] += action
        self.obs["frame"][:] = self.obs["count"]
        return self.obs, 1.0, bool(self.obs["count"] >= 5), False, {}


def probe():
    """Scores the digits (transitions learned from, count before, count after)."""

    def score(seen, steps):
        return 100 * seen + 10 * steps.obs["count"][..., 0] + steps.next_obs["frame"][..., 0, 0, 0]

    return Bonus(
        lambda *_: jnp.int32(0), score, lambda _, seen, steps, mask: (seen + mask.sum(), {})
    )


def test_a_single_environment_is_scored_at_once_and_learned_from_in_batches():
    env = interop.AddBonus(Counter(), probe(), weight=0.5, channels="last", update_every=4)
    assert isinstance(env, gymnasium.Wrapper)
    found = []
    for _ in range(2):
        env.reset()
        found += [env.step(2)[1:] for _ in range(3)]
    assert [x[3]["bonus"] for x in found] == [2, 24, 46, 2, 424, 446]
    assert found[1] == (13.0, False, False, {"raw_reward": 1.0, "bonus": 24.0})
    env.reset()
    assert copy.deepcopy(env).step(1)[4]["bonus"] == env.step(1)[4]["bonus"] == 401


def test_a_vec_env_is_scored_on_the_last_observation_of_an_episode():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    inner = vec_env.DummyVecEnv([Counter, Counter])
    env = interop.AddBonus(inner, probe(), weight=1.0, channels="last")
    assert isinstance(env, vec_env.VecEnv)
    env.reset()
    rewards = [env.step(np.array([2, 1]))[1].tolist() for _ in range(4)]
    assert rewards == [[3, 2], [25, 13], [47, 24], [3, 35]]


def test_a_bonus_that_remembers_episodes_sees_every_step():
    with pytest.raises(ValueError, match="update_every must be 1"):
        interop.AddBonus(gymnasium.make("CartPole-v1"), "e3b", weight=1.0, update_every=8)


def test_replay_is_rescored_as_it_is_sampled_and_keeps_the_raw_reward():
    sb3 = pytest.importorskip("stable_baselines3")
    model = sb3.DQN("MultiInputPolicy", Counter(), buffer_size=50, learning_starts=50, seed=0)
    interop.rescore_replay(model, probe(), weight=0.5, update_every=2)
    model.learn(20)
    for seen in (0, 8, 8, 16):
        batch = model.replay_buffer.sample(8)
        digits = 10 * batch.observations["count"] + batch.next_observations["count"]
        np.testing.assert_array_equal(batch.rewards, 1 + 0.5 * (100 * seen + digits))
    assert model.replay_buffer.rewards.max() == 1
    with pytest.raises(ValueError, match="no replay buffer"):
        interop.rescore_replay(sb3.PPO("MlpPolicy", "CartPole-v1"), "rnd", weight=1.0)


def test_a_saved_model_keeps_its_bonus_which_sees_the_environments_own_units(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    env = sb3.common.env_util.make_vec_env("Pendulum-v1", seed=0)
    env = sb3.common.vec_env.VecNormalize(env, norm_reward=False)
    model = sb3.SAC("MlpPolicy", env, buffer_size=50, policy_kwargs={"net_arch": []})
    probe = bonuses.stateless(lambda step: step.action[0] + jnp.sum(step.obs[:2] ** 2))
    interop.rescore_replay(model, probe, weight=1.0)
    model.save(tmp_path / "model")
    model = sb3.SAC.load(tmp_path / "model", env).learn(20)
    model.save_replay_buffer(tmp_path / "buffer")
    model.load_replay_buffer(tmp_path / "buffer")
    model.replay_buffer.rewards[:] = 0
    batch = model.replay_buffer.sample(8, env)
    # The torque's bound is 2, and cos² + sin² = 1.
    np.testing.assert_allclose(batch.rewards, 2 * batch.actions + 1, atol=1e-4)


def test_an_off_policy_agent_stores_the_bonus_also_under_vec_normalize_but_her_cannot():
    sb3 = pytest.importorskip("stable_baselines3")
    env = sb3.common.vec_env.VecNormalize(sb3.common.env_util.make_vec_env("CartPole-v1"))
    constant = bonuses.stateless(lambda step: 100.0)
    env = interop.AddBonus(env, constant, weight=0.5)
    model = sb3.DQN("MlpPolicy", env, buffer_size=4).learn(4)
    assert model.replay_buffer.rewards.tolist() == [[51]] * 4
    single = interop.AddBonus(gymnasium.make("CartPole-v1"), constant, weight=1.0)
    for each in (env, sb3.common.vec_env.DummyVecEnv([lambda: single])):
        with pytest.raises(ValueError, match="use rescore_replay"):
            each.env_method("compute_reward", 0, 0, {})


def test_scripted_options_end_by_time_by_a_test_or_with_the_episode():
    def at_one(option, obs, info):
        return obs["count"] == 1

    env = interop.OptionEnv(Counter(), [lambda obs: 0, lambda obs: 1], steps=3, terminate=at_one)
    env.reset()
    found = [env.step(option) for option in (0, 1, 1, 1)]
    assert [(x[1], x[2], x[4]["duration"]) for x in found] == [
        (3, False, 3),
        (1, False, 1),
        (3, False, 3),
        (1, True, 1),
    ]
    with pytest.raises(ValueError, match=r"action must be integers in \[0, 2\)"):
        env.step(-1)


def test_a_task_graph_pays_each_task_once_and_only_in_order():
    graph = task_graphs.TaskGraph({"two": None, "odd": "two", "four": "odd"})
    achieved = {
        "two": lambda obs, info: obs["count"] == 2,
        "odd": lambda obs, info: obs["count"] % 2,
        "Four": lambda obs, info: obs["count"] == 4,
    }
    env = interop.TaskGraphEnv(Counter(), graph, achieved, rewards={"four": 5}, until="four")
    for _ in range(2):
        assert env.reset()[0]["tasks_done"].tolist() == [0, 0, 0]
        found = [env.step(action) for action in (1, 1, 0, 1, 1)]
        assert [x[1] for x in found] == [0, 1, 0, 1, 5] and found[-1][2]
    assert found[3][4]["tasks"] == {"two": True, "odd": True, "four": False}
    assert found[-1][0] in env.observation_space
    with pytest.raises(ValueError, match="no function for odd"):
        interop.TaskGraphEnv(Counter(), graph, {x: achieved[x] for x in ("two", "Four")})


@pytest.mark.parametrize("name", ["PointMass", "FourRooms"])
def test_our_environments_pass_gymnasiums_checker(name):
    env = interop.to_gymnasium(name, max_steps=3)
    check_env(env, skip_render_check=True)
    first = env.reset(seed=5)[0]
    ends = [env.step(env.action_space.sample())[3] for _ in range(3)]
    assert ends == [False, False, True] and env.render().dtype == np.uint8
    np.testing.assert_equal(env.reset(seed=5)[0], first)


@pytest.mark.parametrize("batch", [(), (3,)])
def test_packed_arrays_come_back_bit_for_bit(batch):
    rng = np.random.default_rng(0)
    kinds = [("f4", (2, 3)), ("bool", (2,)), ("u1", (4,)), ("i4", ()), ("f2", (1,)), ("f4", (0,))]
    arrays = [(rng.normal(size=batch + shape) * 3).clip(0).astype(x) for x, shape in kinds]
    packed = packing.pack(arrays, batch)
    assert len(packed.vectors) == 3
    repacked = jax.jit(lambda x: packing.pack(x.unpacked(), batch, jax.numpy))(packed)
    for found, given in zip(repacked.on_host(), arrays, strict=True):
        np.testing.assert_array_equal(found, given, strict=True)
