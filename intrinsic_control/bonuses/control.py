"""Pixel control and feature control as bonuses (Dilokthanakul et al., 2017)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp

from intrinsic_control import rewards
from intrinsic_control._core import checks, goals, trees
from intrinsic_control.bonuses.combinators import stateless
from intrinsic_control.types import Array, Bonus, Transition, Tree


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Stack:
    size: int


def pixel_control(*, patch_size: int = 14, goal: int | None = None) -> Bonus:
    """Pays one patch's share of the change in the newest frame, by `rewards.pixel_control`.

    The patch is `goal`, or else that of a goal-conditioned observation {"obs", "goal"}, as a number
    or as weights, such as one-hot. A goal past the last patch pays nothing, as the paper's does.
    """
    checks.count(patch_size=patch_size)

    def on_stacks(size: int) -> Bonus:
        def shares(*pair: Tree) -> Array:
            return rewards.pixel_control(*(_frame(x, size) for x in pair), patch_size=patch_size)

        return _controlling(shares, goal)

    def init(key: Array, transitions: Transition, observation_spec: Tree = None) -> _Stack:
        sizes = (getattr(x, "stack", 1) for x in jax.tree.leaves(observation_spec))
        return _Stack(max(sizes, default=1))

    return replace(
        on_stacks(1), init=init, score=lambda stack, steps: on_stacks(stack.size).score((), steps)
    )


def feature_control(
    features: Callable[[Tree], Array] = trees.vector, *, goal: int | None = None
) -> Bonus:
    """The same by `rewards.feature_control`. `features` maps one observation to [K], and is by
    default its coordinates."""
    return _controlling(lambda *pair: rewards.feature_control(*map(features, pair)), goal)


def _controlling(shares: Callable[[Tree, Tree], Array], goal: int | None) -> Bonus:
    checks.count(0, goal=goal or 0)

    def reward(step: Transition) -> Array:
        found = shares(goals.state(step.obs), goals.state(step.next_obs))
        if goal is not None:
            checks.in_range(0, len(found) - 1, goal=goal)
            return found[goal]
        if not goals.is_in(step.obs) or goals.is_gymnasiums(step.obs):
            raise checks.UsageError(
                'give a goal, or observations {"obs": ..., "goal": ...}: the shares of all goals '
                "always add up to 1"
            )
        chosen = jnp.asarray(goals.desired(step.obs))
        if chosen.size > 1:
            count = min(chosen.size, len(found))
            return jnp.sum(chosen.ravel()[:count] * found[:count])
        chosen = chosen.reshape(()).astype(jnp.int32)
        return found.at[chosen].get(mode="fill", fill_value=0.0, wrap_negative_indices=False)

    return stateless(reward)


def _frame(obs: Tree, stack: int) -> Array:
    leaves = jax.tree.leaves(obs)
    frames = [x for x in leaves if x.ndim >= 3] or [x[..., None] for x in leaves if x.ndim == 2]
    if len(frames) != 1:
        raise checks.UsageError(
            f"pixel control needs observations with one frame, not {len(frames)}"
        )
    (frame,) = frames
    return frame[-1] if frame.ndim == 4 else frame[..., -(frame.shape[2] // stack) :]
