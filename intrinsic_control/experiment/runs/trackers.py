"""Copies a run's reports to TensorBoard, and to Weights & Biases."""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from intrinsic_control._core import checks
from intrinsic_control.experiment.analysis.curves import numbers
from intrinsic_control.experiment.storage import files
from intrinsic_control.experiment.storage.run_folder import RunFolder

Logger = Callable[[RunFolder, dict[str, Any]], None]


@contextmanager
def tensorboard_logger(enabled: bool) -> Iterator[Logger]:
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


@contextmanager
def wandb_logger(project: str, group: str) -> Iterator[Logger]:
    """A `log` for `run`, unless `project` is empty. Each folder is one run there, whose id and
    last step it keeps; W&B's own variables choose the account and the mode."""
    library = checks.extra("wandb") if project else None
    runs: dict[Path, Any] = {}

    def log(folder: RunFolder, row: dict[str, Any]) -> None:
        if library is None:
            return
        rows, file = [row], folder.path / "wandb.json"
        known = json.loads(file.read_bytes()) if file.exists() else {}
        sent = known.setdefault(project, {"id": uuid.uuid4().hex, "env_steps": -1})
        if folder.path not in runs:
            try:
                run = library.init(
                    project=project,
                    group=group,
                    name=folder.path.name,
                    id=sent["id"],
                    resume="allow",
                    reinit="create_new",
                    dir=folder.path,
                    config=folder.description()["config"],
                    allow_val_change=True,
                )
            except library.Error as error:
                raise checks.UsageError(f"W&B refuses: {error}") from error
            runs[folder.path], rows = opened.enter_context(run), folder.metrics()
            run.define_metric("*", step_metric="env_steps")
        for each in rows:
            if each["env_steps"] > sent["env_steps"]:
                runs[folder.path].log(numbers(each))
                sent["env_steps"] = each["env_steps"]
        files.replace(file, json.dumps(known).encode())

    with ExitStack() as opened:
        yield log
