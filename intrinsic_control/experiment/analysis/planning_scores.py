"""Measures a planning agent: success per task on fresh episodes, and its plans."""

from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks, counters, trees
from intrinsic_control.agents.planning import TaskPlanning
from intrinsic_control.envs.task_env import TaskEnv
from intrinsic_control.experiment.analysis.scores import by_task
from intrinsic_control.experiment.training import compilation
from intrinsic_control.experiment.training.evaluation import (
    MAX_STEPS,
    Evaluator,
    cut_short,
    evaluate,
    require_room,
)
from intrinsic_control.experiment.training.precompiled import Precompiled
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.types import Array, Tree


def competence(
    parts: TaskPlanning, env: TaskEnv, *, final_rounds: int = 5, max_steps: int = MAX_STEPS
) -> Evaluator:
    """Shares the environments of `env` equally among the tasks, and plays one episode in each.

    The summary plays `final_rounds` times as many. Competence is the mean success over tasks.
    `max_steps` is as for `fresh_episodes`.
    """
    names = parts.space.names
    checks.count(final_rounds=final_rounds, max_steps=max_steps)
    if env.num_envs % len(names):
        raise checks.UsageError(
            f"env has {env.num_envs} environments, which {len(names)} tasks cannot share equally"
        )
    tasks = np.arange(len(names))
    require_room(env)
    assigned = tasks.repeat(env.num_envs // len(names))
    policy = parts.solver(assigned)
    require_room(env, policy)

    @compilation.jit
    def measure(key: Array, round_number: int, params: Tree) -> Tree:
        play_key, plan_key = jax.random.split(jax.random.fold_in(key, round_number))
        played = evaluate(play_key, env, policy, params, max_steps=max_steps)
        planning = params["planning"]
        plans = jax.vmap(parts.planner.plan, (None, None, 0))(plan_key, planning["planner"], tasks)
        chances = parts.selector.probabilities(planning["selector"])
        graph = parts.planner.prerequisites and parts.planner.prerequisites(planning["planner"])
        return played.info["success"], played.cut, plans, chances, graph

    def evaluator(key: Array, state: TrainState, *, final: bool) -> dict[str, Any]:
        rounds = [measure(key, n, state.params) for n in range(final_rounds if final else 1)]
        solved, cut, plans, chances, graphs = zip(*jax.device_get(rounds), strict=True)
        learned = state.agent_state.manager
        practice = counters.total(learned.practice_laps, learned.practice) * env.steps_per_action

        def named(values: np.ndarray) -> dict[str, Any]:
            return dict(zip(names, values.tolist(), strict=True))

        found = {"prerequisites": graphs[0].named(names)} if graphs[0] else {}
        unknown = [name for name, x in found.get("prerequisites", {}).items() if x is None]
        steps = {name: trees.index(plans[0], task).names(names) for task, name in enumerate(names)}
        return {
            **by_task(names, np.tile(assigned, len(rounds)), np.concatenate(solved)),
            **cut_short(cut),
            **found,
            "plans": steps | {name: [name] for name in unknown},
            "selection": named(chances[0].astype(float).round(4)),
            "practice_steps": named(practice),
        }

    return Precompiled(evaluator, lambda x: measure.lower(jax.random.key(0), 0, x.params).compile())
