"""Task spaces, curricula that select tasks, and which task comes before which.

Functions take one stream; `vmap` them over environments.
"""

from intrinsic_control.task_graphs.declared import TaskGraph, all_of, any_of
from intrinsic_control.task_graphs.evidence import (
    NEVER,
    Evidence,
    no_evidence,
    record_episode,
    record_trial,
)
from intrinsic_control.task_graphs.inference import infer_prerequisites
from intrinsic_control.task_graphs.planners import (
    Planner,
    fixed_planner,
    learned_planner,
    planner_matrix,
    planner_reward,
)
from intrinsic_control.task_graphs.plans import NO_TASK, Plan, backchain, sample_task
from intrinsic_control.task_graphs.prerequisites import Prerequisites
from intrinsic_control.task_graphs.probing import prerequisite_planner
from intrinsic_control.task_graphs.progress import (
    Outcomes,
    learning_progress,
    no_outcomes,
    record_outcome,
    success_rates,
)
from intrinsic_control.task_graphs.selectors import (
    Attempt,
    History,
    Selector,
    bandit_selector,
    bandit_update,
    progress_selector,
    proportional,
    selector_reward,
    uniform_selector,
)
from intrinsic_control.task_graphs.spaces import TaskSpace

__all__ = [
    "NEVER",
    "NO_TASK",
    "Attempt",
    "Evidence",
    "History",
    "Outcomes",
    "Plan",
    "Planner",
    "Prerequisites",
    "Selector",
    "TaskGraph",
    "TaskSpace",
    "all_of",
    "any_of",
    "backchain",
    "bandit_selector",
    "bandit_update",
    "fixed_planner",
    "infer_prerequisites",
    "learned_planner",
    "learning_progress",
    "no_evidence",
    "no_outcomes",
    "planner_matrix",
    "planner_reward",
    "prerequisite_planner",
    "progress_selector",
    "proportional",
    "record_episode",
    "record_outcome",
    "record_trial",
    "sample_task",
    "selector_reward",
    "success_rates",
    "uniform_selector",
]
