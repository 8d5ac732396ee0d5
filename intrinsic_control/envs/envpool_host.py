"""The NumPy side of the envpool adapter: specs, and a reset within the step that ends."""

from typing import Any

import jax
import numpy as np

from intrinsic_control.checks import UsageError
from intrinsic_control.envs.spaces import to_spec
from intrinsic_control.types import Box, TimeStep, Tree

_MAZE_RADIUS = 0.45  # Fixed in envpool's source.


class Pool:
    """Wraps a synchronous envpool with the Gymnasium interface.

    envpool's own XLA interface is not used: it corrupts float64 tasks, and has no TPU target.
    """

    def __init__(self, pool: Any) -> None:
        self._pool, self._count = pool, len(pool)
        self._is_atari = "Atari" in type(pool).__name__
        self.observation_spec = to_spec(pool.observation_space)
        if self._is_atari:
            channels, *sides = self.observation_spec.shape
            self.observation_spec = Box((*sides, channels), 0, 255, np.uint8)
        self.action_spec = to_spec(pool.action_space)
        maze = _MAZE_RADIUS if "PointMaze" in type(pool).__name__ else None
        self.success_radius = pool.config.get("distance_threshold", maze)
        self.info_spec = {
            name.removeprefix("info:"): Box(
                tuple(size for size in spec.shape if size != -1),
                dtype=jax.dtypes.canonicalize_dtype(spec.dtype),
            )
            for name, spec in pool.spec.state_array_spec.items()
            if name.startswith("info:") and "." not in name and name != "info:env_id"
        }
        if self._is_atari:
            self.info_spec |= {"raw_reward": Box(()), "game_over": Box((), dtype=bool)}
            del self.info_spec["reward"], self.info_spec["terminated"]
        if "is_success" in self.info_spec:
            self.info_spec["success"] = self.info_spec["is_success"]
        self._sent: Tree = None
        self._newest: Tree = None

    def reset(self) -> TimeStep:
        self.receive()
        obs, info = self.open().reset()
        never = np.zeros(self._count, bool)
        self._newest = self._timestep(obs, obs, np.zeros(self._count), never, never, info)
        return self._newest

    def send(self, action: Tree) -> None:
        """Starts a step, which envpool's threads work on until `receive`."""
        self.open().send(action)
        self._sent = action

    def receive(self) -> TimeStep:
        """The newest timestep, once the step under way, if any, has finished."""
        if self._sent is None:
            return self._newest
        pool, action, self._sent = self.open(), self._sent, None
        final_obs, reward, terminated, truncated, info = pool.recv()
        obs, ended = final_obs, np.flatnonzero(terminated | truncated)
        if len(ended):
            # envpool spends the step after an end on the reset. Unlike `reset`, that step goes on
            # with the same game when only a life was lost.
            restarted = pool.step(jax.tree.map(lambda leaf: leaf[ended], action), ended)[0]
            obs = jax.tree.map(np.copy, final_obs)
            for leaf, rows in zip(jax.tree.leaves(obs), jax.tree.leaves(restarted), strict=True):
                leaf[ended] = rows
        self._newest = self._timestep(obs, final_obs, reward, terminated, truncated, info)
        return self._newest

    def close(self) -> None:
        if self._pool is not None:
            self.receive()
            self._pool.close()
            self._pool = None  # envpool stops its threads only when it is collected.

    def open(self) -> Any:
        if self._pool is None:
            raise UsageError("this environment has been closed")
        return self._pool

    def _timestep(
        self, obs: Tree, final_obs: Tree, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> TimeStep:
        if self._is_atari:
            ended_none, obs = final_obs is obs, _channels_last(obs)
            final_obs = obs if ended_none else _channels_last(final_obs)
            lost = info["terminated"] != 0
            info = {**info, "raw_reward": info["reward"], "game_over": lost | truncated}
            # envpool calls a game that is lost on its last allowed step truncated.
            terminated, truncated = terminated | (truncated & lost), truncated & ~lost
        if "is_success" in info:
            info = {**info, "success": info["is_success"]}
        info = {name: info[name] for name in self.info_spec}
        return TimeStep(obs, final_obs, reward, terminated, truncated, info)


def _channels_last(frames: np.ndarray) -> np.ndarray:
    # Plane by plane, this is many times faster than a transpose in NumPy or in XLA.
    return np.stack(list(frames.swapaxes(0, 1)), axis=-1)
