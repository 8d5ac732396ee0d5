"""gymnax environments."""

import dataclasses
import difflib
import inspect
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs import spaces
from intrinsic_control.envs.adapters import foreign, gymnax_wrappers, task_options
from intrinsic_control.envs.batching import Outcome, from_functions, of_first
from intrinsic_control.types import Array, Box, Env, Tree

_LEAVE_THEIR_BOUNDS = {"GaussianBandit-misc", "MemoryChain-bsuite", "MetaMaze-misc"}


def from_gymnax(name_or_env: Any, *, num_envs: int, params: Any = None, **options: Any) -> Env:
    """Batches a gymnax environment, given by its registered name or as an object, wrapped or not.

    `params` replaces the environment's default parameters. `options` go to `gymnax.make`, or
    else replace single parameters.
    """
    gymnax = checks.extra("gymnax")
    if not isinstance(name_or_env, str):
        if options:
            raise UsageError(f"options {options} need a name, not an environment already made")
        return _batched(name_or_env, params, num_envs)
    names = gymnax.registered_envs
    nearest = difflib.get_close_matches(name_or_env, names, n=len(names), cutoff=0.0)
    name = nearest[checks.choice("name_or_env", name_or_env, nearest)]
    try:
        env = _batched(*_make(gymnax, name, params, options), num_envs)
        if options:  # Some are only read by a step.
            jax.eval_shape(lambda: env.reset(jax.random.key(0)))
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, UsageError) or not options:
            raise
        cause = str(error).partition("\n")[0]
        raise UsageError(f"{name} refuses {options}: {cause}") from error
    return env


def _make(gymnax: Any, name: str, params: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    env, usual = gymnax.make(name)
    built_with = {x: y.default for x, y in inspect.signature(type(env)).parameters.items()}
    fields = {field.name: getattr(usual, field.name) for field in dataclasses.fields(usual)}
    options = task_options.typed_like(fields | built_with, options)
    sizes = {x for x, default in built_with.items() if type(default) is int and default > 0}
    sizes -= {x for x in sizes if "seed" in x}
    checks.count(**{x: options[x] for x in sizes & options.keys()})
    checks.positive(**{x: options[x] for x in {"max_steps_in_episode"} & options.keys()})
    changed = {x: options.pop(x) for x in (fields.keys() - built_with.keys()) & options.keys()}
    env = gymnax.make(name, **options)[0] if options else env
    params = env.default_params if params is None else params
    return env, dataclasses.replace(params, **changed) if changed else params


def _batched(env: Any, params: Any, num_envs: int) -> Env:
    params = env.default_params if params is None else params
    observation_spec = spaces.to_spec(env.observation_space(params))
    action_spec = spaces.to_spec(env.action_space(params))
    if getattr(env, "name", None) in _LEAVE_THEIR_BOUNDS and isinstance(observation_spec, Box):
        observation_spec = Box(observation_spec.shape)

    def reset(key: Array) -> Tree:
        obs, state = env.reset(key, params)
        return foreign.strongly_typed((obs, state))

    def step(key: Array, before: Tree, action: Tree) -> tuple[Tree, Outcome]:
        # `step_env` is `step` without the reset, which `step` computes on every call.
        obs, state, reward, terminated, info = env.step_env(key, before[1], action, params)
        after = foreign.typed_as(before, (obs, state))
        truncated = env.is_truncated(state, params)
        flags = (jnp.reshape(x, ()) for x in (reward, terminated, truncated))
        reward, terminated, truncated = flags
        return after, Outcome(reward, terminated, truncated, info)

    if gymnax_wrappers.has_own_step(env):
        batch = gymnax_wrappers.through_step(
            env, params, reset, observation_spec, action_spec, num_envs
        )
        return dataclasses.replace(batch, picture=of_first(partial(_render, env, params)))
    return from_functions(
        reset=reset,
        step=step,
        observe=lambda state: state[0],
        observation_spec=observation_spec,
        action_spec=action_spec,
        num_envs=num_envs,
        render=partial(_render, env, params),
    )


def _render(env: Any, params: Any, whole: Tree, marks: Tree) -> np.ndarray | None:
    from gymnax.visualize import vis_gym  # These are slow to import.
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    state = whole[1]
    while hasattr(state, "env_state"):  # A wrapper's.
        state = state.env_state
    if getattr(env, "name", None) in vis_gym.SUPPORTED_GYM_ENVS:
        checks.extra("pygame")
        return vis_gym.render_gym_frame(env.name, state, params)
    if not hasattr(env, "render"):
        return None
    figure, _ = env.render(state, params)
    pyplot.close(figure)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
