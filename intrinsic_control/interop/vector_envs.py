"""Where vector environments differ: Gymnasium's own, envpool's and ale-py's."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs import host_arrays, spaces
from intrinsic_control.envs.adapters import envpool_families, frames
from intrinsic_control.types import Tree

checks.extra("gymnasium")
from gymnasium import Env, Wrapper  # noqa: E402
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv  # noqa: E402


def is_single(env: Any) -> bool:
    """Whether `env` is one Gymnasium environment. envpool's batches are of that class too."""
    return isinstance(env, Env) and not isinstance(env, VectorEnv)


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    """How `env` resets. One whose steps cannot be paired into transitions is refused."""
    if not isinstance(env, VectorEnv):
        raise UsageError(
            f"env must be Gymnasium's Env or VectorEnv, or a VecEnv, not a {type(env).__name__}"
        )
    base = env.unwrapped
    config = base.config if _is_envpool(base) else vars(base)
    if config.get("batch_size") not in (None, 0, env.num_envs):
        raise UsageError("env must step all its environments at once; leave out batch_size")
    if config.get("auto_reset") and _is_envpool(base):
        raise UsageError("env hides each episode's last observation; make it with auto_reset=False")
    # The metadata can be shared with another vector environment, which then overwrites it.
    mode = getattr(base, "autoreset_mode", env.metadata.get("autoreset_mode"))
    if mode is None:
        raise UsageError('env.metadata has no "autoreset_mode"; say how env resets')
    return AutoresetMode(mode)


def declared_stack(env: VectorEnv) -> int:
    """How many frames `env` says that it stacks along the first axis."""
    base: Any = env.unwrapped
    if _is_envpool(base):
        return envpool_families.stack_size(base.spec)
    if type(base).__module__.startswith("ale_py."):
        return base.single_observation_space.shape[0]
    copies = isinstance(base, SyncVectorEnv | AsyncVectorEnv)
    stacks = copies and all(base.call("has_wrapper_attr", "stack_size"))
    return base.get_attr("stack_size")[0] if stacks else 1


def with_stack(settings: dict[str, Any], spec: Tree, declared: int) -> dict[str, Any]:
    """The settings of a `NumpyBonus`, with the stack that is `declared` unless they have one."""
    if settings.get("stack") is not None:
        return settings
    first = frames.says_first(settings.get("channels"), spec)
    return settings | {"stack": frames.usable_stack(declared, spec, first)}


def copied(spec: Tree, obs: Any) -> Tree:
    """An environment may write its next observation into the same arrays."""
    parts = spaces.arranged(spec, obs)
    return jax.tree.map(lambda _, leaf: host_arrays.to_numpy(leaf).copy(), spec, parts)


def final_obs(spec: Tree, obs: Tree, done: np.ndarray, info: dict[str, Any]) -> Tree:
    """What the actions produced, under same-step autoreset. `obs` has the structure of `spec`."""
    if not done.any():
        return obs
    if "final_obs" not in info:
        raise UsageError('env resets in the step that ends, so its info must hold "final_obs"')
    found, produced = info["final_obs"], copied(spec, obs)
    # Gymnasium gives one object for each environment, and ale-py a whole batch.
    each = isinstance(found, list) or getattr(found, "dtype", None) == np.dtype(object)
    batch = None if each else jax.tree.leaves(copied(spec, found))
    for row in np.flatnonzero(done):
        last = [x[row] for x in batch] if batch else jax.tree.leaves(copied(spec, found[row]))
        for leaf, value in zip(jax.tree.leaves(produced), last, strict=True):
            leaf[row] = value
    return produced


@contextmanager
def keeping_final_obs(env: VectorEnv) -> Iterator[None]:
    """`SyncVectorEnv` resets before it copies, which overwrites an array that is reused."""
    base = env.unwrapped
    if not isinstance(base, SyncVectorEnv) or base.autoreset_mode != AutoresetMode.SAME_STEP:
        yield
        return
    own = base.envs
    base.envs = list(map(_CopyLast, own))
    try:
        yield
    finally:
        base.envs = own


class _CopyLast(Wrapper):
    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return (
            deepcopy(obs) if terminated or truncated else obs,
            reward,
            terminated,
            truncated,
            info,
        )


def _is_envpool(base: Any) -> bool:
    return type(base).__module__.startswith("envpool.") or hasattr(base, "all_env_ids")
