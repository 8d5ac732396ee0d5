import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from intrinsic_control import checks, networks
from intrinsic_control.networks import lstm
from intrinsic_control.types import Box, Discrete, TimeStep

KEY = jax.random.key(0)


def play(policy, timesteps):
    @jax.jit
    def run(timesteps):
        first = jax.tree.map(lambda leaf: leaf[0], timesteps)
        params = policy.init(KEY, first)

        def once(carry, inputs):
            carry, *outputs = policy.act(inputs[0], params, carry, inputs[1])
            return carry, outputs

        inputs = jax.random.split(KEY, len(timesteps.reward)), timesteps
        actions, choices = jax.lax.scan(once, policy.initial_carry(KEY, params, first), inputs)[1]
        return actions, choices, policy.replay(params, timesteps.obs, choices)

    return run(timesteps)


def stream(steps=6, num_envs=3):
    random = np.random.default_rng(0)
    obs, reward = random.normal(size=(steps, num_envs, 2)), random.normal(size=(steps, num_envs))
    return TimeStep(obs, obs.copy(), reward, *np.zeros((2, steps, num_envs), bool), {})


def test_the_cell_matches_flax():
    params = lstm.init(KEY, 3, 4)
    x, memory = jax.random.normal(KEY, (2, 3)), lstm.Memory(*jax.random.normal(KEY, (2, 2, 4)))
    gates = {}
    for i, gate in enumerate("igfo"):
        part, bias = slice(4 * i, 4 * i + 4), np.full(4, float(gate == "f"), np.float32)
        gates[f"i{gate}"] = {"kernel": params["input"]["kernel"][:, part]}
        gates[f"h{gate}"] = {"kernel": params["recurrent"][:, part], "bias": bias}
    expected, _ = nn.LSTMCell(4).apply({"params": gates}, tuple(memory), x)
    np.testing.assert_allclose(lstm.step(params, memory, x), expected, atol=1e-6)


@pytest.mark.parametrize("spec", [Discrete(3), Box((2, 1), 0.0, 0.5)])
def test_replay_repeats_the_choices_across_episode_ends(spec):
    timesteps = stream()
    timesteps.terminated[2, 0] = timesteps.truncated[4, 1] = True
    actions, choices, (distribution, value) = play(networks.lstm_policy(spec, width=8), timesteps)
    np.testing.assert_allclose(distribution.log_prob(choices.sample), choices.log_prob, atol=1e-5)
    np.testing.assert_allclose(value, choices.value, atol=1e-5)
    if isinstance(spec, Box):
        np.testing.assert_allclose(actions, choices.sample.clip(0, 0.5)[..., None], rtol=3e-7)


def test_a_truncation_is_valued_with_the_old_memory_and_then_forgotten():
    policy, whole, cut = networks.lstm_policy(1, width=8), stream(), stream()
    cut.truncated[3], cut.obs[3] = True, whole.obs[0]
    uninterrupted, choices = play(policy, whole)[1].value, play(policy, cut)[1]
    np.testing.assert_allclose(choices.final_value[3], uninterrupted[3], atol=1e-6)
    np.testing.assert_allclose(choices.value[3], uninterrupted[0], atol=1e-6)


def test_a_goal_trains_the_shared_head_and_its_own():
    policy = networks.lstm_policy(3, num_goals=4, width=8, skip=True, head_per_goal=True)
    timesteps = stream()
    obs = {"obs": timesteps.obs, "goal": np.full(timesteps.reward.shape, 2)}
    timesteps = timesteps._replace(obs=obs, final_obs=obs)
    choices = play(policy, timesteps)[1]

    def loss(params):
        distribution, value = policy.replay(params, obs, choices)
        return (distribution.log_prob(choices.sample) + value).sum()

    first = jax.tree.map(lambda leaf: leaf[0], timesteps)
    gradient = jax.jit(lambda: jax.grad(loss)(policy.init(KEY, first)))()
    assert np.flatnonzero(gradient["value"]["bias"]).tolist() == [0, 3]
    assert np.flatnonzero(gradient["policy"]["bias"]).tolist() == [0, 1, 2, 9, 10, 11]


def test_bad_input_is_named():
    with pytest.raises(checks.UsageError, match="action_spec"):
        networks.lstm_policy(Box((2,), 0, 500, np.int32))
    obs = {"obs": jnp.zeros((1, 2)), "goal": jnp.zeros(1, int)}
    with pytest.raises(checks.UsageError, match="num_goals"):
        networks.lstm_policy(2).init(KEY, TimeStep(obs, obs, *jnp.zeros((3, 1)), {}))
