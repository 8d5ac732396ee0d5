"""Evaluators and pictures whose programs compile while the run trains."""

import threading
from collections.abc import Callable
from contextlib import suppress

from intrinsic_control.experiment.training.trainer import TrainState


class Precompiled[**Inputs, Result]:
    """`function`, with a way to compile what it calls from the shapes of a state."""

    def __init__(
        self, function: Callable[Inputs, Result], compile_for: Callable[[TrainState], object]
    ) -> None:
        self._function, self._compile_for = function, compile_for
        self._compiling = threading.Lock()

    def __call__(self, *inputs: Inputs.args, **named: Inputs.kwargs) -> Result:
        with self._compiling:  # Else both threads would compile the same program.
            pass
        return self._function(*inputs, **named)

    def compile_for(self, shapes: TrainState) -> None:
        """Any thread may call it. A failure is left for the call itself to raise."""
        with self._compiling, suppress(Exception):
            self._compile_for(shapes)
