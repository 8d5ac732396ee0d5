"""Makes Ctrl-C and a scheduler's SIGTERM stop a run promptly, and lose none of its work."""

import logging
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn


class Terminated(KeyboardInterrupt):
    """The process was asked to end, as it is before a machine is preempted."""


STOPS: dict[int, type[KeyboardInterrupt]] = {
    signal.SIGINT: KeyboardInterrupt,
    signal.SIGTERM: Terminated,
}
IN_COMMAND = ContextVar("IN_COMMAND", default=False)
"""Whether Ctrl-C is meant to end the process, as it is not in a notebook."""
_ECHO_SECONDS = 1.0  # A launcher passes on a signal that its child has also had.
_DEAF_SECONDS = 1.0
_LAST_SECONDS = 3.0  # For a save, after a second signal.


class Signals:
    """A signal raises its exception at once, except where it is `held`.

    Python hears no signal while XLA compiles or computes, so a thread listens as well. If the
    process is meant to end, that thread saves and ends it.
    """

    def __init__(self, farewell: Callable[[], str]) -> None:
        self.received = 0
        self._farewell, self._received_at = farewell, 0.0
        self._held = self._raised = False
        self._rescue: Callable[[], None] | None = None
        self._turn = threading.Lock()
        self._may_end = set(STOPS) if IN_COMMAND.get() else {signal.SIGTERM}

    @contextmanager
    def held(self) -> Iterator[None]:
        """For work that must not be torn. The block may look at `received`."""
        with self._mode(held=True, rescue=None):
            yield
        if not self._held:
            self._raise_if_received()

    @contextmanager
    def prompt(self, rescue: Callable[[], None]) -> Iterator[None]:
        """For long work inside `held`. If that cannot be broken off, `rescue` saves beside it."""
        with self._mode(held=False, rescue=rescue):
            self._raise_if_received()
            yield

    @contextmanager
    def _mode(self, *, held: bool, rescue: Callable[[], None] | None) -> Iterator[None]:
        before = self._held, self._rescue
        try:
            with self._turn:
                self._held, self._rescue = held, rescue
            yield
        finally:
            with self._turn:
                self._held, self._rescue = before

    def _raise_if_received(self) -> None:
        if self.received:
            self._raised = True
            raise STOPS[self.received]

    def _hear(self, number: int, _: Any) -> None:
        if not self.received:
            self.received, self._received_at = number, time.monotonic()
        again = time.monotonic() - self._received_at > _ECHO_SECONDS
        if (again and number not in self._may_end) or not (self._held or self._raised):
            self._raise_if_received()

    def _listen(self, line: socket.socket) -> None:
        number, first_at, deadline = 0, 0.0, float("inf")
        while True:
            if select.select([line], [], [], 0.1 if number else None)[0]:
                if not (heard := line.recv(1)):
                    return
                if heard[0] in self._may_end and not number:
                    number, first_at = heard[0], time.monotonic()
                elif heard[0] in self._may_end and time.monotonic() - first_at > _ECHO_SECONDS:
                    deadline = min(deadline, time.monotonic() + _LAST_SECONDS)
            if time.monotonic() > deadline:
                self._end(number)
            if number and time.monotonic() - first_at > _DEAF_SECONDS:
                with self._turn:  # If the main thread wakes now, it must not save as well.
                    if not (self._held or self.received):
                        self._rescue_and_end(number)

    def _rescue_and_end(self, number: int) -> NoReturn:
        try:
            if self._rescue:
                self._rescue()
        except Exception as error:
            print(f"error: {error}", file=sys.stderr)
        self._end(number)

    def _end(self, number: int) -> NoReturn:
        try:
            print(f"Stopped. {self._farewell()}".strip(), file=sys.stderr, flush=True)
            sys.stdout.flush()
        finally:
            os._exit(128 + number)


@contextmanager
def watching(farewell: Callable[[], str]) -> Iterator[Signals]:
    """`farewell` says what is left of the work. It becomes a note of any exception."""
    signals = Signals(farewell)
    try:
        with _installed(signals):
            try:
                yield signals
            except Exception as error:
                if signals._raised:  # Raised in a simulator's callback, it comes wrapped.
                    raise STOPS[signals.received] from error
                raise
    except (Exception, KeyboardInterrupt) as error:
        if note := farewell():
            error.add_note(note)
        raise


def notes(error: BaseException) -> list[str]:
    """Those of one line, which leaves out JAX's advice on tracebacks."""
    return [note for note in getattr(error, "__notes__", ()) if "\n" not in note]


def exit_for(stop: KeyboardInterrupt) -> NoReturn:
    """Ends a command. Python's own exit would wait for a compilation that is under way."""
    print("Stopped.", *notes(stop), file=sys.stderr, flush=True)
    status = 128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
    stacks = [*map(traceback.walk_stack, sys._current_frames().values())]
    stacks.append(traceback.walk_tb(stop.__traceback__))
    modules = {x.f_globals.get("__name__") for stack in stacks for x, _ in stack}
    if modules & {"jax._src.compiler", "intrinsic_control.experiment.training.precompiled"}:
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


@contextmanager
def _installed(signals: Signals) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    line, bell = socket.socketpair()
    bell.setblocking(False)
    listener = threading.Thread(target=signals._listen, args=(line,), daemon=True)
    listener.start()
    other_bell = signal.set_wakeup_fd(bell.fileno())
    before = {number: signal.signal(number, signals._hear) for number in STOPS}

    def is_fault(_: logging.LogRecord) -> bool:
        return not signals._raised

    callbacks = logging.getLogger("jax._src.callback")  # It would print a stop's traceback.
    callbacks.addFilter(is_fault)
    try:
        yield
    finally:
        callbacks.removeFilter(is_fault)
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        signal.set_wakeup_fd(other_bell)
        bell.shutdown(socket.SHUT_WR)  # A forked child may hold it open.
        listener.join()
        bell.close()
        line.close()
