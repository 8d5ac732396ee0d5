"""Option policies."""

from intrinsic_control.options import decision_queue
from intrinsic_control.options.call_and_return import (
    Hierarchy,
    OptionStep,
    after,
    call_and_return,
    random_manager,
)
from intrinsic_control.options.chain import (
    Chain,
    Exit,
    advance_chain,
    at_goal,
    follow_plans,
    start_chain,
)

__all__ = [
    "Chain",
    "Exit",
    "Hierarchy",
    "OptionStep",
    "advance_chain",
    "after",
    "at_goal",
    "call_and_return",
    "decision_queue",
    "follow_plans",
    "random_manager",
    "start_chain",
]
