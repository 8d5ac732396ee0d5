"""XLand-MiniGrid (Nikulin et al., 2024): MiniGrid's mazes and XLand's rules, in pure JAX."""

import dataclasses
from typing import Any

import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs.adapters import foreign, task_options
from intrinsic_control.envs.batching import Outcome, from_functions
from intrinsic_control.types import Array, Discrete, Env, MultiDiscrete, Tree


def names() -> tuple[str, ...]:
    with foreign.loading():
        return checks.extra("xminigrid").registered_environments()


def from_xminigrid(name: str, *, num_envs: int, **options: Any) -> Env:
    """A task such as MiniGrid-DoorKey-8x8. It needs the xminigrid extra.

    Observations are the agent's view [7, 7, 2], as categories: each cell's tile and its colour.
    `options` replace the task's parameters, such as `max_steps`, `view_size` or `ruleset`.
    An XLand task needs a `ruleset`, which holds its goal.
    """
    name = names()[checks.choice("name", name, names())]
    with foreign.loading():
        from xminigrid.core import constants

        game, params = checks.extra("xminigrid").make(name)
    usual = {field.name: getattr(params, field.name) for field in dataclasses.fields(params)}
    options = task_options.known(name, usual, options)
    if "ruleset" in usual and not isinstance(options.get("ruleset"), type(usual["ruleset"])):
        raise checks.UsageError(
            f"{name} has no goal without a RuleSet: give from_xminigrid its ruleset=, for instance "
            "in the function of --env FILE.py:FUNCTION"
        )
    checks.count(**{x: options[x] for x in options if isinstance(usual[x], int)})
    params = params.replace(**options)

    @foreign.usual_settings()
    def reset(key: Array) -> Tree:
        return foreign.strongly_typed(game.reset(params, key))

    @foreign.usual_settings()
    def step(key: Array, before: Tree, action: Array) -> tuple[Tree, Outcome]:
        after = foreign.typed_as(before, game.step(params, before, action))
        ended = after.discount == 0  # Also by a wrong choice.
        info = {"success": ended & (after.reward > 0)}
        return after, Outcome(after.reward, ended, after.last() & ~ended, info)

    kinds = np.broadcast_to(
        [constants.NUM_TILES, constants.NUM_COLORS], game.observation_shape(params)
    )
    return from_functions(
        reset=reset,
        step=step,
        observe=lambda state: state.observation.astype(np.int32),
        observation_spec=MultiDiscrete(kinds),
        action_spec=Discrete(game.num_actions(params)),
        num_envs=num_envs,
        render=lambda state, marks: game.render(params, state),
    )
