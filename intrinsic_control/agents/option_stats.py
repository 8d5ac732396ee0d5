"""Running means over a hierarchy's recent options, by which a failure can be diagnosed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control.options.executor import OptionExtras
from intrinsic_control.types import Array, Discrete, Metrics, Tree

_MEMORY = 200  # The options for which the past counts at most.
_MOST_LISTED = 64


class OptionStats(NamedTuple):
    """Row 0 is of all options, and row 1 + k of discrete option k."""

    weight: Array
    means: Array
    """[1 + K, 4]: the length, the success, the manager's reward and the worker's return."""
    use: Array
    """[K]"""


def init(goal_spec: Tree) -> OptionStats:
    spec = _discrete_part(goal_spec)
    count = spec.num_values if isinstance(spec, Discrete) and spec.num_values <= _MOST_LISTED else 0
    return OptionStats(*(jnp.zeros(x, jnp.float32) for x in (1 + count, (1 + count, 4), count)))


def update(
    stats: OptionStats, extras: OptionExtras, goal_spec: Tree, *, can_succeed: bool
) -> tuple[OptionStats, Metrics]:
    option, ended, count = extras.option, extras.ended.ravel(), len(stats.use)
    each = option.duration, option.succeeded, option.reward, extras.worker_return
    found = jnp.stack([x.ravel() for x in each], axis=1, dtype=jnp.float32)
    first, member = _discrete_part(goal_spec).start if count else 0, ended[:, None]
    if count:
        which = jax.nn.one_hot(_discrete_part(option.action).ravel() - first, count, dtype=bool)
        member = jnp.concatenate([member, member & which], axis=1)
    uses = member.sum(0, dtype=jnp.float32)
    sums = jnp.matmul(member.T.astype(jnp.float32), found, precision="highest")
    weight = jnp.minimum(stats.weight, _MEMORY) + uses
    step = 1 / jnp.maximum(weight, 1)
    means = stats.means + step[:, None] * (sums - uses[:, None] * stats.means)
    use = stats.use + step[0] * (uses[1:] - uses[0] * stats.use)

    metrics = {"manager/option_return": means[0, 2], "worker/option_return": means[0, 3]}
    for row, name in enumerate(["option_", *(f"option_{first + k}/" for k in range(count))]):
        own = {"length": means[row, 0]} | ({"success": means[row, 1]} if can_succeed else {})
        own |= {"use": use[row - 1]} if row else {}
        metrics |= {f"manager/{name}{measure}": value for measure, value in own.items()}
    return OptionStats(weight, means, use), metrics


def _discrete_part(goal: Tree) -> Tree:
    return getattr(goal, "task", goal)
