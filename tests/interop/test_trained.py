import json
import pickle
import zipfile

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import agents, envs, experiment, interop, learners, networks, options
from intrinsic_control._core import exploration
from intrinsic_control.types import Agent, Policy

KEY = jax.random.key(0)


def train(out, env, agent, steps=64, **settings):
    config = experiment.RunConfig(steps=steps, out=out, **settings)
    return experiment.run(config, env, agent)


@pytest.fixture(scope="module")
def hierarchy(tmp_path_factory):
    """Recurrent at both levels, with a normaliser."""
    env, a2c = envs.from_gymnax("CartPole-v1", num_envs=4), learners.a2c(optax.adam(1e-5))
    worker = networks.lstm_policy(env.action_spec, num_goals=3, width=8, head_per_goal=True)
    agent = agents.hierarchy(
        agents.level(networks.lstm_policy(3, width=8), a2c, terminate=options.after(3)),
        agents.level(worker, a2c, unroll_length=8),
        encoder=networks.policy_encoder(env.observation_spec),
    )
    return agent, train(tmp_path_factory.mktemp("run"), env, agent, steps=640)


def by_the_agent(policy, params, observations, rewards):
    """Its greedy actions and goals, by the contract of a `Policy`."""
    first = envs.from_gymnax("CartPole-v1", num_envs=1).reset(KEY)[1]
    first = first._replace(info={**first.info, exploration.GREEDY: jnp.ones(1, bool)})

    def act(carry, step):
        timestep = first._replace(obs=step[0][None], final_obs=step[0][None], reward=step[1][None])
        carry, action, extras = policy.act(KEY, params, carry, timestep)
        return carry, (action[0], extras.goal[0], extras.decided[0])

    steps = jnp.asarray(observations, "f4"), jnp.asarray(rewards, "f4")
    return np.transpose(jax.lax.scan(act, policy.initial_carry(KEY, params, first), steps)[1])


def test_it_acts_as_the_agent_does_and_forgets_at_a_reset(hierarchy):
    (agent, run), rng = hierarchy, np.random.default_rng(0)
    observations, rewards = 3 * rng.normal(size=(40, 4)), [0, *rng.normal(size=39)]
    expected = by_the_agent(agent.policy, run.state.params, observations, rewards)
    assert len(set(expected[:, 0])) == 2 and len(set(expected[:, 1])) > 1
    policy = interop.load_policy(run.folder.path, greedy=True)
    for _ in range(2):
        policy.reset()
        pairs = zip(observations, rewards, strict=True)
        played = [(policy.act(*x), policy.option, policy.decided) for x in pairs]
        np.testing.assert_array_equal(played, expected)

    policy.reset()
    for step in range(20):
        policy = pickle.loads(pickle.dumps(policy)) if step == 7 else policy
        assert policy.act(observations[step], rewards[step]) == expected[step, 0]
        assert policy.option == expected[step, 1]

    batch = interop.load_policy(run.folder.path, greedy=True, num_envs=2)
    for step in range(-2, 20):  # The second environment begins two steps earlier.
        if step == 0:
            batch.reset(where=[True, False])
        action = batch.act(observations[[step, step + 2]], np.take(rewards, [step, step + 2]))
        assert action[1] == expected[step + 2, 0] and (step < 0 or action[0] == expected[step, 0])


def test_sampling_follows_the_seed_and_a_caller_can_choose_the_option(hierarchy):
    policy = interop.load_policy(hierarchy[1].folder.path)

    def actions(seed):
        policy.reset(seed=seed)
        return [policy.act([0, 0, 0, 0]) for _ in range(40)]

    assert actions(1) == actions(1) != actions(2)
    followed = []
    for option in [2, 2, 0, 1, 1]:
        policy.act(np.zeros(4), option=option)
        followed.append((policy.option, policy.decided))
    assert followed == [(2, True), (2, False), (0, True), (1, True), (1, False)]


def test_its_options_are_the_actions_of_a_gymnasium_environment(hierarchy):
    policy = interop.load_policy(hierarchy[1].folder.path)
    env = interop.OptionEnv(gymnasium.make("CartPole-v1"), policy, steps=4, discount=0.5)
    assert env.action_space == gymnasium.spaces.Discrete(3)
    env.reset(seed=0)
    _, reward, _, _, info = env.step(2)
    assert (reward, info["duration"], info["discount"], policy.option) == (1.875, 4, 0.0625, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.act(np.zeros(5)), r"obs has shape \(5,\); expected \(4,\)"),
        (lambda x: x.act(np.full(4, np.nan)), "obs holds NaN"),
        (lambda x: x.act(np.zeros(4), option=3), r"option must be integers in \[0, 3\)"),
        (lambda x: x.reset("door"), "takes no task"),
    ],
)
def test_bad_input_is_named(hierarchy, call, message):
    with pytest.raises(ValueError, match=message):
        call(interop.load_policy(hierarchy[1].folder.path))


