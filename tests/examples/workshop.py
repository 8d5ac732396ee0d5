"""A small world with achievements, for `--env`. Pressing at a cell of a row does its job."""

import jax.numpy as jnp

from intrinsic_control import envs
from intrinsic_control import task_graphs as tg
from intrinsic_control.types import Box, Discrete

GRAPH = tg.TaskGraph(
    {"axe": None, "key": None, "chest": tg.all_of("axe", "key"), "bell": None, "statue": None}
)
PLACES = jnp.array([1, 3, 0, 4, 99])  # The bell is farther than the key, but does not need it.


def step(key, state, action):
    cell = jnp.clip(state["cell"] + jnp.array([-1, 1, 0])[action], 0, 4)
    achieved, paid = GRAPH.step(state["achieved"], (cell == PLACES) & (action == 2))
    time = state["time"] + 1
    outcome = envs.Outcome(paid.sum(), False, time >= 16, {})
    return {"cell": cell, "achieved": achieved, "time": time}, outcome


def make_env(*, num_envs, seed):
    start = {"cell": jnp.int32(2), "achieved": jnp.zeros(5, bool), "time": jnp.int32(0)}
    env = envs.from_functions(
        reset=lambda key: start,
        step=step,
        observe=lambda state: {"cell": state["cell"], "achieved": state["achieved"]},
        observation_spec={"cell": Discrete(5), "achieved": Box((5,), dtype=bool)},
        action_spec=Discrete(3),
        num_envs=num_envs,
    )
    return envs.with_achievements(env, GRAPH.names)
