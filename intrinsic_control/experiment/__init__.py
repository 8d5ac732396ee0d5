"""Training, evaluation, run folders and the command line."""

from intrinsic_control.experiment.analysis import goal_videos
from intrinsic_control.experiment.analysis.achievement_scores import (
    achievement_pictures,
    achievement_scores,
    crafter_score,
)
from intrinsic_control.experiment.analysis.animation import save_gif
from intrinsic_control.experiment.analysis.bonus_diagnosis import (
    BonusDiagnosis,
    diagnose_bonuses,
    plot_diagnoses,
)
from intrinsic_control.experiment.analysis.curves import (
    Point,
    learning_curves,
    plot_curves,
    save_curves,
)
from intrinsic_control.experiment.analysis.following import following_scores, measure_following
from intrinsic_control.experiment.analysis.option_use import (
    OptionUse,
    measure_options,
    option_pictures,
    option_scores,
    plot_options,
)
from intrinsic_control.experiment.analysis.planning_gallery import planning_pictures
from intrinsic_control.experiment.analysis.planning_scores import competence
from intrinsic_control.experiment.analysis.scores import fresh_episodes
from intrinsic_control.experiment.analysis.skill_use import skill_pictures, skill_scores
from intrinsic_control.experiment.analysis.statistics import bootstrap_interval, interquartile_mean
from intrinsic_control.experiment.analysis.steering import (
    Steering,
    control_scores,
    measure_steering,
)
from intrinsic_control.experiment.runs.command import command_line
from intrinsic_control.experiment.runs.comparison import compare
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.experiment.runs.control import ControlConfig, run_control
from intrinsic_control.experiment.runs.logbook import Diverged, Setup
from intrinsic_control.experiment.runs.pixel_config import PixelConfig
from intrinsic_control.experiment.runs.planning_config import PlanningConfig
from intrinsic_control.experiment.runs.policy_gradient_config import PolicyGradientConfig
from intrinsic_control.experiment.runs.runner import run
from intrinsic_control.experiment.runs.task_config import TaskConfig
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.storage.run_folder import RunFolder
from intrinsic_control.experiment.training import rollout
from intrinsic_control.experiment.training.evaluation import Evaluator, Results, evaluate
from intrinsic_control.experiment.training.trainer import Trainer, TrainState, trainer

__all__ = [
    "BonusDiagnosis",
    "ControlConfig",
    "Diverged",
    "Evaluator",
    "OptionUse",
    "PixelConfig",
    "PlanningConfig",
    "Point",
    "PolicyGradientConfig",
    "Results",
    "Run",
    "RunConfig",
    "RunFolder",
    "Setup",
    "Steering",
    "TaskConfig",
    "TrainState",
    "Trainer",
    "achievement_pictures",
    "achievement_scores",
    "bootstrap_interval",
    "command_line",
    "compare",
    "competence",
    "control_scores",
    "crafter_score",
    "diagnose_bonuses",
    "evaluate",
    "following_scores",
    "fresh_episodes",
    "goal_videos",
    "interquartile_mean",
    "learning_curves",
    "measure_following",
    "measure_options",
    "measure_steering",
    "option_pictures",
    "option_scores",
    "planning_pictures",
    "plot_curves",
    "plot_diagnoses",
    "plot_options",
    "rollout",
    "run",
    "run_control",
    "save_curves",
    "save_gif",
    "skill_pictures",
    "skill_scores",
    "trainer",
]