def copying(spec, choose):
    """An agent without parameters, whose action is `choose(obs)`."""
    policy = Policy(lambda *_: {}, lambda *_: (), lambda _, __, x, seen: (x, choose(seen.obs), ()))
    return Agent(policy, lambda *_: (), lambda _, state, params, __: (state, params, {}), 4)


def test_a_task_takes_the_place_of_the_goal_and_a_sweep_has_a_policy_for_each_run(tmp_path):
    env = envs.point_mass(num_envs=2)
    agent = copying(env.action_spec, lambda obs: obs["desired_goal"] - obs["achieved_goal"])
    train(tmp_path, env, agent, num_seeds=2)
    with pytest.raises(ValueError, match="several runs; name one"):
        interop.load_policy(tmp_path)
    policy, world = interop.load_policy(tmp_path / "seed=1"), interop.to_gymnasium("PointMass")
    obs, _ = world.reset(seed=0)
    np.testing.assert_array_equal(policy.act(obs), obs["desired_goal"])
    policy.reset([0.5, -0.25])
    policy.reset(where=True)
    assert policy.act(obs).tolist() == [0.5, -0.25]


def test_frames_may_have_their_channels_first(tmp_path):
    env = envs.key_door(num_envs=2)
    train(
        tmp_path, env, copying(env.action_spec, lambda obs: obs[:, 1, 2, 0].astype(jnp.int32) % 4)
    )
    policy, frame = interop.load_policy(tmp_path), np.zeros((24, 24, 3), np.uint8)
    frame[1, 2, 0] = 3
    assert policy.act(frame) == policy.act(frame.transpose(2, 0, 1)) == policy.act(1.0 * frame) == 3
    with pytest.raises(ValueError, match="does not fit in uint8"):
        policy.act(frame / 255)


def test_a_convolutional_policy_acts_as_it_was_trained(tmp_path):
    env = envs.key_door(num_envs=2)
    encoder = networks.conv_encoder((4, 4), width=16)
    policy = networks.mlp_policy(env.action_spec, ())
    agent = agents.flat(policy, learners.a2c(optax.sgd(0.0)), encoder=encoder, unroll_length=2)
    params = train(tmp_path, env, agent, steps=4).state.params

    patches = 255 * np.eye(16, dtype=np.uint8).reshape(16, 4, 4, 1)
    frames = np.kron(patches, np.ones((1, 6, 6, 3), np.uint8))
    embedding = jax.jit(encoder.apply)(params["encoder"], frames).embedding
    head = params["head"]["policy"]["params"]["Dense_0"]
    expected = np.argmax(embedding @ head["kernel"] + head["bias"][None], axis=1)
    loaded = interop.load_policy(tmp_path, greedy=True, num_envs=16)
    np.testing.assert_array_equal(loaded.act(frames), expected)
    assert len(set(expected.tolist())) > 1


def test_a_policy_that_calls_python_costs_its_run_nothing_but_the_export(tmp_path):
    def choose(obs):
        return jax.pure_callback(lambda x: x, obs["observation"], obs["observation"])

    env = envs.point_mass(num_envs=2)
    assert train(tmp_path, env, copying(env.action_spec, choose)).summary["env_steps"] == 64
    with pytest.raises(ValueError, match=r"could not be exported.*callback"):
        interop.load_policy(tmp_path)


def test_a_program_that_calls_out_is_refused_and_a_lost_one_is_written_again(tmp_path):
    env = envs.point_mass(num_envs=2)
    agent = copying(env.action_spec, lambda obs: obs["observation"])
    train(tmp_path, env, agent)
    calling = jax.jit(jax.ffi.ffi_call("made_up", jax.ShapeDtypeStruct((), "f4")))
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("made_up")]
    with zipfile.ZipFile(tmp_path / "policy.zip", "w") as archive:
        archive.writestr("description.json", json.dumps({"format_version": 1}))
        program = jax.export.export(calling, disabled_checks=unchecked)()
        archive.writestr("act.jaxexport", bytes(program.serialize()))
    with pytest.raises(ValueError, match="would call made_up"):
        interop.load_policy(tmp_path)
    (tmp_path / "policy.zip").unlink()
    with pytest.raises(ValueError, match=r"holds no policy\.zip"):
        interop.load_policy(tmp_path)
    train(tmp_path, env, agent)
    assert interop.load_policy(tmp_path).action_spec.shape == (2,)
