"""One process's share of a run or a sweep: its state, and how that is saved and restored."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from intrinsic_control._core import trees
from intrinsic_control.experiment.runs import logbook, progress
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.experiment.runs.logbook import Diverged, Logbook, Row, Setup
from intrinsic_control.experiment.runs.program import Program
from intrinsic_control.experiment.storage import hosts
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.storage.run_folder import RunFolder
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.types import Env, Tree


class Session:
    state: TrainState

    def __init__(self, config: RunConfig, env: Env, make: Callable[[Any], Setup]) -> None:
        self.started, self.env = time.monotonic(), env
        self.config, self.folder, runs = config, RunFolder(config.out), config.runs()
        setups = [make(run) for run in runs[:: config.num_seeds]]
        self.program = Program(
            config, env, lambda x: (make(x) if config.sweep else setups[0]).agent
        )
        self.books = [
            Logbook(RunFolder(run.out), run.seed, setups[number // config.num_seeds])
            for number, run in enumerate(runs)
        ]
        self.iteration = self.reported = self.saved = 0
        self.owes_report = False
        """A report is due at this iteration, and has not been written."""
        self.earlier_seconds = self.training_seconds = 0.0
        self.ended = np.zeros(len(runs), bool)

    @property
    def env_steps(self) -> int:
        return self.iteration * self.program.steps_per_iteration

    @property
    def saved_steps(self) -> int:
        return self.saved * self.program.steps_per_iteration

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as held:
            with hosts.together():
                if hosts.is_first():
                    held.enter_context(self.folder.locked())
            yield

    def restore(self) -> bool:
        """Refuses a folder with which the run could not go on. It writes nothing."""
        self.config.check_against(self.folder)
        policies = (book.setup.agent.policy for book in self.books)
        checkpoint = self.folder.restore(self.program.shapes, *policies)
        if checkpoint is None:
            return False
        self.state, notes = checkpoint
        self.iteration = self.saved = self._furthest()
        self.reported, self.owes_report = notes["reported_iteration"], notes.get("owed", False)
        self.earlier_seconds, self.training_seconds = notes["wall"], notes["training"]
        self.ended[notes.get("ended", [])] = True
        return True

    def begin_writing(self, from_steps: int) -> None:
        """Makes the folder, or readies it for rows after `from_steps`."""
        config, folder = self.config, self.folder
        with hosts.together():
            if not hosts.is_first():
                return
            if not self.saved and folder.exists() and folder.description()["format_version"] == 1:
                # It cannot tell a kill before its first checkpoint from a loss of them all.
                for book in self.books:
                    book.folder.shelve("metrics.jsonl")
            folder.create(config.as_json())
            if config.is_sweep:
                folder.add_runs([run.as_json() for run in config.runs()])
            folder.upgrade()
            target = {"steps": config.steps} if config.steps > from_steps else {}
            folder.update_config(**target, defaults=config.as_json())
            folder.shelve_results()
            for book, ended in zip(self.books, self.ended, strict=True):
                book.folder.rewind_metrics(from_steps)
                if not ended:
                    book.folder.shelve_results()

    def advance(self, until: int) -> float:
        """Returns the iterations per second."""
        began, before = time.monotonic(), self.iteration
        self.state = self.program.advance(self.state, before, until)
        self.iteration = self._furthest()
        seconds = time.monotonic() - began
        self.training_seconds += seconds
        return (self.iteration - before) / seconds

    def save(self, display: progress.Display) -> None:
        if self.saved == self.iteration:
            return
        learned = {"params": self.state.params, "agent_state": self.state.agent_state}
        self.end_diverged(learned, display)
        notes = {
            "reported_iteration": self.reported,
            "owed": self.owes_report,
            "wall": self._wall_seconds(),
            "training": self.training_seconds,
            "ended": np.flatnonzero(self.ended).tolist(),
        }
        self.folder.save(self.env_steps, self.state, notes)
        self.saved = self.iteration

    def end_diverged(self, named: dict[str, Any], display: progress.Display) -> None:
        cause = "A loss or a parameter is not finite"
        with hosts.together():
            for number, part in self.living(named):
                if names := ", ".join(logbook.not_finite(part)[:4]):
                    cause = f"{names} became NaN or infinite by step {self.env_steps:,}"
                    self.ended[number], folder, known = True, self.books[number].folder, {}
                    if self.config.is_sweep:
                        display.say(f"{folder.path.name} has diverged: {cause}.")
                        known = self.times(1) | {"episode_return": None}
                    folder.write_json("summary.json", known | {"diverged": cause})
        self.ended = hosts.highest(self.ended).astype(bool)
        if self.ended.all():
            step = self.saved_steps
            kept = f"The checkpoint of step {step:,} is kept" if step else "No checkpoint was saved"
            raise Diverged(f"{'Every run has diverged' if self.config.is_sweep else cause}. {kept}")

    def living(self, tree: Tree, *, on_host: bool = True) -> Iterator[tuple[int, Tree]]:
        """`Program.each`, without the runs that have diverged."""
        parts = self.program.each(tree, on_host=on_host)
        return ((number, part) for number, part in parts if not self.ended[number])

    def times(self, runs: int) -> Row:
        return {
            "env_steps": self.env_steps,
            "wall_seconds": round(self._wall_seconds(), 2),
            "steps_per_second": round(runs * self.env_steps / self.training_seconds, 1),
        }

    def result(self, summary: Row) -> Run:
        padded = self.config.is_sweep and len(self.state.iteration) > len(self.books)
        state = trees.index(self.state, slice(len(self.books))) if padded else self.state
        return Run(self.folder, state, summary)

    def _wall_seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self.started

    def _furthest(self) -> int:
        counts = [count for _, count in self.program.each(self.state.iteration)]
        return int(hosts.highest(max([0, *counts])))
