"""Soft Actor-Critic (Haarnoja et al., 2018), plain or with a forward model's bonus."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import optax

from intrinsic_control import agents, bonuses, experiment, learners, networks
from intrinsic_control.types import Agent, Env


@dataclass(frozen=True, kw_only=True)
class Config(experiment.ControlConfig):
    """Trains SAC on any task with continuous actions."""

    steps: int = 20_000
    out: Path = Path("runs/sac")
    report_every: int = 5_000
    initial_temperature: float = 0.1
    entropy_per_dimension: float = -1.0
    """The temperature is tuned towards it."""
    bonus: str = "none"
    """none; surprise, for an unusually large prediction error (ICM-S); or error (ICM-E)."""
    bonus_weight: float = 1.0
    precision: str = "auto"
    """Of layers of 256 or more: float32, mixed, or auto for mixed on a CPU that has bfloat16."""
    ADDED: ClassVar = {"precision": "float32"}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("bonus", ["none", "surprise", "error"])
        self.choose("precision", ["auto", "float32", "mixed"])


def make_agent(config: Config, env: Env) -> Agent:
    mixed = {"auto": None, "float32": False, "mixed": True}[config.precision]
    mlp = partial(networks.mlp, config.hidden, mixed_precision=mixed)
    sac = learners.sac(
        actor=mlp(2 * learners.action_size(env.action_spec)),
        critic=mlp(1),
        optimizer=optax.adam(config.learning_rate),
        action_spec=env.action_spec,
        discount=config.discount,
        target_step=config.target_step,
        initial_temperature=config.initial_temperature,
        entropy_per_dimension=config.entropy_per_dimension,
    )
    bonus = None
    if config.bonus != "none":
        kind = bonuses.surprise if config.bonus == "surprise" else bonuses.prediction_error
        model = kind(networks.mlp((64, 64), agents.state_size(env, one_hot=True)), optax.adam(1e-3))
        terms = {config.bonus: (config.bonus_weight, model)}
        state = partial(agents.state_vector, spec=env.observation_spec)
        bonus = bonuses.viewing(state, bonuses.weighted_sum(terms))
    sac = learners.standardized(sac, agents.with_way_to_goal)
    return agents.off_policy(env, sac, bonus=bonus, **config.replay)


if __name__ == "__main__":
    experiment.command_line(lambda config: experiment.run_control(config, make_agent), Config)
