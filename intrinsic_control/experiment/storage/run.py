"""A trained run, as the runner hands it to its caller and to pictures."""

from typing import Any, NamedTuple

from intrinsic_control.experiment.storage.run_folder import RunFolder
from intrinsic_control.experiment.training.trainer import TrainState


class Run(NamedTuple):
    """What `run` gives. For a sweep, each leaf of `state` begins with an axis over its runs."""

    folder: RunFolder
    state: TrainState
    summary: dict[str, Any]
