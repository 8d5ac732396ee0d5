"""What is recorded of each run: its rows, its summary, its policy, and how it ended."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from intrinsic_control._core.checks import UsageError
from intrinsic_control.experiment.analysis import statistics
from intrinsic_control.experiment.runs.program import run_keys
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.storage.run_folder import RunFolder
from intrinsic_control.experiment.training import episodes
from intrinsic_control.experiment.training.evaluation import Evaluator
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.types import Agent, Tree

Row = dict[str, Any]


class Diverged(FloatingPointError):
    """A loss or a parameter stopped being finite."""


class Setup(NamedTuple):
    """An agent, with the evaluator and the pictures that go with it."""

    agent: Agent
    evaluator: Evaluator | None = None
    draw: Callable[[Run], None] | None = None


@dataclass(frozen=True)
class Logbook:
    """Of one run, alone or in a sweep."""

    folder: RunFolder
    seed: int
    setup: Setup

    def evaluation(self, iteration: int, state: TrainState, *, final: bool) -> Row:
        if self.setup.evaluator is None:
            return {}
        key = jax.random.fold_in(run_keys(self.seed)[2], 0 if final else iteration)
        found = self.setup.evaluator(key, state, final=final)
        if not isinstance(found, Mapping):
            raise UsageError(f"an evaluator must return a dict, not {type(found).__name__}")
        return _for_json(found, "")


def report_row(finished: episodes.Episodes, evaluation: Row, sums: Tree, *, iterations: int) -> Row:
    """`sums` are the agent's metrics over the last `iterations`."""
    return {
        "episodes": episodes.count(finished),
        "episode_return": episodes.mean_return(finished),
        **evaluation,
        **episodes.averaged(sums, iterations),
    }


def not_finite(named: Tree) -> list[str]:
    """The names of the leaves that hold a NaN or an infinity."""
    return [
        jax.tree_util.keystr(path, simple=True, separator="/")
        for path, leaf in jax.tree.leaves_with_path(named)
        if jax.dtypes.issubdtype(leaf.dtype, np.inexact) and not np.isfinite(leaf).all()
    ]


def typical(rows: list[Row]) -> Row:
    """The interquartile mean of each field that holds floats, or None if it holds nothing yet."""
    fields = {name: [row.get(name) for row in rows] for row in rows for name in row}
    return {
        name: statistics.interquartile_mean(found) if found else None
        for name, values in fields.items()
        if all(isinstance(value, float | None) for value in values)
        for found in [[value for value in values if value is not None]]
    }


def _for_json(found: Any, field: str) -> Any:
    """JSON has no arrays and no NaN, and one bad score must not end a sweep."""
    if isinstance(found, np.generic | np.ndarray | jax.Array):
        found = found.tolist()
    if isinstance(found, Mapping):
        return {str(name): _for_json(value, field or name) for name, value in found.items()}
    if isinstance(found, list | tuple):
        return [_for_json(value, field) for value in found]
    if not isinstance(found, str | int | float | None):
        raise UsageError(f"the evaluator's {field} holds a {type(found).__name__}, unfit for JSON")
    return None if isinstance(found, float) and not np.isfinite(found) else found
