"""Craftax-Classic (Matthews et al., 2024), the JAX version of Crafter (Hafner, 2022)."""

import contextlib
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.envs.achievements import AchievementEnv, with_achievements
from intrinsic_control.envs.batching import Outcome, from_functions
from intrinsic_control.types import Array, Box, Discrete, Tree


def craftax_classic(*, num_envs: int, max_steps: int = 10_000) -> AchievementEnv:
    """The symbolic game with its own rules, 17 actions and reward. It needs the craftax extra.

    The game's 1,345 numbers come in two parts: "view" [7, 9, 21] is the blocks and creatures round
    the player, and "status" [22] the inventory, health, direction and light. "achieved" [22] is
    added. Death terminates an episode, and `max_steps` truncates it.
    """
    checks.count(max_steps=max_steps)
    checks.extra("craftax")
    with _as_craftax_expects(), jax.ensure_compile_time_eval():  # Its modules make arrays.
        # Only the pixel renderer reads the texture cache, which is a pickle.
        from craftax.craftax_classic import constants, game_logic
        from craftax.craftax_classic.envs import craftax_symbolic_env as symbolic

    game = symbolic.CraftaxClassicSymbolicEnvNoAutoReset()
    rules, sizes = game.default_params, game.static_env_params
    view, names = symbolic.get_map_obs_shape(), [x.name.lower() for x in constants.Achievement]

    @_as_craftax_expects()
    def reset(key: Array) -> Tree:
        # Python's numbers would be weakly typed, unlike the same fields after a step.
        return jax.tree.map(
            lambda x: jnp.asarray(x, jnp.result_type(x)), game.reset_env(key, rules)[1]
        )

    @_as_craftax_expects()
    def step(key: Array, state: Tree, action: Array) -> tuple[Tree, Outcome]:
        state, reward = game_logic.craftax_step(key, state, action, rules, sizes)
        # The game's own end does not tell death from the time limit.
        dead = game.is_terminal(state.replace(timestep=0), rules)
        return state, Outcome(reward, dead, ~dead & (state.timestep >= max_steps), {})

    @_as_craftax_expects()
    def observe(state: Tree) -> Tree:
        cells, status = jnp.split(game.get_obs(state), [math.prod(view)])
        return {"view": cells.reshape(view) > 0, "status": status, "achieved": state.achievements}

    env = from_functions(
        reset=reset,
        step=step,
        observe=observe,
        observation_spec={
            "view": Box(view, False, True, bool),
            "status": Box((symbolic.get_inventory_obs_shape(),), 0.0, 1.0),
            "achieved": Box((len(names),), False, True, bool),
        },
        action_spec=Discrete(game.num_actions),
        num_envs=num_envs,
        costly_reset=True,
    )
    return with_achievements(env, names)


@contextlib.contextmanager
def _as_craftax_expects() -> Iterator[None]:
    with jax.enable_x64(False), jax.numpy_rank_promotion("allow"):
        yield
