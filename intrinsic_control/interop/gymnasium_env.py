"""One of our environments as Gymnasium's."""

from typing import Any

import jax
import numpy as np

from intrinsic_control import envs
from intrinsic_control._core import checks, trees
from intrinsic_control.envs import host_arrays
from intrinsic_control.types import Box, Discrete, Env, MultiBinary, MultiDiscrete, Tree

checks.extra("gymnasium")
import gymnasium  # noqa: E402


def to_gymnasium(env: str | Env, *, seed: int = 0, **options: Any) -> gymnasium.Env:
    """A task by its name for `envs.make`, with `options`, or an `Env` of one environment. It
    renders as "rgb_array" if the task has a picture."""
    if isinstance(env, str):
        env = envs.make(env, num_envs=1, seed=seed, **options)
    elif options or not isinstance(env, Env) or env.num_envs != 1:
        raise checks.UsageError("env must be a name, or an Env with num_envs=1 and no options")
    return _Single(env, seed)


def to_space(spec: Tree) -> gymnasium.Space:
    """The reverse of `spaces.to_spec`."""
    if isinstance(spec, dict):
        return gymnasium.spaces.Dict({name: to_space(part) for name, part in spec.items()})
    if isinstance(spec, tuple | list):
        return gymnasium.spaces.Tuple(map(to_space, spec))
    if isinstance(spec, Discrete):
        return gymnasium.spaces.Discrete(spec.num_values, start=spec.start)
    if isinstance(spec, MultiDiscrete):
        return gymnasium.spaces.MultiDiscrete(np.array(spec.num_values), start=spec.low)
    dtype = np.dtype(spec.dtype)
    if isinstance(spec, MultiBinary) or dtype.kind == "b":
        return gymnasium.spaces.MultiBinary(spec.shape[0] if len(spec.shape) == 1 else spec.shape)
    bounds = (spec.low, spec.high) if isinstance(spec, Box) else (-1.0, 1.0)
    if dtype.kind in "iu":
        bounds = tuple(np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max) for x in bounds)
    low, high = (np.broadcast_to(x, spec.shape).astype(dtype) for x in bounds)
    return gymnasium.spaces.Box(low, high, spec.shape, dtype.type)


class _Single(gymnasium.Env):
    _key: Tree

    def __init__(self, env: Env, seed: int) -> None:
        self.observation_space, self.action_space = map(
            to_space, (env.observation_spec, env.action_spec)
        )
        self.render_mode = "rgb_array" if env.picture else None
        self.metadata = {"render_modes": ["rgb_array"] if env.picture else [], "render_fps": 20}
        self._env, self._state, self._shown = env, None, None
        self._actions = host_arrays.Conformer(env.action_spec, "action")
        self._cpu = jax.local_devices(backend="cpu")[0]
        self._seed(seed)

        def reset(key: Tree) -> Tree:
            key, own = jax.random.split(key)
            state, first = env.reset(own)
            return key, state, trees.index(first.obs, 0)

        def step(key: Tree, state: Tree, action: Tree) -> Tree:
            key, own = jax.random.split(key)
            state, result = env.step(own, state, trees.index(action, None))
            return key, state, trees.index(result.described(None)[1:], 0)

        self._reset, self._step = jax.jit(reset), jax.jit(step)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        if seed is not None:
            self._seed(seed)
            self._env.reseed(self._key)
        self._key, self._state, obs = self._reset(self._key)
        self._shown = self._state
        return _on_host(obs), {}

    def step(self, action: Any) -> Any:
        if self._state is None:
            raise checks.UsageError("call reset before the first step")
        action = self._actions(action, np.array(True))
        self._key, self._state, found = self._step(self._key, self._state, action)
        obs, reward, terminated, truncated, info = _on_host(found)
        if not (terminated or truncated):  # Otherwise the state is of the next episode.
            self._shown = self._state
        return obs, float(reward), bool(terminated), bool(truncated), info

    def render(self) -> Any:
        return self._env.picture(self._shown, {}) if self._env.picture else None

    def close(self) -> None:
        self._env.close()

    def _seed(self, seed: int) -> None:
        checks.count(0, seed=seed)
        self._key = jax.device_put(np.random.SeedSequence(seed).generate_state(2), self._cpu)


def _on_host(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: np.array(leaf)[()], tree)
