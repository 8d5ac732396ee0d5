"""Learning rates that follow the environment's steps."""

from collections.abc import Callable

import optax

from intrinsic_control._core import checks
from intrinsic_control.types import Array, Scalar, Tree


def scale_by_env_steps(schedule: Callable[[Array], Scalar]) -> optax.GradientTransformation:
    """Multiplies the updates of A2C or PPO by `schedule(the steps of training so far)`. Put it last
    in an `optax.chain`.

    An optax schedule counts updates, which for a manager come at no fixed rate.
    """

    def update(
        updates: Tree, state: Tree, params: Tree = None, *, env_steps: Array | None = None
    ) -> tuple[Tree, Tree]:
        if env_steps is None:
            raise checks.UsageError(
                'scale_by_env_steps is for A2C and PPO, on trajectories with info["env_steps"]'
            )
        return optax.tree.scale(schedule(env_steps), updates), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)
