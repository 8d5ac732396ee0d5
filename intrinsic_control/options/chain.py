"""A plan, executed as a chain of options: one per task, each with its goal and termination."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from intrinsic_control import rewards
from intrinsic_control._core import checks
from intrinsic_control.task_graphs import NO_TASK, Plan
from intrinsic_control.types import Array, ArrayLike


class Chain(NamedTuple):
    """How far one environment has come through its plan."""

    plan: Plan
    stage: Array
    elapsed: Array
    """Steps of the option under way."""
    failed: Array

    @property
    def task(self) -> Array:
        """The option under way; `NO_TASK` once the plan has succeeded or failed."""
        return jnp.where(self.failed, NO_TASK, self.plan.task_at(self.stage))

    @property
    def is_last(self) -> Array:
        """Whether nothing is left but the final task, as after a failure."""
        return self.failed | (self.stage >= self.plan.length - 1)

    @property
    def pursued(self) -> Array:
        """`task`, or after a failure the final task."""
        return jnp.where(self.is_last, self.plan.final_task, self.task)


class Exit(NamedTuple):
    """An option's two ways to end. Success wins if both hold."""

    succeeded: Array
    failed: Array


ChainTermination = Callable[[Chain, Array, Array], Exit]
"""(chain, achieved [G], goal [G]) -> exit"""


def start_chain(plan: Plan) -> Chain:
    """The chain at the start of its first option."""
    return Chain(plan, jnp.int32(0), jnp.int32(0), jnp.bool(False))


def advance_chain(chain: Chain, exit: Exit) -> tuple[Chain, Array]:
    """Accounts for one step. Returns the chain, and a reward of 1 if the option that took the
    step has succeeded; only then does the next option begin. A failure ends the chain."""
    checks.shape((), **exit._asdict())
    running = chain.task != NO_TASK
    succeeded = running & jnp.asarray(exit.succeeded, bool)
    failed = chain.failed | (running & ~succeeded & jnp.asarray(exit.failed, bool))
    elapsed = jnp.where(succeeded, 0, chain.elapsed + 1)
    return Chain(chain.plan, chain.stage + succeeded, elapsed, failed), succeeded.astype(float)


def at_goal(*, radius: ArrayLike, patience: ArrayLike | None = None) -> ChainTermination:
    """Succeeds within `radius` of the goal, and fails after `patience` steps, if that is given.

    Each is one number, or one per task.
    """
    checks.in_range(radius=radius)
    if patience is not None:
        checks.in_range(1, patience=patience)

    def terminate(chain: Chain, achieved: Array, goal: Array) -> Exit:
        def own(**setting: ArrayLike) -> Array:
            values = jnp.asarray(*setting.values())
            if values.ndim:
                checks.shape(chain.plan.tasks.shape, **setting)
            return values[chain.task] if values.ndim else values

        near = rewards.goal_distance(achieved, goal) <= own(radius=radius)
        late = jnp.bool(False) if patience is None else chain.elapsed + 1 >= own(patience=patience)
        return Exit(near, late)

    return terminate
