"""DIAYN (Eysenbach et al., 2019): skills that are paid only for being told apart by the states that
they visit. Then a manager learns the task by choosing among the frozen skills."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import optax
import tyro

from intrinsic_control import agents, bonuses, checks, experiment, learners, networks, options
from intrinsic_control.types import Agent, Env, Tree


@dataclass(frozen=True, kw_only=True)
class Config(experiment.TaskConfig):
    """Discovers skills and draws them, and trains a manager over them in a folder within --out."""

    env: str = "PointMass"
    steps: int = 200_000
    out: Path = Path("runs/skills")
    num_envs: int = 16
    method: str = "diayn"
    learner: str = "ppo"
    """ppo, or for continuous actions sac."""
    num_skills: int = 8
    learning_rate: float = 1e-3
    horizon: int = 2
    """The steps for which the manager's choice holds."""
    manager_steps: int = 200_000
    """0 trains no manager."""
    manages: tyro.conf.Suppress[bool] = False
    MAY_DIFFER = ("manager_steps",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("method", ["diayn"])
        self.choose("learner", ["ppo", "sac"])
        checks.count(0, manager_steps=self.manager_steps)
        checks.count(horizon=self.horizon)


def skills(config: Config, env: Env, **settings: Tree) -> Agent:
    adam, spec = optax.adam(config.learning_rate), env.action_spec
    if config.learner == "ppo":
        policy = networks.mlp_policy(spec, num_goals=config.num_skills)
        return agents.level(policy, learners.ppo(adam, discount=0.9), **settings)
    actor = networks.mlp((64, 64), 2 * learners.action_size(spec))
    sac = learners.sac(actor, networks.mlp((64, 64), 1), adam, action_spec=spec, discount=0.9)
    replay = agents.Replay(updates=16, batch_size=128, capacity=50_000, warmup=1000)
    return agents.level(sac, replay=replay, **settings)


def discover(config: Config, env: Env, fresh: Env) -> experiment.Setup:
    diayn = bonuses.diayn(config.num_skills, batch_size=128)
    prior = agents.level(options.random_manager(config.num_skills))  # One skill for each episode.
    agent = agents.hierarchy(prior, skills(config, env, reward=diayn, unroll_length=16))
    scores = experiment.skill_scores(fresh, agent.policy, diayn)
    return experiment.Setup(agent, scores, experiment.skill_pictures(fresh, agent.policy))


def reuse(config: Config, env: Env, fresh: Env) -> experiment.Setup:
    key, policy = jax.random.key(0), discover(config, env, fresh).agent.policy
    like = jax.eval_shape(lambda: policy.init(key, env.reset(key)[1]))
    trained = experiment.RunFolder(config.out.resolve().parent).policy(like)["worker"]
    values, adam = networks.mlp((128, 128), config.num_skills), optax.adam(config.learning_rate)
    dqn = learners.dqn(values, adam, features=agents.with_way_to_goal, discount=0.9)
    replay = agents.Replay(updates=4, batch_size=128, capacity=100_000, warmup=1000)
    manager = agents.level(dqn, terminate=options.after(config.horizon), replay=replay)
    agent = agents.hierarchy(
        manager, skills(config, env, params=trained, frozen=True, unroll_length=4)
    )
    return experiment.Setup(agent, experiment.fresh_episodes(fresh, agent.greedy or agent.policy))


def main(config: Config) -> None:
    with closing(config.make_env()) as env, closing(config.make_fresh_env(64)) as fresh:
        stage = reuse if config.manages else discover
        steps = experiment.run(config, env, lambda own: stage(own, env, fresh)).summary["env_steps"]
    if config.manager_steps and not (config.manages or config.evaluate or config.draw):
        for own in config.runs():
            out = own.out / f"manager_after_{steps}"
            main(replace(own, manages=True, steps=own.manager_steps, out=out))


if __name__ == "__main__":
    experiment.command_line(main, Config)
