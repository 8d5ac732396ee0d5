"""Training, evaluation, run folders and the command line."""

from intrinsic_control.experiment import rollout
from intrinsic_control.experiment.config import Diverged, RunConfig, command_line
from intrinsic_control.experiment.evaluation import Results, evaluate
from intrinsic_control.experiment.run_folder import RunFolder
from intrinsic_control.experiment.runner import Evaluator, Run, run
from intrinsic_control.experiment.training import Trainer, TrainState, trainer

__all__ = [
    "Diverged",
    "Evaluator",
    "Results",
    "Run",
    "RunConfig",
    "RunFolder",
    "TrainState",
    "Trainer",
    "command_line",
    "evaluate",
    "rollout",
    "run",
    "trainer",
]
