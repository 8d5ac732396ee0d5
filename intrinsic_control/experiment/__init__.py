"""Training, evaluation, run folders and the command line."""

from intrinsic_control.experiment import goal_videos, rollout
from intrinsic_control.experiment.animation import save_gif
from intrinsic_control.experiment.config import Diverged, RunConfig, command_line
from intrinsic_control.experiment.control import ControlConfig, run_control
from intrinsic_control.experiment.evaluation import Results, evaluate
from intrinsic_control.experiment.planning_gallery import planning_pictures
from intrinsic_control.experiment.planning_scores import competence
from intrinsic_control.experiment.run_folder import RunFolder
from intrinsic_control.experiment.runner import Evaluator, Run, run
from intrinsic_control.experiment.scores import fresh_episodes
from intrinsic_control.experiment.steering import Steering, control_scores, measure_steering
from intrinsic_control.experiment.training import Trainer, TrainState, trainer

__all__ = [
    "ControlConfig",
    "Diverged",
    "Evaluator",
    "Results",
    "Run",
    "RunConfig",
    "RunFolder",
    "Steering",
    "TrainState",
    "Trainer",
    "command_line",
    "competence",
    "control_scores",
    "evaluate",
    "fresh_episodes",
    "goal_videos",
    "measure_steering",
    "planning_pictures",
    "rollout",
    "run",
    "run_control",
    "save_gif",
    "trainer",
]
