"""A script on simulators outside JAX. It says how many of them this process builds."""

from contextlib import closing
from dataclasses import dataclass

import gymnasium
import optax

from intrinsic_control import agents, envs, experiment, learners, networks
from intrinsic_control.envs.adapters import shares


@dataclass(frozen=True, kw_only=True)
class Config(experiment.RunConfig):
    task: str = "HalfCheetah-v4"
    report_every: int = 128


def make_env(config):
    settings = {"num_envs": 4, "seed": config.seeds}
    if config.task == "gymnasium":
        return envs.from_gymnasium(lambda: gymnasium.make("CartPole-v1"), **settings)
    return envs.from_envpool(config.task, max_episode_steps=10, **settings)


def main(config):
    with closing(make_env(config)) as env:
        learner = learners.ppo(optax.sgd(1e-3), epochs=1, minibatches=1)
        agent = agents.flat(networks.mlp_policy(env.action_spec, (8,)), learner, unroll_length=16)
        return experiment.run(config, env, agent)


if __name__ == "__main__":
    build = shares.Share.__init__

    def announced(share, make, rows, *others):
        print(f"Simulators {rows.start} to {rows.start + rows.size - 1}.", flush=True)
        build(share, make, rows, *others)

    shares.Share.__init__ = announced
    experiment.command_line(main, Config)
