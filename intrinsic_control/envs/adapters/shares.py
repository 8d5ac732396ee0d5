"""The simulators that this process owns: all of them, or among several hosts its devices' own."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import jax
import numpy as np

from intrinsic_control._core import devices, trees
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs import host_arrays
from intrinsic_control.envs.adapters import seeds
from intrinsic_control.envs.adapters.callbacks import Rows
from intrinsic_control.types import TimeStep, Tree

TICKETS = 2**30  # An `Env`'s state is the number of calls so far, modulo this.


class Simulators(Protocol):
    """A batch in NumPy, which resets in the step that ends."""

    observation_spec: Tree
    action_spec: Tree
    info_spec: dict[str, Any]

    def reset(self) -> TimeStep: ...

    def step(self, action: Tree, rows: np.ndarray | None) -> TimeStep:
        """If `rows` are given, the actions and the result are theirs alone."""

    def reseed(self, seeds: list[int]) -> None:
        """Gives each simulator the seed from which its next `reset` starts."""

    def picture(self) -> np.ndarray | None: ...

    def close(self) -> None: ...


Make = Callable[[list[int], list[int]], Simulators]
"""(each simulator's seed, each one's run) -> simulators"""


class Share:
    """The simulators of one device's rows."""

    def __init__(self, make: Make, rows: Rows, run_seeds: list[int], num_envs: int) -> None:
        slots, places = np.divmod(np.arange(rows.start, rows.start + rows.size), num_envs)
        # A sweep fills its last device with copies of its last run.
        self._runs, self._places = np.minimum(slots, len(run_seeds) - 1).tolist(), places.tolist()
        self._run_seeds, self._num_envs = run_seeds, num_envs
        self.simulators = make(self._seeds([()] * rows.size), self._runs)
        self.ticket = -1
        self._newest: Tree = None
        self._playing: np.ndarray | None = None

    def reset(self) -> TimeStep:
        self.ticket, self._playing = (self.ticket + 1) % TICKETS, None
        self._newest = self.simulators.reset()
        return self._newest

    def step(self, action: Tree) -> TimeStep:
        self.ticket, rows = (self.ticket + 1) % TICKETS, self._playing
        if rows is None:
            self._newest = self.simulators.step(action, None)
        elif len(rows):
            found = self.simulators.step(trees.index(action, rows), rows)
            for kept, new in zip(*map(jax.tree.leaves, (self._newest, found)), strict=True):
                kept[rows] = host_arrays.narrowed(new, kept.dtype)
        return self._newest

    def retire(self, finished: np.ndarray, shapes: TimeStep) -> None:
        if not finished.any():
            return
        if self._playing is None:
            self._playing = np.arange(len(finished))
            leaves, structure = jax.tree.flatten(self._newest)
            pairs = zip(leaves, jax.tree.leaves(shapes), strict=True)
            own = [host_arrays.narrowed(leaf, like.dtype).copy() for leaf, like in pairs]
            self._newest = jax.tree.unflatten(structure, own)
        self._playing, newest = self._playing[~finished[self._playing]], self._newest
        newest.reward[finished], newest.terminated[finished] = 0, False
        newest.truncated[finished] = True
        for name, value in {"raw_reward": 0, "game_over": True}.items():
            if name in newest.info:
                newest.info[name][finished] = value

    def reseed(self, keys: np.ndarray) -> None:
        self.simulators.reseed(self._seeds(list(map(tuple, keys.tolist()))))

    def _seeds(self, keys: list[tuple[int, ...]]) -> list[int]:
        @cache
        def of_run(run: int, key: tuple[int, ...]) -> list[int]:
            return seeds.hashed([self._run_seeds[run], *key], self._num_envs)

        return [of_run(*x)[place] for *x, place in zip(self._runs, keys, self._places, strict=True)]


class Shares:
    """Among several hosts, a share is built when a program first asks for it. A reset in rows of
    another size, as for a film on one host, closes the shares before it."""

    def __init__(self, make: Make, seed: seeds.Seeds, num_envs: int) -> None:
        self._make, self._run_seeds, self.num_envs = make, seeds.each_seed(seed), num_envs
        self.runs = None if np.ndim(seed) == 0 else len(self._run_seeds)
        self._built: dict[Rows, Share] = {}
        self._lock, self._closed = threading.Lock(), False
        size = len(self._run_seeds) * num_envs if devices.hosts() == 1 else 1
        sample = self.open(Rows(0, size)).simulators
        self.specs = sample.observation_spec, sample.action_spec, sample.info_spec

    def open(self, rows: Rows) -> Share:
        with self._lock:  # Each device has a thread.
            self.check_open()
            if rows not in self._built:
                for other in [x for x in self._built if x.size != rows.size]:
                    self._built.pop(other).simulators.close()
                self._built[rows] = Share(self._make, rows, self._run_seeds, self.num_envs)
            return self._built[rows]

    def get(self, rows: Rows) -> Share | None:
        self.check_open()
        return self._built.get(rows)

    @property
    def first(self) -> Share:
        self.check_open()
        return self._built[min(self._built)]

    def check_open(self) -> None:
        if self._closed:
            raise UsageError("this environment has been closed")

    def close(self) -> None:
        self._closed = True
        while self._built:
            self._built.popitem()[1].simulators.close()


def own_count(seed: seeds.Seeds, num_envs: int) -> int:
    """About how many simulators this process will have."""
    return -(-seeds.simulator_count(seed, num_envs) // devices.hosts())
