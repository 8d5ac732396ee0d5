"""Option policies."""

from intrinsic_control._core import decision_queue
from intrinsic_control._core.action_values import softmax_policy, value_policy
from intrinsic_control._core.masks import Restricted
from intrinsic_control.options.achievements import (
    achievement_manager,
    achievement_weights,
    on_achievement,
)
from intrinsic_control.options.chain import (
    Chain,
    Exit,
    advance_chain,
    at_goal,
    start_chain,
)
from intrinsic_control.options.executor import Hierarchy, call_and_return
from intrinsic_control.options.following import follow_plans
from intrinsic_control.options.managers import (
    Heading,
    directing_manager,
    random_manager,
)
from intrinsic_control.options.planning import planning_manager, selecting_manager
from intrinsic_control.options.pursuit import UntilAchieved
from intrinsic_control.options.scripts import scripted_policy, with_scripts
from intrinsic_control.options.targets import (
    arrival_value,
    intra_option_target,
    option_target,
    staying_advantage,
)
from intrinsic_control.options.terminations import (
    LearnedTermination,
    OptionStep,
    after,
    either,
    on_reaching,
    on_reward,
)

__all__ = [
    "Chain",
    "Exit",
    "Heading",
    "Hierarchy",
    "LearnedTermination",
    "OptionStep",
    "Restricted",
    "UntilAchieved",
    "achievement_manager",
    "achievement_weights",
    "advance_chain",
    "after",
    "arrival_value",
    "at_goal",
    "call_and_return",
    "decision_queue",
    "directing_manager",
    "either",
    "follow_plans",
    "intra_option_target",
    "on_achievement",
    "on_reaching",
    "on_reward",
    "option_target",
    "planning_manager",
    "random_manager",
    "scripted_policy",
    "selecting_manager",
    "softmax_policy",
    "start_chain",
    "staying_advantage",
    "value_policy",
    "with_scripts",
]
