"""Alternates training with reports and checkpoints."""

import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from intrinsic_control.experiment.runs import interrupts, logbook, progress, warm_start
from intrinsic_control.experiment.runs.logbook import Row
from intrinsic_control.experiment.runs.session import Session
from intrinsic_control.experiment.runs.trackers import Logger
from intrinsic_control.experiment.storage import hosts
from intrinsic_control.experiment.training.episodes import INFO
from intrinsic_control.experiment.training.evaluation import CUT
from intrinsic_control.experiment.training.precompiled import Precompiled

_SECONDS_PER_CALL = 0.5  # How long Ctrl-C and the progress bar wait for the device.


@dataclass(frozen=True)
class Loop:
    session: Session
    signals: interrupts.Signals
    display: progress.Display
    trackers: list[Logger]
    log: Logger | None

    def train(self, steps: int) -> None:
        """Goes on from the session's state, or if it has none from the start."""
        session, display, setup = self.session, self.display, self.session.books[0].setup
        display.say(f"Compiling, to train from step {session.env_steps:,} to {steps:,}.")
        if session.config.is_sweep:
            display.say(f"Steps and speeds are those of each of {len(session.books)} runs.")
        self.make_up_report()
        with hosts.together():
            saved, inherited = (session.state, {}) if session.saved else (None, self._inherited())
            evaluator = partial(self._precompile, setup.evaluator)
            session.state = session.program.start(saved, inherited, evaluator)
        if steps == session.config.steps:
            threading.Thread(target=self._precompile, args=[setup.draw]).start()
        with self.signals.held():
            self._iterate(steps)

    def make_up_report(self) -> None:
        """Writes the report that a stop or a failed evaluator has cut off."""
        if self.session.owes_report:
            with self.signals.held():
                self.session.begin_writing(self.session.env_steps - 1)
                self._report()

    def _precompile(self, function: object) -> None:
        if isinstance(function, Precompiled) and jax.process_count() == 1:
            function.compile_for(self.session.program.one_state)

    def _inherited(self) -> dict[str, np.ndarray]:
        session, config = self.session, self.session.config
        if config.init_from is None:
            return {}
        like, policy = session.program.one_state, session.books[0].setup.agent.policy
        arrays, remarks = warm_start.fitting(config, like, policy)
        self.display.say("\n".join(remarks))
        return arrays

    def _iterate(self, steps: int) -> None:
        session, display, config = self.session, self.display, self.session.config
        iterations = session.program.iterations
        last, stride, saved_at, first = iterations(steps), 1, time.monotonic(), True
        # A resumed run may have begun on a machine of another speed.
        steps_before, seconds_before = session.env_steps, session.training_seconds
        while session.iteration < last:
            reports = session.env_steps // config.report_every
            due = min(iterations((reports + 1) * config.report_every), last)
            pace = session.advance(min(session.iteration + stride, due))
            if first:  # Only now, so that a start that fails leaves the folder as it was.
                session.begin_writing(steps_before)
            session.end_diverged(session.state.metric_sums, display)
            display.move(session.env_steps)
            if session.iteration == due or first:
                rows = self._report() if session.iteration == due else []
                row = {"env_steps": session.env_steps, **logbook.typical(rows)}
                row[CUT] = sum(each.get(CUT, 0) for each in rows)
                seconds = session.training_seconds - seconds_before
                speed = (session.env_steps - steps_before) / seconds
                display.status(row, steps=config.steps, steps_per_second=speed)
                first = False

            overdue = time.monotonic() - saved_at >= config.checkpoint_seconds
            wanted = np.clip(_SECONDS_PER_CALL * pace, 1, 4 * stride)
            stride, overdue, stop = hosts.highest((wanted, overdue, self.signals.received)).tolist()
            if stop or overdue or session.iteration == last:
                session.save(display)
                saved_at = time.monotonic()
            if stop:
                raise interrupts.STOPS[stop]
        if stop := int(hosts.highest(self.signals.received)):  # It came during the last save.
            raise interrupts.STOPS[stop]

    def _report(self) -> list[Row]:
        """Whatever goes wrong in it, what has been trained is saved."""
        session = self.session
        # The last update can spoil the parameters while its own loss was still finite.
        session.end_diverged({"params": session.state.params}, self.display)
        session.owes_report = True
        try:
            with hosts.together():
                rows = self._write_rows(self._evaluations())
        except Exception, KeyboardInterrupt:
            self._save()
            raise
        sums = session.state.metric_sums
        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), sums)
        session.state = session.state._replace(metric_sums=session.program.place(zeros))
        session.reported, session.owes_report = session.iteration, False
        return rows

    def _evaluations(self) -> dict[int, Row]:
        session = self.session
        if not any(book.setup.evaluator for book in session.books):
            return {}
        # One of several processes cannot save alone.
        with self.signals.prompt(self._save) if jax.process_count() == 1 else nullcontext():
            return {
                number: session.books[number].evaluation(session.iteration, state, final=False)
                for number, state in session.living(session.state, on_host=False)
            }

    def _write_rows(self, evaluations: dict[int, Row]) -> list[Row]:
        session, state, rows = self.session, self.session.state, []
        span = session.iteration - session.reported
        on_host = session.env.episode_info() if session.env.episode_info else []
        for number, (finished, sums) in session.living((state.episodes, state.metric_sums)):
            found = logbook.report_row(finished, evaluations.get(number, {}), sums, iterations=span)
            told = on_host[number] if on_host else {}
            found |= {INFO + name: x for name, x in told.items() if INFO + name not in found}
            rows.append({"env_steps": session.env_steps, **found})
            session.books[number].folder.append_metrics(rows[-1])
            for log in filter(None, [*self.trackers, self.log]):
                log(session.books[number].folder, rows[-1])
        return rows

    def _save(self) -> None:
        self.session.save(self.display)
