"""PPO with any of the library's bonuses, which gets a value head of its own."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import jax.numpy as jnp
import optax

from intrinsic_control import (
    agents,
    bonuses,
    checks,
    encoding,
    envs,
    experiment,
    learners,
    networks,
)
from intrinsic_control.types import Agent, Bonus, Env


@dataclass(frozen=True, kw_only=True)
class Config(experiment.TaskConfig):
    """Trains PPO with an exploration bonus, on vectors or frames."""

    env: str = "MountainCar-v0"
    steps: int = 500_000
    out: Path = Path("runs/curious_ppo")
    bonus: str = "novel-atoms"
    """none, novel-atoms, rnd, snd, noveld, icm, ride, e3b, ngu, pseudo-counts, disagreement, re3,
    hashed-counts, surprise, or diayn."""
    weight: float | None = None
    """Of the bonus, which is scaled to a deviation of 1. None follows the task's rewards."""
    episodic: bool = False
    """End the bonus's returns with each episode. Otherwise they run on, as in the RND paper."""
    skills: int = 4
    """For diayn."""
    unroll_length: int = 64
    hidden: tuple[int, ...] = (64, 64)
    embed_grids: bool = True
    """Read a small grid of integers with `grid_encoder`, in hidden layers that actor and critic
    share, and that are therefore twice as wide."""
    learning_rate: float = 1e-3
    discount: float = 0.99
    bonus_discount: float = 0.98
    gae_lambda: float = 0.95
    entropy_weight: float = 0.0
    log_barrier_weight: float | None = 0.02
    epochs: int = 3
    minibatches: int = 4

    ADDED: ClassVar = {"embed_grids": False, "log_barrier_weight": None}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("bonus", ["none", *bonuses.NAMES, "diayn"])
        checks.positive(learning_rate=self.learning_rate)


def make_bonus(config: Config, env: Env) -> Bonus:
    name, weight = config.bonus, config.weight
    bonus = bonuses.diayn(config.skills) if name == "diayn" else bonuses.make(name, env.action_spec)
    if weight is None and name != "diayn":  # Skills are an aim of their own, and never yield.
        return bonuses.auto_weighted(bonus, name=name)
    return bonuses.weighted_sum({name: (0.01 if weight is None else weight, bonus)})


def make_agent(config: Config, env: Env) -> Agent:
    bonus = None if config.bonus == "none" else make_bonus(config, env)
    ppo = learners.ppo(
        optax.chain(optax.clip_by_global_norm(0.5), optax.adam(config.learning_rate, eps=1e-5)),
        discount=jnp.array([config.discount, config.bonus_discount]) if bonus else config.discount,
        gae_lambda=config.gae_lambda,
        entropy_weight=config.entropy_weight,
        log_barrier_weight=config.log_barrier_weight,
        epochs=config.epochs,
        minibatches=config.minibatches,
    )
    spec, encoder, hidden = env.observation_spec, encoding.IDENTITY, config.hidden
    if networks.has_frames(spec):
        encoder = networks.policy_encoder(spec, background=True)
    elif config.embed_grids and networks.has_grid(spec):
        width, depth, hidden = 2 * max(hidden, default=0), len(hidden), ()
        encoder = networks.grid_encoder(spec, width=width, depth=depth)
    return agents.flat(
        networks.mlp_policy(env.action_spec, hidden, num_values=2 if bonus else 1),
        ppo,
        encoder=encoder,
        standardize=encoder is encoding.IDENTITY,
        unroll_length=config.unroll_length,
        bonus=bonus,
        episodic_bonus=config.episodic,
    )


def skilled(config: Config, env: Env) -> Env:
    return envs.with_skills(env, config.skills) if config.bonus == "diayn" else env


def main(config: Config) -> None:
    def make(config: Config) -> experiment.Setup:
        agent = make_agent(config, env)
        evaluator = experiment.fresh_episodes(fresh, agent.policy) if config.evaluate else None
        return experiment.Setup(agent, evaluator)

    with closing(skilled(config, config.make_env())) as env:
        fresh = skilled(config, config.make_fresh_env(config.num_envs)) if config.evaluate else env
        experiment.run(config, env, make)


if __name__ == "__main__":
    experiment.command_line(main, Config)
