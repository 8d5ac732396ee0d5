"""h-DQN (Kulkarni et al., 2016): a meta-controller names a state, and a controller is paid for
reaching it. Both learn by Q-learning, one from options and one from steps."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import jax
import optax

from intrinsic_control import (
    agents,
    checks,
    experiment,
    learners,
    networks,
    options,
    subgoals,
    trees,
)
from intrinsic_control.types import Agent, Array, Discrete, Env, Tree


@dataclass(frozen=True, kw_only=True)
class Config(experiment.TaskConfig):
    """Trains h-DQN or flat Q-learning, on a task whose states and actions are numbers."""

    env: str = "Chain"
    steps: int = 60_000
    out: Path = Path("runs/h_dqn")
    report_every: int = 5_000
    num_envs: int = 8
    flat: bool = False
    """Train the same Q-learner on the task's own actions."""
    horizon: int = 30
    """An option that has not reached its goal by then ends."""
    learning_rate: float = 1e-3
    discount: float = 0.99
    epsilon: float = 0.1
    """The share of random choices, which begins at 1."""
    anneal: int = 1000
    """The updates over which it falls."""


def make_agent(config: Config, env: Env) -> Agent:
    if not (isinstance(env.observation_spec, Discrete) and isinstance(env.action_spec, Discrete)):
        raise checks.UsageError(
            f"{config.env} must have discrete states, to serve as goals, and actions"
        )
    checks.positive(learning_rate=config.learning_rate)
    states, first = env.observation_spec.num_values, env.observation_spec.start

    def one_hot(obs: Tree) -> Array:
        numbers = [obs["goal"], obs["obs"] - first] if isinstance(obs, dict) else [obs - first]
        return trees.flatten([jax.nn.one_hot(number, states) for number in numbers])

    def q_learner(choices: int) -> learners.OffPolicy:
        return learners.dqn(
            networks.mlp((64,), choices),
            optax.adam(config.learning_rate),
            features=one_hot,
            discount=config.discount,
            target_step=0.05,
            epsilon=config.epsilon,
            anneal=config.anneal,
        )

    replay = agents.Replay(batch_size=128, capacity=50_000, warmup=1000)
    controller = agents.level(q_learner(env.action_spec.num_values), replay=replay, unroll_length=4)
    if config.flat:
        return controller
    goals = subgoals.predicates(lambda obs: jax.nn.one_hot(obs - first, states))
    meta_controller = agents.level(
        q_learner(states),
        replay=replay,
        worker_reward=goals.reward,
        succeed=goals.reached,
        terminate=options.after(config.horizon),
    )
    return agents.hierarchy(meta_controller, controller)


def main(config: Config) -> None:
    def make(config: Config) -> experiment.Setup:
        agent = make_agent(config, env)
        scores = experiment.fresh_episodes(fresh, agent.policy, max_steps=1000)
        if not isinstance(agent.policy, options.Hierarchy):
            return experiment.Setup(agent, scores)
        return experiment.Setup(agent, scores, experiment.option_pictures(fresh, agent.policy))

    with closing(config.make_env()) as env, closing(config.make_fresh_env(500)) as fresh:
        experiment.run(config, env, make)


if __name__ == "__main__":
    experiment.command_line(main, Config)
