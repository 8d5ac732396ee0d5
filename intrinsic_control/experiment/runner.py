"""Trains an agent into a run folder, with reports, checkpoints and resume."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import jax
import numpy as np

from intrinsic_control import trees
from intrinsic_control.checks import UsageError
from intrinsic_control.experiment import curves, episodes, hosts, interrupts, logbook, progress
from intrinsic_control.experiment.config import MAY_DIFFER, RunConfig
from intrinsic_control.experiment.logbook import Diverged, Evaluator, Logbook, Row, Run, Setup
from intrinsic_control.experiment.program import Program
from intrinsic_control.experiment.run_folder import RunFolder
from intrinsic_control.experiment.tensorboard import tensorboard_logger
from intrinsic_control.experiment.training import TrainState
from intrinsic_control.types import Agent, Env, Tree

Config = TypeVar("Config", bound=RunConfig)
Logger = Callable[[RunFolder, Row], None]
_SECONDS_PER_CALL = 0.5  # How long Ctrl-C and the progress bar wait for the device.


def run(
    config: Config,
    env: Env,
    agent: Agent | Callable[[Config], Agent | Setup],
    *,
    evaluator: Evaluator | None = None,
    draw: Callable[[Run], None] | None = None,
    log: Logger | None = None,
) -> Run:
    """Trains for `config.steps`, from the newest checkpoint in `config.out` if there is one.

    With `config.evaluate`, the saved run is evaluated instead, and nothing is written;
    `config.draw` only draws it again. Ctrl-C and SIGTERM save, then raise `KeyboardInterrupt`. A
    run whose loss is not finite ends; once all have, `Diverged` is raised, and nothing is saved.

    Args:
        env: a simulator outside JAX needs `seed=config.seeds`.
        agent: to sweep settings, a function of the configuration, whose swept fields are then
            traced. It may return a `Setup`, in place of the next two arguments.
        evaluator: adds fields to each report.
        draw: adds pictures to the folder at the end; in a sweep, for each setting's first seed.
        log: is called with each run's folder and each of its rows, for other loggers.
    """

    def make(config: Config) -> Setup:
        made = agent if isinstance(agent, Agent) else agent(config)
        return made if isinstance(made, Setup) else Setup(made, evaluator, draw)

    session = _Session(config, env, make)
    if config.evaluate or config.draw:
        return session.revisit()
    with (
        session.claim(),
        tensorboard_logger(config.tensorboard) as board,
        progress.display(config.steps) as display,
    ):
        if not session.train(display, [board, log] if log else [board]):
            session.fill_in(board)
        summary = session.folder.summary()
        if hosts.highest(summary.get("env_steps") != session.env_steps):
            summary = session.conclude()
        display.say("\n".join(f"{name}: {x}" for name, x in summary.items() if name != "runs"))
        display.say(f"The run is in {session.folder.path}")
    return session.result(summary)


class _Session:
    """One process's share of a run or a sweep."""

    state: TrainState

    def __init__(self, config: Config, env: Env, make: Callable[[Config], Setup]) -> None:
        self.started = time.monotonic()
        self.config, self.folder, runs = config, RunFolder(config.out), config.runs()
        setups = [make(run) for run in runs[:: config.num_seeds]]
        self.books = [
            Logbook(RunFolder(run.out), run.seed, setups[number // config.num_seeds])
            for number, run in enumerate(runs)
        ]
        self.program = Program(
            config, env, lambda x: (make(x) if config.sweep else setups[0]).agent
        )
        self.iteration = self.reported = self.saved = 0
        self.earlier_seconds = self.training_seconds = 0.0
        self.ended = np.zeros(len(runs), bool)

    @property
    def env_steps(self) -> int:
        return self.iteration * self.program.steps_per_iteration

    @contextmanager
    def claim(self) -> Iterator[None]:
        config = self.config
        with ExitStack() as held:
            with hosts.together():
                if hosts.is_first():
                    settings: Any = {"may_differ": MAY_DIFFER, "defaults": config.defaults()}
                    held.enter_context(self.folder.claim(config.as_json(), **settings))
                    if config.is_sweep:
                        self.folder.add_runs([run.as_json() for run in config.runs()])
            yield

    def restore(self) -> bool:
        checkpoint = self.folder.restore(self.program.shapes)
        if checkpoint is None:
            return False
        self.state, notes = checkpoint
        self.iteration = self.saved = self._furthest()
        self.reported = notes["reported_iteration"]
        self.earlier_seconds, self.training_seconds = notes["wall"], notes["training"]
        self.ended[notes.get("ended", [])] = True
        return True

    def train(self, display: progress.Display, loggers: list[Logger]) -> bool:
        """Returns whether there were steps left to train."""
        config, last = self.config, self._iterations(self.config.steps)
        with hosts.together():
            resumed = self.restore()
        with hosts.together():
            for book in self.books if hosts.is_first() else ():
                book.folder.rewind_metrics(self.env_steps)
            if hosts.is_first() and self.iteration < last:
                self.folder.update_config(steps=config.steps)
        if self.iteration >= last:
            display.say(f"The run already has {self.env_steps:,} steps.")
            return False
        display.say(f"Compiling, to train from step {self.env_steps:,} to {config.steps:,}.")
        if config.is_sweep:
            display.say(f"Steps and speeds are those of each of {len(self.books)} runs.")
        self.state = self.program.start(self.state if resumed else None)

        stride, saved_at, shown = 1, time.monotonic(), False
        # A resumed run may have begun on a machine of another speed.
        steps_before, seconds_before = self.env_steps, self.training_seconds
        with interrupts.deferred() as signals:
            while self.iteration < last:
                reports = self.env_steps // config.report_every
                due = min(self._iterations((reports + 1) * config.report_every), last)
                pace = self._advance(min(self.iteration + stride, due))
                self._end_diverged(self.state.metric_sums, display)
                display.move(self.env_steps)
                if self.iteration == due or not shown:
                    rows = self._report(display, loggers) if self.iteration == due else []
                    row = {"env_steps": self.env_steps, **logbook.typical(rows)}
                    speed = (self.env_steps - steps_before) / (
                        self.training_seconds - seconds_before
                    )
                    display.status(row, steps=config.steps, steps_per_second=speed)
                    shown = True

                overdue = time.monotonic() - saved_at >= config.checkpoint_seconds
                wishes = (
                    np.clip(_SECONDS_PER_CALL * pace, 1, 4 * stride),
                    overdue,
                    max([0, *signals]),
                )
                stride, overdue, stop = hosts.highest(wishes).tolist()
                if stop or overdue or self.iteration == last:
                    self._save(display)
                    saved_at = time.monotonic()
                if stop:
                    display.say(f"Saved at step {self.env_steps:,}.")
                    raise interrupts.STOPS[stop]
        if stop := int(hosts.highest(max([0, *signals]))):  # It came during the last save.
            raise interrupts.STOPS[stop]
        return True

    def fill_in(self, board: Logger) -> None:
        """Gives finished runs the files that they were trained without."""
        with hosts.together():
            for number, params in self._living(self.state.params):
                folder = self.books[number].folder
                if not folder.has_policy():
                    self.folder.upgrade()
                    folder.save_policy(params)
                for row in folder.metrics()[-1:]:
                    board(folder, row)

    def conclude(self) -> Row:
        """Writes the policies and pictures, and then the summaries that vouch for them."""
        with hosts.together():
            for number, params in self._living(self.state.params):
                self.books[number].folder.save_policy(params)
            for _, run in self._evaluated(draw=True):
                run.folder.write_json("summary.json", run.summary | self._times(1))
        if self.config.is_sweep:
            with hosts.together():
                if hosts.is_first():
                    summary = self._of_sweep([book.folder.summary() for book in self.books])
                    curves.draw_sweep(self.folder)
                    self.folder.write_json("summary.json", summary | self._times(len(self.books)))
        return self.folder.summary()

    def revisit(self) -> Run:
        config = self.config
        self.folder.check_config(
            config.as_json(), may_differ=MAY_DIFFER, defaults=config.defaults()
        )
        if not self.restore():
            raise UsageError(f"{self.folder.path} holds no checkpoint yet")
        summaries = [book.folder.summary() for book in self.books]
        for number, run in self._evaluated(draw=config.draw):
            summaries[number] = run.summary
        if config.draw and config.is_sweep and hosts.is_first():
            curves.draw_sweep(self.folder)
        summary = self._of_sweep(summaries) if config.is_sweep else summaries[0]
        print(json.dumps(summary, indent=2))
        return self.result(summary)

    def result(self, summary: Row) -> Run:
        padded = self.config.is_sweep and len(self.state.iteration) > len(self.books)
        state = trees.index(self.state, slice(len(self.books))) if padded else self.state
        return Run(self.folder, state, summary)

    def _living(self, tree: Tree, *, on_host: bool = True) -> Iterator[tuple[int, Tree]]:
        parts = self.program.each(tree, on_host=on_host)
        return ((number, part) for number, part in parts if not self.ended[number])

    def _evaluated(self, *, draw: bool) -> Iterator[tuple[int, Run]]:
        undrawn = set(range(len(self.books) // self.config.num_seeds) if draw else ())
        for number, state in self._living(self.state, on_host=False):
            book, setting = self.books[number], number // self.config.num_seeds
            summary = {
                **self._times(1),
                "episode_return": episodes.mean_return(state.episodes),
                **book.evaluation(self.iteration, state, final=True),
            }
            if book.setup.draw and setting in undrawn:
                book.setup.draw(Run(book.folder, state, summary))
                undrawn.remove(setting)
            yield number, Run(book.folder, state, summary)

    def _times(self, runs: int) -> Row:
        return {
            "env_steps": self.env_steps,
            "wall_seconds": round(self._wall_seconds(), 2),
            "steps_per_second": round(runs * self.env_steps / self.training_seconds, 1),
        }

    def _of_sweep(self, summaries: list[Row]) -> Row:
        runs = {book.folder.path.name: x for book, x in zip(self.books, summaries, strict=True)}
        diverged = [name for name, ended in zip(runs, self.ended, strict=True) if ended]
        scores = logbook.typical([runs[name] for name in runs if name not in diverged])
        times = self._times(len(runs))
        return times | scores | times | {"diverged": diverged, "runs": runs}

    def _iterations(self, env_steps: int) -> int:
        return -(-env_steps // self.program.steps_per_iteration)

    def _wall_seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self.started

    def _furthest(self) -> int:
        counts = [count for _, count in self.program.each(self.state.iteration)]
        return int(hosts.highest(max([0, *counts])))

    def _advance(self, until: int) -> float:
        """Returns the iterations per second."""
        began, before = time.monotonic(), self.iteration
        self.state = self.program.advance(self.state, before, until)
        self.iteration = self._furthest()
        seconds = time.monotonic() - began
        self.training_seconds += seconds
        return (self.iteration - before) / seconds

    def _report(self, display: progress.Display, loggers: list[Logger]) -> list[Row]:
        # The last update can spoil the parameters while its own loss was still finite.
        self._end_diverged({"params": self.state.params}, display)
        evaluations, rows = {}, []
        with hosts.together():
            if any(book.setup.evaluator for book in self.books):
                for number, state in self._living(self.state, on_host=False):
                    book = self.books[number]
                    evaluations[number] = book.evaluation(self.iteration, state, final=False)
            span = self.iteration - self.reported
            for number, (finished, sums) in self._living(
                (self.state.episodes, self.state.metric_sums)
            ):
                found = logbook.report_row(
                    finished, evaluations.get(number, {}), sums, iterations=span
                )
                rows.append({"env_steps": self.env_steps, **found})
                self.books[number].folder.append_metrics(rows[-1])
                for log in loggers:
                    log(self.books[number].folder, rows[-1])
        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), self.state.metric_sums)
        self.state = self.state._replace(metric_sums=self.program.place(zeros))
        self.reported = self.iteration
        return rows

    def _save(self, display: progress.Display) -> None:
        learned = {"params": self.state.params, "agent_state": self.state.agent_state}
        self._end_diverged(learned, display)
        notes = {
            "reported_iteration": self.reported,
            "wall": self._wall_seconds(),
            "training": self.training_seconds,
            "ended": np.flatnonzero(self.ended).tolist(),
        }
        self.folder.save(self.env_steps, self.state, notes)
        self.saved = self.iteration

    def _end_diverged(self, named: dict[str, Any], display: progress.Display) -> None:
        cause = "A loss or a parameter is not finite"
        with hosts.together():
            for number, part in self._living(named):
                if names := ", ".join(logbook.not_finite(part)[:4]):
                    cause = f"{names} became NaN or infinite by step {self.env_steps:,}"
                    self.ended[number], folder = True, self.books[number].folder
                    known = folder.summary()
                    if self.config.is_sweep:
                        display.say(f"{folder.path.name} has diverged: {cause}.")
                        known = self._times(1) | {"episode_return": None}
                    folder.write_json("summary.json", known | {"diverged": cause})
        self.ended = hosts.highest(self.ended).astype(bool)
        if self.ended.all():
            step = self.saved * self.program.steps_per_iteration
            kept = f"The checkpoint of step {step:,} is kept" if step else "No checkpoint was saved"
            raise Diverged(f"{'Every run has diverged' if self.config.is_sweep else cause}. {kept}")
