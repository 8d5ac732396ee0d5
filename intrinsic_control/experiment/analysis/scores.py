"""Scores a policy on fresh episodes."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs.wrappers.goal_envs import TasksInTurn
from intrinsic_control.experiment.training import compilation
from intrinsic_control.experiment.training.evaluation import (
    MAX_STEPS,
    Evaluator,
    Results,
    cut_short,
    evaluate,
    require_room,
)
from intrinsic_control.experiment.training.precompiled import Precompiled
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.types import Array, Env, Policy, Tree


def fresh_episodes(
    env: Env, policy: Policy, *, final_rounds: int = 5, max_steps: int = MAX_STEPS
) -> Evaluator:
    """Plays an episode in each environment of `env`, and `final_rounds` for the summary.

    Their mean return becomes `episode_return`, in place of that of the last training episodes.
    Where the task reports success, `success` is its rate at the episodes' last step.
    Episodes that `max_steps` cuts short are counted in `evaluation_episodes_cut`.
    """
    checks.count(final_rounds=final_rounds, max_steps=max_steps)
    require_room(env, policy)

    @compilation.jit
    def play(key: Array, round_number: int, params: Tree) -> Results:
        key = jax.random.fold_in(key, round_number)
        return evaluate(key, env, policy, params, max_steps=max_steps)

    def evaluator(key: Array, state: TrainState, *, final: bool) -> dict[str, Any]:
        rounds = [play(key, n, state.params) for n in range(final_rounds if final else 1)]
        played = jax.tree.map(lambda *parts: np.concatenate(parts), *rounds)
        found: dict[str, Any] = {
            "episode_return": float(played.episode_return.mean()),
            "evaluation_episodes": len(played.length),
            **cut_short(played.cut),
        }
        if isinstance(env, TasksInTurn):
            found |= by_task(env.task_names, played.info["task"], played.info["success"])
        elif "success" in played.info:
            found["success"] = float(played.info["success"].mean(dtype=float))
        return found

    return Precompiled(evaluator, lambda x: play.lower(jax.random.key(0), 0, x.params).compile())


def by_task(names: Sequence[str], tasks: np.ndarray, solved: np.ndarray) -> dict[str, Any]:
    """Success by name and its mean, the competence, from episodes shared equally among tasks."""
    success = {name: float(solved[tasks == task].mean()) for task, name in enumerate(names)}
    return {
        "competence": round(float(np.mean(list(success.values()))), 6),
        "success": success,
        "evaluation_episodes": len(solved) // len(names),
    }
