"""Option policies."""

from intrinsic_control._core.action_values import value_policy
from intrinsic_control._core.masks import Restricted
from intrinsic_control.options import decision_queue
from intrinsic_control.options.call_and_return import Hierarchy, call_and_return
from intrinsic_control.options.chain import (
    Chain,
    Exit,
    advance_chain,
    at_goal,
    follow_plans,
    start_chain,
)
from intrinsic_control.options.managers import (
    Heading,
    directing_manager,
    random_manager,
    selecting_manager,
)
from intrinsic_control.options.scripts import with_scripts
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
    "on_reaching",
    "on_reward",
    "option_target",
    "random_manager",
    "selecting_manager",
    "start_chain",
    "staying_advantage",
    "value_policy",
    "with_scripts",
]
