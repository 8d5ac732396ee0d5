"""A bonus as an object that takes and returns NumPy arrays."""

import os
import zipfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import bonuses, checks
from intrinsic_control.checks import UsageError
from intrinsic_control.envs import batching, spaces
from intrinsic_control.types import ArrayLike, Bonus, Box, Discrete, Transition, Tree

FORMAT_VERSION = 1


class NumpyBonus:
    """Holds a bonus's state. `score` some steps, then `update` on the same steps.

    Steps are one of each environment, [num_envs, ...], or a rollout, [T, num_envs, ...]. A bonus
    that does not remember environments also takes any batch [N, ...]. T and N are padded to a
    power of two, so that few shapes are ever compiled.

    Args:
        bonus: one of `bonuses.NAMES`, or any `Bonus`.
        observation_space, action_space: of one environment, as Gymnasium spaces or our specs.
        channels: "first" or "last"; it must be given where observations have three axes.
        device: "cpu" leaves an accelerator's memory to the agent's own library.
    """

    def __init__(
        self,
        bonus: str | Bonus,
        observation_space: Any,
        action_space: Any,
        *,
        num_envs: int,
        channels: str | None = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        checks.count(num_envs=num_envs)
        checks.count(0, seed=seed)
        self._obs_spec, self._action_spec = map(spaces.to_spec, (observation_space, action_space))
        self._channels_first = _channels_first(channels, self._obs_spec)
        inner = bonuses.make(bonus, self._action_spec) if isinstance(bonus, str) else bonus
        self._num_envs, self._per_env = num_envs, inner.per_env

        def init() -> Tree:
            obs = self._prepared(batching.zeros(self._obs_spec, num_envs))
            example = Transition.blank(obs, batching.zeros(self._action_spec, num_envs))
            key, init_key = jax.random.split(jax.random.key(seed))
            return jax.random.key_data(key), inner.init(init_key, example)

        def seen(steps: Transition) -> Transition:
            obs, next_obs = map(self._prepared, (steps.obs, steps.next_obs))
            return steps._replace(obs=obs, next_obs=next_obs)

        def update(state: Tree, steps: Transition, mask: ArrayLike) -> Tree:
            key, update_key = jax.random.split(jax.random.wrap_key_data(state[0]))
            after, metrics = inner.update(update_key, state[1], seen(steps), mask)
            return (jax.random.key_data(key), after), metrics

        self._device = jax.sharding.SingleDeviceSharding(jax.devices(device.lower())[0])
        self._state = jax.jit(init, out_shardings=self._device)()
        self._score = jax.jit(lambda state, steps: inner.score(state[1], seen(steps)))
        self._update = jax.jit(update, donate_argnums=0)

    def score(self, obs: Tree, action: ArrayLike, next_obs: Tree, done: ArrayLike) -> np.ndarray:
        """A float32 reward for each step, shaped as `done`. Nothing changes.

        Where `done`, `next_obs` is the episode's last observation, not the next one's first.
        """
        steps, _ = self._padded(obs, action, next_obs, done, None)
        return np.array(self._score(self._state, steps))[: len(done)]

    def update(
        self,
        obs: Tree,
        action: ArrayLike,
        next_obs: Tree,
        done: ArrayLike,
        mask: ArrayLike | None = None,
    ) -> dict[str, float]:
        """Learns from the steps, or those for which `mask` holds, and returns metrics."""
        steps, mask = self._padded(obs, action, next_obs, done, mask)
        self._state, metrics = self._update(self._state, steps, mask)
        return {name: float(value) for name, value in jax.device_get(metrics).items()}

    def save(self, path: str | Path) -> None:
        """Writes the state as an .npz archive; an old file is replaced only once that is whole."""
        path = Path(path).expanduser()
        draft = path.with_name(f".{path.name}.draft")
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **self._named())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)

    def load(self, path: str | Path) -> None:
        """Takes the state that `save` wrote for the same bonus, spaces and `num_envs`."""
        try:
            with np.load(Path(path).expanduser(), allow_pickle=False) as archive:
                stored = dict(archive)
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise UsageError(f"{path} is no saved bonus: {error}") from error
        if (version := stored.pop("format_version", None)) != FORMAT_VERSION:
            raise UsageError(f"{path} has format version {version}, not {FORMAT_VERSION}")
        own = self._named()
        if odd := sorted(own.keys() ^ stored.keys()):
            raise UsageError(f"{path} holds another bonus; only one of the two has {odd[0]}")
        for name, leaf in own.items():
            checks.shape(leaf.shape, **{f"{name} in {path}": stored[name]})
        leaves = [stored[name].astype(leaf.dtype) for name, leaf in own.items()]
        state = jax.tree.unflatten(jax.tree.structure(self._state), leaves)
        self._state = jax.device_put(state, self._device, may_alias=False)

    def _named(self) -> dict[str, Any]:
        leaves = jax.tree.leaves_with_path(self._state)
        return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}

    def _prepared(self, obs: Tree) -> Tree:
        def move(spec: Box | Discrete, leaf: Any) -> Any:
            if isinstance(spec, Discrete):
                return jax.nn.one_hot(leaf, spec.num_values)
            grid = self._channels_first and len(spec.shape) == 3
            return jnp.moveaxis(leaf, -3, -1) if grid else leaf

        return jax.tree.map(move, self._obs_spec, obs)

    def _padded(
        self, obs: Tree, action: ArrayLike, next_obs: Tree, done: ArrayLike, mask: ArrayLike | None
    ) -> tuple[Transition, np.ndarray]:
        done = np.asarray(done, bool)
        if done.ndim not in (1, 2) or not done.size:
            raise UsageError(f"done has shape {done.shape}; expected (N,) or (T, {self._num_envs})")
        if done.ndim == 2 or self._per_env:
            checks.shape((*done.shape[:-1], self._num_envs), done=done)
        mask = np.ones_like(done) if mask is None else np.asarray(mask, bool)
        checks.same_shape(done=done, mask=mask)
        obs = spaces.conform(self._obs_spec, obs, done.shape, "obs")
        next_obs = spaces.conform(self._obs_spec, next_obs, done.shape, "next_obs")
        action = spaces.conform(self._action_spec, action, done.shape, "action")
        unpaid: ArrayLike = np.zeros(done.shape, np.float32)
        steps = Transition(obs, action, unpaid, next_obs, done, np.zeros_like(done))
        spare = (1 << (len(done) - 1).bit_length()) - len(done)
        if not spare or done.shape == (self._num_envs,):
            return steps, mask
        return jax.tree.map(
            lambda x: np.pad(x, [(0, spare)] + [(0, 0)] * (x.ndim - 1)), (steps, mask)
        )


def _channels_first(channels: str | None, obs_spec: Tree) -> bool:
    first = channels is not None and checks.choice("channels", channels, ["first", "last"]) == 0
    for shape in (spec.shape for spec in jax.tree.leaves(obs_spec) if isinstance(spec, Box)):
        if len(shape) == 3 and channels is None:
            raise UsageError(
                f'observations have shape {shape}; give channels="first" or channels="last"'
            )
        if len(shape) == 3 and first and shape[2] < 16 <= min(shape[:2]):
            raise UsageError(
                f'observations have shape {shape}, but with channels="first" the expected shape '
                f"is {(shape[2], *shape[:2])}"
            )
    return first
