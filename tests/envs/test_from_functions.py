import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from intrinsic_control import envs
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs.worlds import mujoco_physics
from intrinsic_control.envs.worlds.hook import world as hook_world
from intrinsic_control.types import Box, Discrete, MultiDiscrete

KEY = jax.random.key(0)


def echo(*, outcome=(1, False, False, {}), observe=lambda x: x, spec=None):
    spec = spec or spaces.Discrete(3, start=1)
    return envs.from_functions(
        reset=lambda key: jnp.int32(1),
        step=lambda key, state, action: (action, envs.Outcome(*outcome)),
        observe=observe,
        observation_spec=spec,
        action_spec=spaces.Discrete(3, start=1),
        num_envs=2,
    )


def test_spaces_and_python_scalars_are_taken():
    env = echo()
    assert env.observation_spec == env.action_spec == Discrete(3, start=1)
    timestep = env.step(KEY, env.reset(KEY)[0], envs.zeros(env.action_spec, 2) + 1)[1]
    assert timestep.obs.tolist() == [2, 2] and timestep.reward.dtype == np.float32


@pytest.mark.parametrize("field", range(3))
def test_an_outcome_of_the_wrong_shape_is_named(field):
    outcome = [jnp.zeros(1) if i == field else 0 for i in range(3)]
    with pytest.raises(
        UsageError, match=rf"Outcome.{envs.Outcome._fields[field]} has shape \(1,\)"
    ):
        echo(outcome=(*outcome, {})).reset(KEY)


def test_the_spec_says_what_is_observed():
    assert echo(observe=lambda x: x[None]).observation_spec == MultiDiscrete([3], 1)
    assert echo(observe=lambda x: jnp.zeros(3)).observation_spec == Box((3,))
    assert echo(spec=Box((), 0, 5)).observation_spec == Box((), 0, 5, np.int32)
    with pytest.raises(UsageError, match="give it their structure"):
        echo(spec={"cell": Discrete(3)})


def test_options_may_be_written_as_floats_but_not_as_text():
    env = envs.make("Chain", num_envs=1, seed=0, **envs.parse_options(["length=1e1"]))
    assert env.observation_spec == Discrete(10)
    with pytest.raises(UsageError, match="length must be like its default, 6"):
        envs.make("Chain", num_envs=1, seed=0, length="x")
    assert str(envs.parse_options(["side=1e1"], side=9, limit=3)) == "{'side': 10, 'limit': 3}"
    with pytest.raises(UsageError, match="takes no size; it takes side"):
        envs.parse_options(["size=3"], side=9)


@pytest.mark.parametrize(
    "name", ["arena", "hook", "KeyDoor", "FourRooms", "Chain", "FrozenLake-misc"]
)
def test_in_64_bits_a_step_keeps_the_types_of_its_state_and_specs(name):
    def first_and_next():
        env = envs.make(name, num_envs=2, seed=0)
        first = env.reset(jax.random.key(0))
        after = env.step(jax.random.key(0), first[0], envs.zeros(env.action_spec, 2))
        return first, after, envs.zeros(env.observation_spec, 2)

    with jax.enable_x64():
        first, after, declared = jax.tree.map(lambda x: x.dtype, jax.eval_shape(first_and_next))
    assert first == after and first[1].obs == declared


@pytest.mark.parametrize("speed", [1e11, 9e9])
def test_mujoco_does_not_hide_a_state_that_diverged(speed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings there.
    world = hook_world.reset(KEY)
    simulate = jax.vmap(mujoco_physics.simulator(hook_world.model(), substeps=8), (None, 0, None))
    speeds = jnp.stack([world.qvel, world.qvel + speed])
    qpos, _ = simulate(world.qpos, speeds, hook_world.servo_targets(world, jnp.zeros(4)))
    assert np.isfinite(qpos[0]).all() and np.isnan(qpos[1]).all()
