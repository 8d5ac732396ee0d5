"""Goal spaces, subgoal generators and hindsight experience replay (HER)."""

from intrinsic_control.subgoals.generators import (
    Generator,
    Request,
    random,
    relational,
    scripted,
    visiting,
)
from intrinsic_control.subgoals.relabelling import (
    balanced,
    episode_step,
    final_step,
    future_step,
    hindsight,
    relabel,
)
from intrinsic_control.subgoals.relations import (
    Relations,
    attention,
    attention_argmax,
    attention_loss,
    attention_target,
    fit_relations,
)
from intrinsic_control.subgoals.relative import (
    displacements,
    goal_candidates,
    goal_transition,
    likeliest_goal,
)
from intrinsic_control.subgoals.spaces import (
    GoalSpace,
    TaskGoal,
    coordinates,
    predicates,
    scored,
    task_view,
    tasks,
)
from intrinsic_control.subgoals.trained import trained_attention

__all__ = [
    "Generator",
    "GoalSpace",
    "Relations",
    "Request",
    "TaskGoal",
    "attention",
    "attention_argmax",
    "attention_loss",
    "attention_target",
    "balanced",
    "coordinates",
    "displacements",
    "episode_step",
    "final_step",
    "fit_relations",
    "future_step",
    "goal_candidates",
    "goal_transition",
    "hindsight",
    "likeliest_goal",
    "predicates",
    "random",
    "relabel",
    "relational",
    "scored",
    "scripted",
    "task_view",
    "tasks",
    "trained_attention",
    "visiting",
]
