"""Craftax-Classic (Matthews et al., 2024), the JAX version of Crafter (Hafner, 2022)."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs.achievements import AchievementEnv, reported
from intrinsic_control.envs.adapters import foreign
from intrinsic_control.envs.batching import Outcome, from_functions
from intrinsic_control.types import Array, Box, Discrete, Tree

# In the game's order: invalid, outside, grass, water, stone, tree, wood, path, coal, iron, diamond,
# table, furnace, sand, lava, plant, ripe plant. Then zombie, cow, skeleton, arrow, and the player.
_BLOCKS = """000000 000000 6ab04c 3c78d8 8a8a8a 1e5c1e 8b5a2b c2b9a5 303030 c98a5b b9f2ff
    a0522d 5a3030 e8d8a0 ff4500 9be07a e0e040"""
_BEINGS = (0, 90, 60), (120, 70, 40), (255, 255, 255), (0, 0, 0), (220, 0, 120)


def craftax_classic(*, num_envs: int, max_steps: int = 10_000) -> AchievementEnv:
    """The symbolic game with its own rules, 17 actions and reward. It needs the craftax extra.

    The game's 1,345 numbers come in two parts: "view" [7, 9, 21] is the blocks and creatures round
    the player, and "status" [22] the inventory, health, direction and light. "achieved" [22] is
    added. Death terminates an episode, and `max_steps` truncates it.
    """
    checks.count(max_steps=max_steps)
    checks.extra("craftax")
    with foreign.loading():
        # Only the pixel renderer reads the texture cache, which is a pickle.
        from craftax.craftax_classic import constants, game_logic
        from craftax.craftax_classic.envs import craftax_symbolic_env as symbolic

    game = symbolic.CraftaxClassicSymbolicEnvNoAutoReset()
    rules, sizes = game.default_params, game.static_env_params
    view, names = symbolic.get_map_obs_shape(), [x.name.lower() for x in constants.Achievement]

    @foreign.usual_settings()
    def reset(key: Array) -> Tree:
        return foreign.strongly_typed(game.reset_env(key, rules)[1])

    @foreign.usual_settings()
    def step(key: Array, state: Tree, action: Array) -> tuple[Tree, Outcome]:
        state, reward = game_logic.craftax_step(key, state, action, rules, sizes)
        # The game's own end does not tell death from the time limit.
        dead = game.is_terminal(state.replace(timestep=0), rules)
        return state, Outcome(reward, dead, ~dead & (state.timestep >= max_steps), {})

    @foreign.usual_settings()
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
        render=lambda state, marks: _render(len(constants.BlockType), state, observe),
    )
    return reported(env, names)


def _render(blocks: int, state: Tree, observe: Callable[[Tree], Tree]) -> np.ndarray:
    """The view, with a colour for each block, and dots for the creatures and the player."""
    view = np.asarray(observe(state)["view"])
    grounds = np.frombuffer(bytes.fromhex(_BLOCKS), np.uint8).reshape(-1, 3)
    picture = grounds[view[..., :blocks].argmax(2)].repeat(5, axis=0).repeat(5, axis=1)
    dots = [(*np.array(view.shape[:2]) // 2, len(_BEINGS) - 1), *np.argwhere(view[..., blocks:])]
    for row, column, kind in dots:
        picture[5 * row + 1 : 5 * row + 4, 5 * column + 1 : 5 * column + 4] = _BEINGS[kind]
    return picture
