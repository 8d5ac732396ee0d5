"""MuJoCo Playground (Zakka et al., 2025), whose physics stays on the accelerator."""

import contextlib
import io
from typing import Any

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, observations
from intrinsic_control.envs.adapters import foreign, task_options
from intrinsic_control.envs.batching import Outcome, from_functions
from intrinsic_control.types import Array, Box, Env, Tree


def names() -> tuple[str, ...]:
    return _registry().ALL_ENVS


def from_playground(name: str, *, num_envs: int, action_repeat: int = 1, **options: Any) -> Env:
    """A task such as CartpoleBalance or Go1JoystickFlatTerrain. It needs the playground extra,
    which downloads the robots' models when one is first used.

    The physics is MJX's in pure JAX, with no callback. `options` replace entries of the task's
    configuration, such as `episode_length`. Of a task with several observations, this shows
    "state", and not what is meant for a privileged critic. `info` has the task's metrics.
    """
    name, registry = names()[checks.choice("name", name, names())], _registry()
    config = registry.get_default_config(name)
    usual = {x: config[x] for x in config if x not in ("impl", "vision", "action_repeat")}
    options = task_options.known(name, usual, options)
    limit = options.get("episode_length", config.episode_length)
    checks.count(episode_length=limit)
    with foreign.loading():
        task = registry.load(name, config, {**options, "impl": "jax"})

    @foreign.usual_settings()
    def reset(key: Array) -> Tree:
        # Tasks keep a key in their state, and select among its numbers.
        state = task.reset(jax.random.bits(key, (2,), jnp.uint32))
        return foreign.strongly_typed(state), jnp.int32(0)

    @foreign.usual_settings()
    def step(key: Array, before: Tree, action: Array) -> tuple[Tree, Outcome]:
        own = jax.tree.map(lambda x: x, before[0])  # A task writes into the dicts of its state.
        state = foreign.typed_as(before[0], task.step(own, action.clip(-1.0, 1.0)))
        time, done = before[1] + 1, state.done > 0
        late = ~done & (time >= limit)
        return (state, time), Outcome(state.reward, done, late, dict(state.metrics))

    def observe(state: Tree) -> Tree:
        obs = state[0].obs
        return obs.get("state", obs) if isinstance(obs, dict) else obs

    first = jax.eval_shape(lambda: observe(reset(jax.random.key(0))))
    return from_functions(
        reset=reset,
        step=step,
        observe=observe,
        observation_spec=observations.plain_spec(first, axes=0),
        action_spec=Box((task.action_size,), -1.0, 1.0),
        num_envs=num_envs,
        action_repeat=action_repeat * config.get("action_repeat", 1),
        render=lambda state, marks: task.render([state[0]])[0],
    )


def _registry() -> Any:
    with foreign.loading(), contextlib.redirect_stdout(io.StringIO()):  # Warp prints a banner.
        return checks.extra("mujoco_playground", "playground").registry
