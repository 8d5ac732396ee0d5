"""The NumPy side of the envpool adapter: a reset within the step that ends."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs.adapters.envpool_families import Task
from intrinsic_control.types import Box, TimeStep, Tree


class Pool:
    """Wraps a synchronous envpool with the Gymnasium interface, which `make(seeds)` builds.

    envpool's own XLA interface is not used: it corrupts float64 tasks, and has no TPU target.
    """

    def __init__(self, task: Task, make: Callable[[list[int]], Any], seeds: list[int]) -> None:
        self._make, self._seeds, self._pool = make, seeds, make(seeds)
        self._family, self._limit, self._layout = task.family, task.limit, task.layout
        self._ends_with_life = task.config.get("episodic_life", False)
        self.observation_spec, self.action_spec = self._layout.spec, task.action_spec
        self.info_spec = {
            name.removeprefix("info:"): Box(
                tuple(size for size in spec.shape if size != -1),
                dtype=jax.dtypes.canonicalize_dtype(spec.dtype),
            )
            for name, spec in task.spec.state_array_spec.items()
            if name.startswith("info:") and "." not in name and name != "info:env_id"
        }
        if self._family == "atari":
            self.info_spec |= {"raw_reward": Box(()), "game_over": Box((), dtype=bool)}
            del self.info_spec["reward"], self.info_spec["terminated"]
        if "is_success" in self.info_spec:
            self.info_spec["success"] = self.info_spec["is_success"]
        self._sent: tuple[Tree, np.ndarray] | None = None
        *_, self._action_type = (x.dtype for x in task.spec.action_array_spec.values())
        self._all_rows = np.arange(len(seeds), dtype=np.int32)
        self._lives = np.zeros(len(seeds), int)
        self._newest: Tree = None

    def reset(self) -> TimeStep:
        if self.receive() is not None and self._family == "vizdoom":
            # Its own reset goes on with an episode that has not ended.
            states = np.random.SeedSequence
            self.reseed([int(states(seed).generate_state(1)[0] >> 1) for seed in self._seeds])
        obs, info = self.open().reset()
        obs, never = self._layout.convert(obs), np.zeros(len(self._seeds), bool)
        if self._family == "atari":
            info = {**info, "raw_reward": info["reward"], "game_over": never}
            self._lives[:] = info["lives"]
        self._newest = TimeStep(obs, obs, np.zeros(len(never)), never, never, self._entries(info))  # type: ignore[arg-type]
        return self._newest

    def reseed(self, seeds: list[int]) -> None:
        """envpool fixes its seeds when it is built, so this builds it again."""
        self.open()
        self.close()
        self._seeds, self._pool, self._newest = seeds, self._make(seeds), None

    def step(self, action: Tree, rows: np.ndarray | None) -> TimeStep:
        self.send(action, rows)
        return self.receive()

    def send(self, action: Tree, rows: np.ndarray | None = None) -> None:
        """Starts a step, which envpool's threads work on until `receive`."""
        action = action.astype(self._action_type)  # A copy, which the threads may go on reading.
        rows = self._all_rows if rows is None else rows.astype(np.int32)
        # `send` and `recv` prepare the same anew each time, for as long as a light task steps.
        self.open()._send([rows, rows, action])
        self._sent = action, rows

    def receive(self) -> TimeStep:
        """The newest timestep, once the step under way, if any, has finished."""
        if self._sent is None:
            return self._newest
        pool, (action, rows), self._sent = self.open(), self._sent, None
        # Jumanji's own `recv` also notes what to draw.
        found = pool.recv() if self._family == "jumanji" else pool._to(pool._recv(), False, True)
        final_obs, reward, terminated, truncated, info = found
        if self._limit:
            truncated = truncated | ((info["elapsed_step"] >= self._limit) & ~terminated)
        obs = final_obs = self._layout.convert(final_obs)
        done = terminated | truncated
        if self._family == "atari":
            info = {**info, "raw_reward": info["reward"]}
            info["game_over"] = (info["terminated"] != 0) | truncated
        if np.count_nonzero(done):
            obs = self._restarted(final_obs, action, rows, np.flatnonzero(done))
            terminated = terminated | (truncated & self._ended_anyway(reward, info, rows))
            truncated = truncated & ~terminated
        if self._family == "atari":
            self._lives[rows] = info["lives"]
        self._newest = TimeStep(obs, final_obs, reward, terminated, truncated, self._entries(info))
        return self._newest

    def picture(self) -> np.ndarray:
        return self.open().render(env_ids=[0])[0]

    def close(self) -> None:
        if self._pool is not None:
            self.receive()
            self._pool.close()
            self._pool = None  # envpool stops its threads only when it is collected.

    def open(self) -> Any:
        if self._pool is None:
            raise UsageError("this environment has been closed")
        return self._pool

    def _restarted(
        self, final_obs: Tree, action: Tree, rows: np.ndarray, ended: np.ndarray
    ) -> Tree:
        if self._limit:
            first = self.open().reset(rows[ended])[0]
        else:
            # envpool spends the step after an end on the reset. Unlike `reset`, that step goes on
            # with the same game when only a life was lost.
            first = self.open().step(action[ended], rows[ended])[0]
        obs = jax.tree.map(np.copy, final_obs)
        for leaf, new in zip(
            *map(jax.tree.leaves, (obs, self._layout.convert(first))), strict=True
        ):
            leaf[ended] = new
        return obs

    def _ended_anyway(self, reward: np.ndarray, info: dict[str, Any], rows: np.ndarray) -> Any:
        """envpool calls a win or a loss on the last allowed step truncated."""
        if self._family == "atari":
            lost_life = self._ends_with_life & (info["lives"] < self._lives[rows])
            return (info["terminated"] != 0) | lost_life
        return reward != 0 if self._family == "minigrid" else False  # It pays only at an end.

    def _entries(self, info: dict[str, Any]) -> dict[str, Any]:
        if "is_success" in info:
            info = {**info, "success": info["is_success"]}
        return {name: info[name] for name in self.info_spec}


class Halves:
    """Two pools as one batch, so that one can work while the policy acts for the other."""

    def __init__(self, task: Task, make: Callable[[list[int]], Any], seeds: list[int]) -> None:
        self._size = size = len(seeds) // 2
        self.pools = first, _ = Pool(task, make, seeds[:size]), Pool(task, make, seeds[size:])
        self.observation_spec, self.action_spec = first.observation_spec, first.action_spec
        self.info_spec, self.picture = first.info_spec, first.picture

    def reset(self) -> TimeStep:
        return _joined([pool.reset() for pool in self.pools])

    def step(self, action: Tree, rows: np.ndarray | None) -> TimeStep:
        halves, rows = np.divmod(np.arange(2 * self._size) if rows is None else rows, self._size)
        working = np.unique(halves)
        for half in working:
            self.pools[half].send(action[halves == half], rows[halves == half])
        return _joined([self.pools[half].receive() for half in working])

    def reseed(self, seeds: list[int]) -> None:
        self.pools[0].reseed(seeds[: self._size])
        self.pools[1].reseed(seeds[self._size :])

    def close(self) -> None:
        for pool in self.pools:
            pool.close()


def _joined(parts: list[TimeStep]) -> TimeStep:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
