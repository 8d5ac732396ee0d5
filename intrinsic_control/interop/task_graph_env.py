"""A Gymnasium environment that pays a task graph's rewards, for another library's agent."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.interop import vector_envs
from intrinsic_control.task_graphs import TaskGraph

checks.extra("gymnasium")
import gymnasium  # noqa: E402

_DONE = "tasks_done"


class TaskGraphEnv(gymnasium.Wrapper):
    """Pays for each task of `graph` once in an episode, and only after its prerequisites.

    The reward depends on what is done, so observations gain that as the bits "tasks_done"; one that
    is no dict becomes "observation". `info` gains "raw_reward", and "tasks", whether each is done.

    Args:
        achieved: for each task's name, (obs, info) -> whether the step has achieved it.
        rewards: for the tasks that do not pay 1.
        extrinsic_weight: of the environment's own reward.
        until: a task that terminates the episode.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        graph: TaskGraph,
        achieved: Mapping[str, Callable[[Any, dict[str, Any]], Any]],
        *,
        rewards: Mapping[str, float] = {},
        extrinsic_weight: float = 0.0,
        until: str | None = None,
    ) -> None:
        if not vector_envs.is_single(env):
            raise checks.UsageError("env must be a single Gymnasium environment")
        super().__init__(env)
        tests = {graph.index(name): test for name, test in achieved.items()}
        if missing := [name for task, name in enumerate(graph.names) if task not in tests]:
            raise checks.UsageError(f"achieved has no function for {', '.join(missing)}")
        self.graph, self._tests = graph, [tests[task] for task in range(len(graph))]
        self._rewards, self._weight = np.ones(len(graph)), extrinsic_weight
        self._rewards[[graph.index(name) for name in rewards]] = list(rewards.values())
        checks.in_range(-np.inf, np.inf, rewards=self._rewards, extrinsic_weight=extrinsic_weight)
        self._until = None if until is None else graph.index(until)
        own = env.observation_space
        self._merges = isinstance(own, gymnasium.spaces.Dict) and _DONE not in own.spaces
        self.observation_space = gymnasium.spaces.Dict(
            self._joined(own, gymnasium.spaces.MultiBinary(len(graph)))
        )
        self._note(graph.mask())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        self._note(self.graph.mask())
        return self._joined(obs, self._done.astype(np.int8)), info

    def step(self, action: Any) -> Any:
        obs, raw, terminated, truncated, info = self.env.step(action)
        completed = np.zeros_like(self._done)
        completed[self._open] = [bool(self._tests[task](obs, info)) for task in self._open]
        if completed.any():
            self._note(self._done | completed)
        reward = float(self._rewards @ completed + self._weight * float(raw))
        terminated = bool(terminated or (self._until is not None and self._done[self._until]))
        tasks = dict(zip(self.graph.names, self._done.tolist(), strict=True))
        info = {"raw_reward": raw, **info, "tasks": tasks}
        return self._joined(obs, self._done.astype(np.int8)), reward, terminated, truncated, info

    def _note(self, done: np.ndarray) -> None:
        self._done, self._open = done, np.flatnonzero(self.graph.available(done))

    def _joined(self, obs: Any, done: Any) -> dict[str, Any]:
        return {**obs, _DONE: done} if self._merges else {"observation": obs, _DONE: done}
