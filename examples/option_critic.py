"""Option-Critic (Bacon et al., 2017): options that learn what to do and when to stop from the
environment's reward alone. Each stop has a cost (Harb et al., 2018), so that options last.
`--preset ppoc` is PPOC (Klissarov et al., 2017): PPO, and a learned policy over options."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import optax

from intrinsic_control import agents, checks, encoding, experiment, learners, networks, options
from intrinsic_control.types import Agent, Env

PPOC = """--ppoc --env HalfCheetah-v4 --steps 1000000 --num-options 2 --deliberation-cost 0.01
    --unroll-length 128 --learning-rate 3e-4 --gae-lambda 0.95 --entropy-weight 0"""


@dataclass(frozen=True, kw_only=True)
class Config(experiment.TaskConfig):
    """Trains Option-Critic or a flat actor-critic, on vectors or frames."""

    env: str = "FourRooms"
    steps: int = 400_000
    out: Path = Path("runs/option_critic")
    report_every: int = 20_000
    num_envs: int = 16
    num_options: int = 4
    """0 gives the flat actor-critic, with the same encoder and learner."""
    ppoc: bool = False
    manager_entropy: float = 1.0
    deliberation_cost: float = 0.05
    termination_entropy: float = 0.01
    epsilon: float = 0.05
    """Of the options that are chosen at random."""
    unroll_length: int = 10
    learning_rate: float | None = None
    """By default 0.003 for the table of FourRooms, and 0.0007 for a network."""
    discount: float = 0.99
    gae_lambda: float = 0.9
    entropy_weight: float = 0.003


def make_agent(config: Config, env: Env) -> Agent:
    tabular = config.env == "FourRooms"
    rate = (3e-3 if tabular else 7e-4) if config.learning_rate is None else config.learning_rate
    checks.positive(learning_rate=rate)
    learner = (partial(learners.ppo, epochs=10, minibatches=16) if config.ppoc else learners.a2c)(
        optax.chain(optax.clip_by_global_norm(2.0), optax.adam(rate)),
        discount=config.discount,
        gae_lambda=config.gae_lambda,
        entropy_weight=config.entropy_weight,
    )
    count, hidden = config.num_options, (64, 64) if config.ppoc else ()
    encoder = (networks.normalizer if config.ppoc else networks.policy_encoder)(
        env.observation_spec
    )
    if (
        tabular
    ):  # As in the paper. The factor lets the table's entries learn faster than the biases.
        encoder = encoding.IDENTITY._replace(apply=lambda params, one_hot: 10 * one_hot)
    worker = networks.mlp_policy(env.action_spec, hidden, num_goals=count or None)
    if count == 0:
        return agents.flat(worker, learner, encoder=encoder, unroll_length=config.unroll_length)
    head = networks.mlp(hidden, count)
    learned = options.softmax_policy(head, head, entropy_weight=config.manager_entropy)
    manager = learned if config.ppoc else options.value_policy(head, epsilon=config.epsilon)
    ends = options.LearnedTermination(head, config.deliberation_cost, config.termination_entropy)
    policy = options.call_and_return(
        encoder=encoder, manager=manager, worker=worker, terminate=ends
    )
    return agents.option_critic(policy, learner, unroll_length=config.unroll_length)


def main(config: Config) -> None:
    def make(config: Config) -> experiment.Setup:
        agent = make_agent(config, env)
        if not isinstance(agent.policy, options.Hierarchy):
            return experiment.Setup(agent)
        stage, go_on = (env, True) if env.restorable else (fresh, False)  # A goal may have moved.
        scores = experiment.option_scores(stage, agent.policy, go_on=go_on)
        draw = experiment.option_pictures(stage, agent.policy, go_on=go_on)
        return experiment.Setup(agent, scores, draw)

    with closing(config.make_env()) as env, closing(config.make_fresh_env()) as fresh:
        experiment.run(config, env, make)


if __name__ == "__main__":
    experiment.command_line(main, Config, presets={"ppoc": PPOC})
