"""A user's script, written to the manual of 0.2.0: three levels, and every kind of bonus."""

import dataclasses

import jax.numpy as jnp
import optax

from intrinsic_control import agents, bonuses, envs, experiment, learners, networks, options


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(experiment.RunConfig):
    report_every: int = 128


def every_bonus(spec):
    small = {"encoder": networks.mlp((), 4, output_variance=1.0), "batch_size": 32}
    terms = {
        "ngu": bonuses.ngu(spec, width=4, capacity=16, warmup=8, **small),
        "ride": bonuses.ride(spec, width=4, capacity=16, **small),
        "e3b": bonuses.e3b(spec, width=4, **small),
        "icm": bonuses.normalized(bonuses.icm(spec, width=4, **small), discount=0.9, warmup=8),
        "counts": bonuses.scheduled(
            bonuses.hashed_counts(buckets=64, settle=8), optax.linear_schedule(1.0, 0.0, 1000)
        ),
    }
    return bonuses.weighted_sum({name: (1e-3, bonus) for name, bonus in terms.items()})


def main(config):
    env, a2c = envs.make("CartPole-v1", num_envs=4, seed=0), learners.a2c(optax.adam(1e-3))
    agent = agents.flat(
        networks.mlp_policy(env.action_spec, (4,)),  # It is shown both goals as numbers.
        a2c,
        bonus=bonuses.viewing(lambda obs: obs["obs"]["obs"], every_bonus(env.action_spec)),
        unroll_length=16,
    )
    for horizon in (2, 6):
        policy = options.call_and_return(
            manager=networks.mlp_policy(3, (4,)),
            worker=agent.policy,
            worker_reward=lambda step: jnp.float32(step.goal),
            terminate=options.after(horizon),
            subepisodes=True,
        )
        agent = agents.two_level(
            policy, worker_learner=agent, manager_learner=a2c, manager_unroll_length=2
        )
    experiment.run(config, env, agent)


if __name__ == "__main__":
    experiment.command_line(main, Config)
