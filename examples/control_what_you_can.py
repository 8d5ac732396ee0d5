"""Control What You Can (Blaes et al., 2019): an agent that sets itself tasks, and works out
which it can control, which must come first, and where one should end for the next to start."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import optax

from intrinsic_control import agents, bonuses, envs, experiment, learners, networks, types
from intrinsic_control import options as op
from intrinsic_control import subgoals as sg
from intrinsic_control import task_graphs as tg


@dataclass(frozen=True, kw_only=True)
class Config(experiment.PlanningConfig):
    """Trains Control What You Can, and draws what it learned."""

    steps: int = 400_000
    out: Path = Path("runs/control_what_you_can")
    planner: str = "prerequisites"
    """prerequisites, which learns AND and OR; or poster, with the poster's selector and chains."""
    generator: str = "closed-form"
    """closed-form, or attention for the poster's gradient descent."""
    discount: float = 0.92
    """The worker's, per decision."""
    ADDED: ClassVar = {"planner": "poster"}
    REMOVED: ClassVar = dict.fromkeys(["oracle", "uniform_selector", "random_subgoals"], False)
    REMOVED["surprise"] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("planner", ["prerequisites", "poster"])
        self.choose("generator", ["closed-form", "attention"])

    def by_env(self, arena: Any, others: Any) -> Any:
        return arena if self.env == "arena" else others  # Its actions are held, and so are few.


def make_parts(env: envs.TaskEnv, config: Config) -> agents.TaskPlanning:
    space, radius, spec = tg.TaskSpace.of(env), env.success_radius, env.action_spec.control
    by_env, count, poster = config.by_env, len(space), config.planner == "poster"
    mlp = partial(networks.mlp, by_env((64, 64), (128, 128)))
    adam = optax.adam(by_env(1e-3, optax.linear_schedule(1e-3, 1e-4, 50_000, 40_000)))
    shared: Any = {"discount": config.discount, "target_step": 0.02}
    if isinstance(spec, types.Discrete):
        learner = partial(learners.dqn, mlp(spec.num_values), adam, **shared)
    else:
        shared |= {"initial_temperature": 0.1, "entropy_per_dimension": by_env(0.35, 0.0)}
        actor = mlp(2 * learners.action_size(spec))
        learner = partial(learners.sac, actor, mlp(1), adam, action_spec=spec, **shared)
    her = partial(agents.across_tasks, space, min_move=radius / 2, horizon=24)
    generator = partial(sg.relational, space, period=1 if poster else 8)
    generator = partial(generator, tasks_only=bool(env.derived))
    if config.generator == "attention":  # A flag such as "held" would explain all its positives.
        descent = optax.adam(1e-2)
        generator = partial(sg.trained_attention, space, descent, tasks_only=not env.predicates)
    model = networks.mlp((64, 64), space.observation_size), optax.adam(1e-3)
    patience = max(8, env.time_limit // env.steps_per_action // 16)
    fallback = sg.random(env.sample_goal) if poster else sg.visiting(space)
    see = agents.task_features(space, unit=radius)
    parts = agents.TaskPlanning(
        space=space,
        selector=tg.progress_selector(count),
        planner=tg.prerequisite_planner(count),
        # Predicates have no places, to which a subgoal could lead.
        generator=generator(fallback=fallback) if len(env.predicates) < count else fallback,
        terminate=op.UntilAchieved(radius=radius, patience=patience),
        surprise=bonuses.surprise(*model, groups=space.masks, resolution=by_env(0.01, radius / 5)),
        worker=learners.standardized(learner(), see, resolution=0.01),
        sample=by_env(her(share=0.8), her(share=0.7, lead=2, jitter=radius / 10, pool=4)),
        greedy=by_env(False, True),
    )
    if not poster:
        return parts
    # This planner learns from plans alone, so its worker is shown only what is near or in hand.
    near = partial(agents.goal_features, space, unit=radius, ignore=env.derived)
    blind = learners.standardized(learner(), near(sight=1.0, all_pairs=True), resolution=0.01)
    hasty = partial(tg.learned_planner, count, beta=0.01, retention=0.98)
    return replace(
        parts,
        selector=tg.bandit_selector(count, epsilon=by_env(0.1, 0.3)),
        planner=by_env(hasty(doubt=0.08), hasty(impatience=1.0, doubt=0.2, stage_cost=0.05)),
        terminate=op.at_goal(radius=by_env(radius, 0.8 * radius), patience=by_env(None, 12)),
        worker=by_env(learner(features=near()), blind),
    )


def main(config: Config, make: Callable[..., agents.TaskPlanning] = make_parts) -> None:
    held, by_env = {"arena": 16, "hook": 2}.get(config.env, 1), config.by_env

    def setup(config: Config) -> experiment.Setup:
        parts = make(env, config)
        agent = parts.agent(
            env,
            unroll_length=by_env(10, 5),
            updates=by_env(80, 20 if config.planner == "poster" else 20 * held),
            surprise_updates=by_env(6, 2),
            capacity=by_env(100_000, 200_000),
        )
        draw = experiment.planning_pictures(parts, env)
        return experiment.Setup(agent, experiment.competence(parts, fresh), draw)

    with (
        closing(config.make_tasks(config.num_envs or by_env(8, 16), action_repeat=held)) as env,
        closing(config.make_fresh_tasks(env, action_repeat=held)) as fresh,
    ):
        experiment.run(config, env, setup)


if __name__ == "__main__":
    experiment.command_line(main, Config)
