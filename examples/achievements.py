"""Learns all of a world's achievements at once, and which of them need which.

By default that is Craftax-Classic. The agent is told which achievements have happened, and nothing
of their order. A worker learns a Q head for each from every step. A manager weighs them by a graph
that it infers, and tests that graph by leaving steps out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import optax

from intrinsic_control import agents, envs, experiment, learners, networks, options
from intrinsic_control.types import Agent

UNROLL = 8


@dataclass(frozen=True, kw_only=True)
class Config(experiment.TaskConfig):
    env: str = "Craftax-Classic"
    """Or FILE.py:FUNCTION, for a world whose observations have the booleans "achieved"."""
    out: Path = Path("runs/achievements")
    report_every: int = 100_000
    checkpoint_seconds: float = 60.0
    width: int = 256
    cell_size: int = 8
    learning_rate: float = 2e-3
    anneal_steps: int = 1_000_000
    """The learning rate falls to a twentieth over this many steps."""
    weight_decay: float = 0.05
    discount: float = 0.95
    trace: float = 0.75
    """λ"""
    temperature: float = 0.015
    epsilon: float = 0.01
    tries: float = 1000.0
    average_step: float = 0.02
    event_share: float = 0.25
    prediction_weight: float = 1.0
    updates: int = 6
    """After every 8 steps of all environments."""
    batch_size: int = 256
    capacity: int = 1_000_000
    warmup: int = 5_000
    rarity: float = 0.2
    """An achievement is worth its rate to the power of minus this."""
    foresight: float = 0.5
    """The share of that worth that goes to its prerequisites."""
    noise: float = 0.5
    leave_out: float = 0.1
    """The share of the episodes that test the graph."""
    evaluation_episodes: int = 512
    """For the summary, rounded up to a multiple of --num-envs."""


def make_worker(config: Config, env: envs.AchievementEnv) -> Agent:
    updates = config.anneal_steps * config.updates // (UNROLL * env.num_envs)
    rate = optax.linear_schedule(config.learning_rate, config.learning_rate / 20, updates)
    adam = optax.adamw(rate, b2=0.99, eps=1e-7, weight_decay=config.weight_decay)
    q = learners.all_goals_q(
        networks.cell_encoder(env.observation_spec, width=config.width, cell_size=config.cell_size),
        optax.chain(optax.clip_by_global_norm(1.0), adam),
        env.action_spec,
        replay=agents.Replay(
            updates=config.updates,
            batch_size=config.batch_size,
            capacity=config.capacity,
            warmup=config.warmup,
        ),
        discount=config.discount,
        trace=config.trace,
        temperature=config.temperature,
        epsilon=config.epsilon,
        tries=config.tries,
        average_step=config.average_step,
        event_share=config.event_share,
        prediction_weight=config.prediction_weight,
    )
    return agents.level(q, unroll_length=UNROLL)


def make_agent(config: Config, env: envs.AchievementEnv) -> Agent:
    manager = options.achievement_manager(
        len(env.achievements),
        rarity=config.rarity,
        foresight=config.foresight,
        noise=config.noise,
        leave_out=config.leave_out,
    )
    return agents.hierarchy(
        agents.level(manager, terminate=options.on_achievement), make_worker(config, env)
    )


def main(config: Config, make: Callable[..., Agent] = make_agent) -> None:
    env = envs.with_achievements(config.make_env())
    fresh = envs.with_achievements(config.make_fresh_env(config.num_envs))
    rounds = -(-config.evaluation_episodes // config.num_envs)

    def setup(config: Config) -> experiment.Setup:
        agent = make(config, env)
        policy = agent.greedy or agent.policy
        scores = experiment.achievement_scores(fresh, policy, final_rounds=rounds)
        return experiment.Setup(agent, scores, experiment.achievement_pictures)

    experiment.run(config, env, setup)


if __name__ == "__main__":
    experiment.command_line(main, Config)
