"""Tasks as groups of observed coordinates."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike


class TaskSpace:
    """Each task is to bring its own coordinates of the observation to a goal.

    Goals are [goal_size]; a task with fewer coordinates is padded with zeros. The tasks named in
    `predicates` have one coordinate, which is 0 until it is at its goal.

    >>> space = TaskSpace({"agent": (0, 1), "door": (2,)}, observation_size=4)
    >>> space.achieved([1, 2, 3, 4]).tolist()
    [[1.0, 2.0], [3.0, 0.0]]
    """

    def __init__(
        self,
        tasks: Mapping[str, Sequence[int]],
        *,
        observation_size: int,
        predicates: Sequence[str] = (),
    ) -> None:
        checks.count(observation_size=observation_size)
        if not tasks:
            raise checks.UsageError("tasks is empty; name at least one")
        for name, coordinates in tasks.items():
            if not 0 < len(coordinates) == len(set(coordinates) & set(range(observation_size))):
                raise checks.UsageError(
                    f"tasks[{name!r}] is {coordinates}; expected distinct coordinates "
                    f"from 0 to {observation_size - 1}"
                )
        self.names = tuple(tasks)
        self.observation_size = observation_size
        self.is_predicate = np.isin(np.arange(len(tasks)), [*map(self.index, predicates)])
        self.sizes = np.array([*map(len, tasks.values())])
        self.goal_size = max(map(len, tasks.values()))
        self._indices = np.zeros((len(tasks), self.goal_size), np.int32)
        self._used = np.zeros(self._indices.shape, bool)
        self.masks = np.zeros((len(tasks), observation_size), bool)
        """[K, D]: which coordinates belong to each task."""
        for task, coordinates in enumerate(tasks.values()):
            self._indices[task, : len(coordinates)] = coordinates
            self._used[task, : len(coordinates)] = True
            self.masks[task, self._indices[task, : len(coordinates)]] = True

    @classmethod
    def of(cls, env: Any) -> Self:
        """The tasks of an `envs.TaskEnv`."""
        return cls(env.tasks, observation_size=len(env.coordinate_names), predicates=env.predicates)

    def __len__(self) -> int:
        return len(self.names)

    def index(self, name: str) -> int:
        """The number of the task called `name`."""
        return checks.choice("task", name, self.names)

    def achieved(self, observation: ArrayLike) -> Array:
        """One observation [D] → the goal that it achieves for every task, [K, goal_size]."""
        observation = checks.floats(observation)
        checks.shape((self.observation_size,), observation=observation)
        return jnp.where(self._used, observation[self._indices], 0.0)
