"""The jitted functions behind a `NumpyBonus`. Their state is (the key's data, the bonus's own)."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from intrinsic_control import bonuses
from intrinsic_control._core.checks import UsageError
from intrinsic_control.bonuses.auto_weight import Pay
from intrinsic_control.interop import archive
from intrinsic_control.interop.packing import Packed
from intrinsic_control.interop.view import View
from intrinsic_control.types import Array, ArrayLike, Bonus, Metrics, Transition, Tree


class Compiled(NamedTuple):
    init: Callable[[], Tree]
    score: Callable[[Tree, Transition], Array]
    update: Callable[[Tree, Transition, ArrayLike], tuple[Tree, Metrics]]
    """It consumes the state, as do the others that update."""
    score_and_update: Callable[[Tree, Transition, ArrayLike], tuple[Tree, Array]]
    score_packed: Callable[[Tree, Packed], Array]
    """This and the next two are for a wrapper's loop, and take what `View.unpacked` reads."""
    update_packed: Callable[[Tree, Packed], Tree]
    score_and_update_packed: Callable[[Tree, Packed], tuple[Tree, Array]]
    view: View
    per_env: bool
    began_in: int
    device: jax.sharding.Sharding

    def restored(self, stored: archive.Contents, where: object) -> Tree:
        state = archive.restored(self.init(), stored, str(where))
        return jax.device_put(state, self.device, may_alias=False)


class Recipe(NamedTuple):
    """All that a user chose."""

    bonus: str | Bonus
    view: View
    num_envs: int
    seed: int
    device: str

    def compiled(self, began_in: int) -> Compiled:
        bonus, view = self.bonus, self.view
        if not isinstance(bonus, str | Bonus):
            raise UsageError(f"bonus must be a Bonus or one of {', '.join(bonuses.NAMES)}")
        inner = bonuses.make(bonus, view.action_spec) if isinstance(bonus, str) else bonus
        if began_in == 1:  # Such a bonus has learned from [S, C, H, W] as it came.
            view = replace(view, layout=replace(view.layout, moves_stacks=False))

        def init() -> Tree:
            example = view.seen(jax.tree.map(jax.numpy.asarray, view.blank_steps(())))
            shape = (self.num_envs,)
            example = jax.tree.map(lambda leaf: jax.lax.broadcast(leaf, shape), example)
            key, init_key = jax.random.split(jax.random.key(self.seed))
            state = inner.init_for(init_key, example, view.observation_spec)
            if any(
                isinstance(x, Pay) for x in jax.tree.leaves(state, lambda x: isinstance(x, Pay))
            ):
                raise UsageError(
                    "auto_weighted needs the task's rewards, which NumpyBonus never sees; give "
                    "AddBonus or rescore_replay the bonus without it, and no weight"
                )
            return jax.random.key_data(key), state

        def seen(steps: Transition) -> Transition:
            steps = view.seen(steps)
            # XLA would move the channels anew for each use.
            return jax.lax.optimization_barrier(steps) if view.layout.channels_first else steps

        def scored(state: Tree, steps: Transition) -> Array:
            return inner.score(state[1], steps).astype("f4")

        def updated(state: Tree, steps: Transition, mask: ArrayLike) -> tuple[Tree, Metrics]:
            key, update_key = jax.random.split(jax.random.wrap_key_data(state[0]))
            after, metrics = inner.update(update_key, state[1], steps, mask)
            return (jax.random.key_data(key), after), metrics

        def score(state: Tree, steps: Transition) -> Array:
            return scored(state, view.seen(steps))

        def update(state: Tree, steps: Transition, mask: ArrayLike) -> tuple[Tree, Metrics]:
            return updated(state, seen(steps), mask)

        def score_and_update(state: Tree, steps: Transition, mask: ArrayLike) -> tuple[Tree, Array]:
            steps = seen(steps)
            return updated(state, steps, mask)[0], scored(state, steps)

        def score_packed(state: Tree, row: Packed) -> Array:
            return score(state, view.unpacked(row))

        def update_packed(state: Tree, rows: Packed) -> Tree:
            steps = view.unpacked(rows)
            return update(state, steps, np.ones(steps.reward.shape, bool))[0]

        def score_and_update_packed(state: Tree, row: Packed) -> tuple[Tree, Array]:
            steps = view.unpacked(row)
            return score_and_update(state, steps, np.ones(steps.reward.shape, bool))

        try:
            device = jax.sharding.make_single_device_sharding(
                jax.local_devices(backend=self.device.lower())[0]
            )
        except RuntimeError as error:
            raise UsageError(f"device is {self.device!r}, but JAX has none of that kind") from error
        jitted = (
            jax.jit(init, out_shardings=device),
            jax.jit(score),
            jax.jit(update, donate_argnums=0),
            jax.jit(score_and_update, donate_argnums=0),
            jax.jit(score_packed),
            jax.jit(update_packed, donate_argnums=0),
            jax.jit(score_and_update_packed, donate_argnums=0),
        )
        return Compiled(*jitted, view, inner.per_env, began_in, device)
