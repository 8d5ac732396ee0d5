"""Copies a run's reports to TensorBoard's event files."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from intrinsic_control._core import checks
from intrinsic_control.experiment.analysis.curves import numbers
from intrinsic_control.experiment.storage.run_folder import RunFolder


@contextmanager
def tensorboard_logger(enabled: bool) -> Iterator[Callable[[RunFolder, dict[str, Any]], None]]:
    """A `log` for `run`, which writes to the folder `tensorboard` of each run."""
    library = checks.extra("tensorboardX") if enabled else None
    writers: dict[Path, Any] = {}

    def log(folder: RunFolder, row: dict[str, Any]) -> None:
        if library is None:
            return
        rows = [row]
        if folder.path not in writers:
            # All is written anew, so that the events are those of metrics.jsonl after any resume.
            writer = library.SummaryWriter(str(folder.path / "tensorboard"), purge_step=0)
            writers[folder.path], rows = opened.enter_context(writer), folder.metrics()
        for each in rows:
            for name, value in numbers(each).items():
                writers[folder.path].add_scalar(name, value, each["env_steps"])
        writers[folder.path].flush()

    with ExitStack() as opened:
        yield log
