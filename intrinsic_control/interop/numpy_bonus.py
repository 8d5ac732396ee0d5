"""A bonus as an object that takes and returns NumPy arrays."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs import host_arrays
from intrinsic_control.interop import archive
from intrinsic_control.interop.compiled import Recipe
from intrinsic_control.interop.view import View
from intrinsic_control.types import ArrayLike, Bonus, Transition, Tree


class NumpyBonus:
    """Holds a bonus's state. `score` some steps, then `update` on the same steps.

    Steps are one of each environment, [num_envs, ...], or a rollout, [T, num_envs, ...]. A bonus
    that does not remember environments also takes any batch [N, ...]. T and N are padded to a
    power of two, so that few shapes are ever compiled. Lists and PyTorch's tensors serve as arrays.
    It can be copied and pickled.

    Args:
        bonus: one of `bonuses.NAMES`, or any `Bonus`.
        observation_space, action_space: of one environment, as Gymnasium spaces or our specs.
        channels: "first" or "last"; it must be given where observations have three axes.
        stack: how many consecutive frames an observation holds. RND sees only the newest.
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
        stack: int | None = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        checks.count(num_envs=num_envs)
        checks.count(0, seed=seed)
        view = View.of(observation_space, action_space, channels, stack)
        self._recipe = Recipe(bonus, view, num_envs, seed, device)
        self._compiled = self._recipe.compiled(archive.FORMAT_VERSION)
        self._state = self._compiled.init()
        # Whether any episode can be under way, and which of those came from a file.
        self._used, self._loaded = False, np.zeros(num_envs, bool)

    def score(self, obs: Tree, action: Tree, next_obs: Tree, done: ArrayLike) -> np.ndarray:
        """A float32 reward for each step, shaped as `done`. Nothing changes.

        Where `done`, `next_obs` is the episode's last observation, not the next one's first.
        """
        steps, _ = self._padded(obs, action, next_obs, done, None)
        return np.array(self._compiled.score(self._state, steps))[: len(done)]

    def update(
        self,
        obs: Tree,
        action: Tree,
        next_obs: Tree,
        done: ArrayLike,
        mask: ArrayLike | None = None,
    ) -> dict[str, float]:
        """Learns from the steps, or those for which `mask` holds, and returns metrics. Of the
        others only `done` is read."""
        metrics = self._learn(self._compiled.update, obs, action, next_obs, done, mask)
        return {name: float(value) for name, value in jax.device_get(metrics).items()}

    def score_and_update(
        self,
        obs: Tree,
        action: Tree,
        next_obs: Tree,
        done: ArrayLike,
        mask: ArrayLike | None = None,
    ) -> np.ndarray:
        """`score`, then `update`, in one pass that does their common work once. Where `mask` is
        false, the score means nothing."""
        if self._compiled.per_env and mask is not None:
            shown = _flags("mask", mask)
            if shown.ndim == 2 and not shown.all():
                raise UsageError(
                    "this bonus would take a rollout's hidden steps for visits; give one step at "
                    "a time, or call score and then update"
                )
        scores = self._learn(self._compiled.score_and_update, obs, action, next_obs, done, mask)
        return np.array(scores)[: len(done)]

    def end_episodes(self, where: ArrayLike | None = None) -> None:
        """For after a reset by hand: forgets the episodes of all environments, or of those `where`
        says."""
        ended: ArrayLike = np.ones_like(self._loaded) if where is None else _flags("where", where)
        checks.shape(self._loaded.shape, where=ended)
        if self._used and self._compiled.per_env and ended.any():
            steps = self._compiled.view.blank_steps(ended.shape)._replace(terminated=ended)
            # With the key left as it was, later results do not depend on how often this is called.
            key = self._state[0].copy()
            self._state = key, self._compiled.update(self._state, steps, ended & False)[0][1]
        self._loaded = self._loaded & ~ended

    def save(self, path: str | Path) -> None:
        """Writes the state as an .npz archive; an old file is replaced only once the new one has
        been read back."""
        try:
            verify = partial(self._compiled.restored, where="the archive")
            archive.write(Path(path).expanduser(), self._contents(), verify)
        except UsageError as error:
            raise UsageError(
                f"{path} is not written, as it could not be loaded: {error}"
            ) from error

    def load(self, path: str | Path) -> None:
        """Takes the state that `save` wrote for the same bonus, spaces and `num_envs`."""
        stored, own = archive.read(Path(path).expanduser()), self._contents().arrays
        compiled = self._compiled
        if stored.began_in != compiled.began_in:
            compiled = self._recipe.compiled(stored.began_in)
        self._state, self._compiled, self._used = compiled.restored(stored, path), compiled, True
        if not all(np.array_equal(own.get(name, ()), x) for name, x in stored.arrays.items()):
            self._loaded = np.ones_like(self._loaded)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _state=jax.device_put(self._state, may_alias=False))
        return copy

    def __copy__(self) -> Self:
        return self.__deepcopy__({})  # An update consumes the state, so none may be shared.

    def __getstate__(self) -> dict[str, Any]:
        # A `Bonus` is made of closures. cloudpickle comes with Gymnasium.
        recipe = checks.extra("cloudpickle").dumps(self._recipe)
        return vars(self) | {"_recipe": recipe, "_compiled": None, "_state": self._contents()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _recipe=checks.extra("cloudpickle").loads(state["_recipe"]))
        self._compiled = self._recipe.compiled(state["_state"].began_in)
        self._state = self._compiled.restored(state["_state"], "the pickle")

    def _learn(self, update: Callable[..., tuple[Tree, Tree]], *given: Tree) -> Tree:
        self._state, found = update(self._state, *self._padded(*given))
        self._used, self._loaded = True, np.zeros_like(self._loaded)
        jax.block_until_ready(self._state)  # JAX reads the user's own memory until then.
        return found

    def _contents(self) -> archive.Contents:
        return archive.contents(self._state, self._compiled.began_in)

    def _padded(
        self, obs: Tree, action: Tree, next_obs: Tree, done: ArrayLike, mask: ArrayLike | None
    ) -> tuple[Transition, np.ndarray]:
        done, num_envs, view = _flags("done", done), self._recipe.num_envs, self._compiled.view
        if done.ndim not in (1, 2) or not done.size:
            raise UsageError(f"done has shape {done.shape}; expected (N,) or (T, {num_envs})")
        if done.ndim == 2 or self._compiled.per_env:
            checks.shape((*done.shape[:-1], num_envs), done=done)
        mask = np.ones_like(done) if mask is None else _flags("mask", mask)
        checks.same_shape(done=done, mask=mask)
        steps = view.steps(obs, action, next_obs, done, mask)
        spare = (1 << (len(done) - 1).bit_length()) - len(done)
        if not spare or done.shape == (num_envs,):
            return steps, mask

        def padded(given: np.ndarray, blank: np.ndarray) -> np.ndarray:
            rows = np.broadcast_to(blank, (spare, *given.shape[1:]))
            return np.concatenate([given, rows], dtype=given.dtype, casting="unsafe")

        return jax.tree.map(padded, (steps, mask), (view.blank_steps(()), False))


def _flags(name: str, values: ArrayLike) -> np.ndarray:
    array = host_arrays.to_numpy(values)
    if array.dtype.kind not in "biuf" or np.isnan(array).any():
        raise UsageError(f"{name} must hold booleans, but is {array}")
    return array.astype(bool)
