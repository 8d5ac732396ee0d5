"""A trained run, as the runner hands it to its caller and to pictures."""

from typing import Any, NamedTuple

from intrinsic_control.experiment.storage.run_folder import RunFolder
from intrinsic_control.experiment.training.trainer import TrainState


class _Fields(NamedTuple):
    folder: RunFolder
    state: TrainState
    summary: dict[str, Any]


class Run(_Fields):
    """What `run` gives: its `folder`, `state` and `summary`. For a sweep, each leaf of `state`
    begins with an axis over its runs."""

    figure_format: str = "png"
    figure_size: tuple[float, float] | None = None

    def save_figure(self, name: str, figure: Any) -> None:
        """Puts a Matplotlib figure in the folder, as `--figure-format` and `--figure-size` ask."""
        if self.figure_size:
            figure.set_size_inches(self.figure_size)
        figure.savefig(self.folder.path / f"{name}.{self.figure_format}", dpi=110)
