"""The command `python -m intrinsic_control.report FOLDER...`."""

import sys
from pathlib import Path

import tyro

from intrinsic_control import experiment
from intrinsic_control._core import checks
from intrinsic_control.experiment.analysis.curves import curve_files


def main(
    folders: tuple[Path, ...],
    /,
    metric: str = "episode_return",
    out: Path = Path("curves"),
    labels: tuple[str, ...] = (),
    title: str = "",
    xlabel: str = "environment steps",
    ylabel: str | None = None,
    size: tuple[float, float] = (7.0, 4.0),
) -> None:
    """Compares runs by their interquartile means over seeds.

    Args:
        folders: of runs or of sweeps.
        metric: a field of metrics.jsonl; a nested one is named like success/heavy.
        out: the table and the figure are saved as OUT.csv and OUT.png, which must not exist.
            With an ending such as .pdf, .svg or .csv, it is the name of that file.
        labels: for the legend, one for each group, in the order of the folders.
        size: width and height in inches.
    """
    try:
        checks.count(**{"the number of folders": len(folders)})
        if taken := [file for file in curve_files(out) if file.exists()]:
            raise checks.UsageError(f"{taken[0]} exists; remove it, or give another --out")
        points = experiment.learning_curves(folders, metric=metric)
        experiment.save_curves(
            points, out, labels=labels, title=title, xlabel=xlabel, ylabel=ylabel, size=size
        )
    except (checks.UsageError, OSError) as error:
        sys.exit(f"error: {error}")
    for point in {point.group: point for point in points}.values():
        score = f"{point.iqm:.4g} [{point.low:.4g}, {point.high:.4g}]"
        print(f"{point.group}: {score} over {point.runs} runs at {point.env_steps:,} steps")


if __name__ == "__main__":
    tyro.cli(main)
