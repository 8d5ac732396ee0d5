"""Hierarchies whose levels share one loss."""

from collections.abc import Callable

from intrinsic_control._core import checks
from intrinsic_control._core.actor_critic import ActorCritic, Experience
from intrinsic_control.agents.hierarchies import of_hierarchy
from intrinsic_control.agents.levels import Level, Reward, as_agent, as_bonus
from intrinsic_control.learners.smdp.on_policy import for_learner
from intrinsic_control.learners.smdp.reward_terms import RewardTerms, paid_as_collected
from intrinsic_control.learners.smdp.stream import (
    IDLE,
    LevelState,
    Stream,
    Training,
    named,
)
from intrinsic_control.options import Hierarchy
from intrinsic_control.types import Array, Learner, Metrics, Policy, Tree


def jointly(
    name: str,
    policy: Hierarchy,
    learner: Learner,
    rows: Callable[[Tree, Stream], tuple[Experience, Metrics]],
    predict: Callable[..., Tree],
    *,
    bonus: Reward | None,
    unroll_length: int,
) -> Level:
    """One `learner` changes all parameters, on the `rows` of the whole hierarchy's stream."""

    def update(key: Array, state: LevelState, params: Tree, stream: Stream) -> Tree:
        batch, found = rows(params, stream)
        batch = for_learner(batch, predict, stream._replace(activations=stream.extras.activations))
        learned, params, metrics = learner.update(key, state.learner, params, batch)
        return state._replace(learner=learned), params, named(name, metrics | found)

    plain = Training(lambda key, params, _: LevelState(learner.init(key, params, None)), update)
    paid = paid_as_collected(RewardTerms(None, as_bonus(bonus)), plain)
    return as_agent(policy, of_hierarchy(policy, paid, IDLE), unroll_length)


def actor_critic(name: str, level: Policy) -> ActorCritic:
    if not isinstance(level, ActorCritic):
        raise checks.UsageError(f"the {name} must be an ActorCritic, such as networks.lstm_policy")
    return level
