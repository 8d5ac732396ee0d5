"""The common agents, each a few lines on `level` and `hierarchy`."""

from functools import partial

from intrinsic_control._core import checks, encoding
from intrinsic_control._core.actor_critic import ActorCritic
from intrinsic_control.agents.hierarchies import stacked
from intrinsic_control.agents.levels import level
from intrinsic_control.learners import OffPolicy
from intrinsic_control.learners.smdp.replaying import Correction, Replay
from intrinsic_control.options import Hierarchy
from intrinsic_control.options.terminations import fixed_length, longest_option
from intrinsic_control.replay import Sampler
from intrinsic_control.types import Agent, Bonus, Env, Learner, Network


def flat(
    head: ActorCritic,
    learner: Learner,
    *,
    encoder: Network = encoding.IDENTITY,
    standardize: bool = False,
    unroll_length: int = 20,
    bonus: Bonus | None = None,
    episodic_bonus: bool = True,
) -> Agent:
    """An on-policy `level` whose parameters are always "encoder", "head" and perhaps "moments"."""
    paid = partial(level, bonus=bonus, episodic_bonus=episodic_bonus, encode_goal=True)
    return paid(
        head, learner, encoder=encoder, standardize=standardize, unroll_length=unroll_length
    )


def off_policy(
    env: Env,
    algorithm: OffPolicy,
    *,
    sample: Sampler | None = None,
    bonus: Bonus | None = None,
    unroll_length: int = 1,
    **replay: int,
) -> Agent:
    """An off-policy `level`, with `sample` as its `relabel`, and the fields of `Replay`."""
    settings = Replay(**replay)
    return level(
        algorithm, relabel=sample, bonus=bonus, unroll_length=unroll_length, replay=settings
    )


def two_level(
    policy: Hierarchy,
    *,
    worker_learner: Learner | Agent,
    manager_learner: Learner | None = None,
    unroll_length: int = 20,
    manager_unroll_length: int = 20,
    target_period: int = 10_000,
) -> Agent:
    """The `hierarchy` of two on-policy levels, for an `options.call_and_return` that is made.

    Args:
        worker_learner: or any agent whose policy is the worker, such as another `two_level`. To
            that agent each option is an episode, for which `policy` needs `subepisodes`. It keeps
            its own `unroll_length`, and leaves the shared encoder alone.
        manager_learner: None for a manager that learns from outcomes or not at all. Its discount
            applies per decision, on top of the policy's discount for each step of the option.
    """
    if not isinstance(worker_learner, Agent):
        worker: Agent = level(policy.worker, worker_learner, unroll_length=unroll_length)
    elif worker_learner.policy is policy.worker and policy.subepisodes:
        worker = Agent(*worker_learner)
    else:
        raise checks.UsageError(
            "an agent as learner needs call_and_return(worker=agent.policy, subepisodes=True)"
        )
    manager = level(policy.manager, manager_learner, unroll_length=manager_unroll_length)
    return stacked(policy, manager, worker, target_period=target_period)


def off_policy_two_level(
    env: Env,
    policy: Hierarchy,
    *,
    worker: OffPolicy,
    manager: OffPolicy,
    longest: int | None = None,
    correct: Correction | None = None,
    unroll_length: int = 1,
    manager_updates: int = 1,
    **replay: int,
) -> Agent:
    """The `hierarchy` of two off-policy levels, for an `options.call_and_return` that is made.

    `replay` are the fields of the worker's `Replay`. The manager's holds as many steps, as far as
    the length of options is known.
    """
    longest = longest or longest_option(policy.terminate, policy.succeed)
    length = (longest if correct else not policy.succeed and fixed_length(policy.terminate)) or 1
    below = Replay(**replay)
    capacity = max(below.capacity // length, 1)
    above = Replay(**{**replay, "updates": manager_updates, "capacity": capacity})
    return stacked(
        policy,
        level(policy.manager, manager, replay=above, correct=correct, longest=longest),
        level(policy.worker, worker, replay=below, unroll_length=unroll_length),
    )
