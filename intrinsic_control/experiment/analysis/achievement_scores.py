"""Scores a policy by the achievements of fresh episodes."""

from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs import AchievementEnv
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.training import compilation, evaluation
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.types import Array, ArrayLike, Policy, Tree


def crafter_score(rates: ArrayLike) -> float:
    """Crafter's geometric mean, exp(mean ln(1 + 100 · rate)) − 1, from 0 to 100 (Hafner, 2022).

    >>> round(crafter_score([0.0, 0.99]), 6)
    9.0
    """
    checks.in_range(0, 1, rates=rates)
    return float(np.expm1(np.log1p(100 * np.asarray(rates, float)).mean()))


def achievement_scores(
    env: AchievementEnv,
    policy: Policy,
    *,
    final_rounds: int = 8,
    max_steps: int = evaluation.MAX_STEPS,
) -> evaluation.Evaluator:
    """Plays an episode in each environment of `env`, and `final_rounds` for the summary.

    It gives each achievement's rate by name as `achievements`, their mean as `achieved`, and their
    `crafter_score` as `score`. Under an `options.achievement_manager`, the summary also has its
    `prerequisites`, and `training_successes`, the episodes that it has seen with each.
    """
    if not isinstance(env, AchievementEnv):
        raise checks.UsageError("env reports no achievements; see envs.with_achievements")
    checks.count(final_rounds=final_rounds, max_steps=max_steps)
    evaluation.require_room(env, policy)
    names = env.achievements

    @compilation.jit
    def play(key: Array, round_number: int, params: Tree) -> evaluation.Results:
        key = jax.random.fold_in(key, round_number)
        return evaluation.evaluate(key, env, policy, params, max_steps=max_steps)

    def evaluator(key: Array, state: TrainState, *, final: bool) -> dict[str, Any]:
        rounds = [play(key, n, state.params) for n in range(final_rounds if final else 1)]
        played = jax.tree.map(lambda *parts: np.concatenate(parts), *rounds)
        rates = played.info["achieved"].mean(axis=0)
        found = {
            "episode_return": float(played.episode_return.mean()),
            "episode_length": float(played.length.mean()),
            "evaluation_episodes": len(played.length),
            **evaluation.cut_short(played.cut),
            "achieved": float(rates.mean()),
            "score": crafter_score(rates),
            "achievements": dict(zip(names, rates.tolist(), strict=True)),
        }
        manager = state.params.get("manager") if isinstance(state.params, dict) else None
        if final and isinstance(manager, dict) and manager.keys() >= {"graph", "counts"}:
            found["prerequisites"] = manager["graph"].named(names)
            found["training_successes"] = dict(zip(names, manager["counts"].tolist(), strict=True))
        return found

    return evaluator


def achievement_pictures(run: Run) -> None:
    """A `draw` for a run with `achievement_scores`: their rates over training, and their graph."""
    from intrinsic_control.experiment.analysis import graph_charts, planning_charts  # Slow.

    rows = [
        x | {"success": x["achievements"], "competence": x["achieved"]}
        for x in run.folder.metrics()
    ]
    if rows:
        run.save_figure("achievements", planning_charts.competence(rows, mean="mean"))
    if graph := run.summary.get("prerequisites"):
        run.save_figure(
            "prerequisites", graph_charts.prerequisites(graph, run.summary["achievements"])
        )
