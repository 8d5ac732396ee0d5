"""gymnax environments with a `step` of their own, as wrappers have. That step also resets, and may
keep statistics across episodes, so it is called as it is."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, trees
from intrinsic_control.envs import batching
from intrinsic_control.types import Array, Env, TimeStep, Tree

_BOUNDARY_ENTRIES = {"terminated", "truncated", "final_observation"}
_PROBED_STEPS = 4


def has_own_step(env: Any) -> bool:
    """Whether `env.step` may be more than `step_env` and a reset."""
    return not getattr(env.step, "__module__", "").startswith("gymnax.environments.")


def through_step(
    env: Any,
    params: Any,
    reset: Callable[[Array], Tree],
    observation_spec: Tree,
    action_spec: Tree,
    num_envs: int,
) -> Env:
    """Batches `env.step`. `reset(key)` gives one environment's (obs, state)."""
    checks.count(num_envs=num_envs)

    def step_one(key: Array, before: Tree, action: Tree) -> tuple[Tree, TimeStep]:
        obs, state, reward, *ends, info = env.step(key, before[1], action, params)
        needed = _BOUNDARY_ENTRIES if len(ends) == 1 else {"final_observation"}
        if missing := needed - info.keys():
            raise checks.UsageError(f"the info of {type(env).__name__}.step lacks {min(missing)!r}")
        if len(ends) == 1:  # gymnax's older interface has one flag for both ends.
            ends = [ends[0] & (info["terminated"] | ~info["truncated"]), info["truncated"]]
        entries = {name: entry for name, entry in info.items() if name not in _BOUNDARY_ENTRIES}
        reward, terminated, truncated = (jnp.reshape(x, ()) for x in (reward, *ends))
        outcome = batching.checked_outcome(batching.Outcome(reward, terminated, truncated, entries))
        after = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), (obs, state), before)
        return after, TimeStep(after[0], info["final_observation"], *outcome)

    def step_all(key: Array, state: Tree, action: Tree) -> tuple[Tree, TimeStep]:
        action = batching.as_action(action_spec, action, num_envs)
        state, timestep = jax.vmap(step_one)(jax.random.split(key, num_envs), state, action)
        last = jax.tree.map(lambda x, y: x.astype(y.dtype), timestep.final_obs, timestep.obs)
        return state, timestep._replace(final_obs=trees.select(timestep.done, last, timestep.obs))

    def reset_all(key: Array) -> tuple[Tree, TimeStep]:
        state = jax.vmap(reset)(jax.random.split(key, num_envs))
        shapes = jax.eval_shape(step_all, key, state, batching.zeros(action_spec, num_envs))[1]
        return state, jax.tree.map(jnp.zeros_like, shapes)._replace(
            obs=state[0], final_obs=state[0]
        )

    def probe() -> TimeStep:
        keys = jax.random.split(jax.random.key(0), _PROBED_STEPS)
        action = trees.index(batching.zeros(action_spec, 1), 0)
        return jax.lax.scan(lambda state, key: step_one(key, state, action), reset(keys[0]), keys)[
            1
        ]

    first = jax.eval_shape(lambda: reset(jax.random.key(0)))
    observation_spec = batching.described(observation_spec, (first, first[0]), num_envs)
    _check_final_obs(type(env).__name__, jax.device_get(jax.jit(probe)()))
    step = jax.jit(step_all)
    return Env(
        num_envs=num_envs,
        observation_spec=observation_spec,
        action_spec=action_spec,
        reset=jax.jit(reset_all),
        step=lambda key, state, action: step(key, state, batching.detached(action)),
    )


def _check_final_obs(name: str, steps: TimeStep) -> None:
    """A wrapper that forgets the last observation would be wrong at the end of each episode."""
    obs, final_obs = (jax.tree.leaves(trees.index(x, ~steps.done)) for x in steps[:2])
    if [x.shape for x in obs] != [x.shape for x in final_obs] or not all(
        np.allclose(x, y, equal_nan=True) for x, y in zip(obs, final_obs, strict=True)
    ):
        raise checks.UsageError(
            f'{name}.step changes the observation, but not info["final_observation"]; make it '
            "change both in the same way"
        )
