"""A user's script, written to the manual of 0.2.0: a frame, a category and far action bounds."""

import jax.numpy as jnp
import optax

from intrinsic_control import agents, envs, experiment, learners, networks
from intrinsic_control.types import Box, Discrete


def main(config):
    env = envs.from_functions(
        reset=lambda key: jnp.int32(0),
        step=lambda key, t, action: (t + 1, envs.Outcome(action[0], t == 4, t < 0, {})),
        observe=lambda t: {"frame": jnp.eye(16, dtype=jnp.uint8)[..., None], "time": t},
        observation_spec={"frame": Box((16, 16, 1), 0, 255, jnp.uint8), "time": Discrete(6)},
        action_spec=Box((1,), 0.0, 10.0),
        num_envs=4,
    )
    agent = agents.flat(
        networks.lstm_policy(env.action_spec, width=4),
        learners.a2c(optax.adam(1e-2)),
        encoder=networks.policy_encoder(env.observation_spec, width=4),
        unroll_length=8,
    )
    experiment.run(config, env, agent)


if __name__ == "__main__":
    experiment.command_line(main, experiment.RunConfig)
