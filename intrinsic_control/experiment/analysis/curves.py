"""Learning curves over seeds, from run folders, as a table and as a figure."""

import csv
import io
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax

from intrinsic_control._core import checks
from intrinsic_control.experiment.analysis import palette, statistics
from intrinsic_control.experiment.storage import files
from intrinsic_control.experiment.storage.run_folder import RunFolder
from intrinsic_control.experiment.storage.settings import MAY_DIFFER

if TYPE_CHECKING:  # It stays in quotes below, as `inspect.signature` would evaluate it.
    from intrinsic_control.experiment.analysis.figures import Figure

Folder = str | Path | RunFolder
_FIGURES = ".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".webp"


class Point(NamedTuple):
    """One row of the table; `pandas.DataFrame` takes a list of them."""

    group: str
    metric: str
    env_steps: int
    iqm: float
    low: float
    high: float
    """With `low`, the 95% bootstrap interval of the interquartile mean."""
    runs: int
    """That have a value at this step."""
    diverged: int
    """Of all the group's runs. They count until they diverge."""


def learning_curves(
    folders: Iterable[Folder] | Mapping[str, Iterable[Folder]], *, metric: str = "episode_return"
) -> list[Point]:
    """The curve of each group of runs. A nested `metric` is named like "success/heavy".

    Runs form a group if they differ only in their seed, and its name is what sets it apart. A
    mapping from names to folders gives the groups instead. A sweep stands for all its runs.
    """
    if isinstance(folders, Mapping):
        groups = {str(name): _runs(group) for name, group in folders.items()}
    else:
        groups = _grouped(_runs(folders))
    points = []
    for name, runs in groups.items():
        scores, known = defaultdict(list), set[str]()
        for row in (row for run in runs for row in run.metrics()):
            known |= (values := numbers(row)).keys()
            if metric in values:
                scores[row["env_steps"]].append(values[metric])
        if known and not scores and metric != "episode_return":
            raise checks.UsageError(f"{name} has no {metric!r}; it has {', '.join(sorted(known))}")
        diverged = sum("diverged" in run.summary() for run in runs)
        for step, found in sorted(scores.items()):
            middle, ends = (
                statistics.interquartile_mean(found),
                statistics.bootstrap_interval(found),
            )
            points.append(Point(name, metric, step, middle, *ends, len(found), diverged))
    return points


def plot_curves(
    points: list[Point],
    *,
    labels: Sequence[str] = (),
    title: str = "",
    xlabel: str = "environment steps",
    ylabel: str | None = None,
    size: tuple[float, float] | None = None,
) -> "Figure":  # noqa: UP037
    """Each group's interquartile mean, within its interval. `labels` replace the legend's, in the
    order of the groups, and `size` is in inches."""
    from matplotlib.ticker import EngFormatter  # Slow to import.

    from intrinsic_control.experiment.analysis.figures import Figure

    groups = list(dict.fromkeys(point.group for point in points))
    if len(labels) not in (0, len(groups)):
        raise checks.UsageError(f"give a label for each of these: {'; '.join(groups)}")
    checks.in_range(1, 50, size=size or 1)
    figure = Figure(figsize=size or (7, 4), layout="constrained")
    axes, lines, names = figure.subplots(), [], []
    for number, group in enumerate(groups):
        own, colour = [point for point in points if point.group == group], palette.colour(number)
        steps, middle, low, high, runs, diverged = zip(*(point[2:] for point in own), strict=True)
        lines += axes.plot(steps, middle, color=colour, marker="o" if len(own) == 1 else None)
        axes.fill_between(steps, low, high, color=colour, alpha=0.18, lw=0)
        if len(own) == 1:
            axes.vlines(steps, low, high, color=colour)
        lost = f", {diverged[0]} diverged" if diverged[0] else ""
        names.append(f"{group} (n = {max(runs)}{lost})")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_title(title, parse_math=False)
    axes.set_xlabel(xlabel, parse_math=False)
    if points:
        gap = "\n" if figure.get_figheight() < 3.5 else " "
        ylabel = f"{points[0].metric}:{gap}IQM and 95% interval" if ylabel is None else ylabel
        axes.set_ylabel(ylabel, parse_math=False)
        outside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        place = outside if len(groups) > 6 else {}
        for text in axes.legend(lines, labels or names, fontsize="small", **place).get_texts():
            text.set_parse_math(False)
    return figure


def save_curves(points: list[Point], stem: str | Path, **style: Any) -> None:
    """Writes `stem`.csv and `stem`.png. One such as fig.pdf or fig.csv names that file. `style`
    goes to `plot_curves`."""
    table, figure = curve_files(stem)

    def as_text(cell: Any) -> Any:
        # A spreadsheet would take it for a formula.
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in [*"=+-@"] else cell

    text, picture = io.StringIO(), io.BytesIO()
    csv.writer(text).writerows([Point._fields, *(map(as_text, point) for point in points)])
    plot_curves(points, **style).savefig(picture, format=figure.suffix[1:].lower(), dpi=110)
    with files.writing(table):
        table.parent.mkdir(parents=True, exist_ok=True)
    files.replace(table, text.getvalue().encode())
    files.replace(figure, picture.getvalue())


def curve_files(stem: str | Path) -> tuple[Path, Path]:
    """Where `save_curves` puts the table and the figure."""
    path = files.local(stem)
    if path.suffix.lower() == ".csv":
        return path, path.with_suffix(".png")
    if path.suffix.lower() in _FIGURES:
        return path.with_suffix(".csv"), path
    return Path(f"{path}.csv"), Path(f"{path}.png")


def draw_curves(
    folder: RunFolder, ending: str = "png", size: tuple[float, float] | None = None
) -> Path:
    """Leaves in the folder of a run or a sweep the curves of its foremost score."""
    each = [{name for row in run.metrics() for name in numbers(row)} for run in folder.runs()]
    known = set.intersection(*filter(None, each)) if any(each) else set()
    metric = next((name for name in ("competence", "success") if name in known), "episode_return")
    figure = folder.path / f"curves.{ending}"
    save_curves(learning_curves([folder], metric=metric), figure, size=size)
    return figure


def numbers(row: dict[str, Any]) -> dict[str, float]:
    """The scalars of a row of metrics, with nested names joined by slashes."""
    leaves = jax.tree.leaves_with_path(row, is_leaf=lambda leaf: isinstance(leaf, list))
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in leaves
        if isinstance(leaf, int | float)
    }


def _runs(folders: Iterable[Folder] | Folder) -> list[RunFolder]:
    given = [folders] if isinstance(folders, Folder) else folders
    opened = (x if isinstance(x, RunFolder) else RunFolder(x) for x in given)
    return list({run.path: run for folder in opened for run in folder.runs()}.values())


def _grouped(runs: list[RunFolder]) -> dict[str, list[RunFolder]]:
    by_settings: dict[str, dict[int, RunFolder]] = defaultdict(dict)
    for run in runs:
        config = {"num_seeds": 1, "sweep": [], "env_options": [], **run.description()["config"]}
        own = {name: config[name] for name in config.keys() - MAY_DIFFER - {"seed"}}
        twin = by_settings[json.dumps(own, sort_keys=True)].setdefault(config["seed"], run)
        if twin is not run:
            raise checks.UsageError(
                f"{twin.path} and {run.path} have the same settings and seed; name the groups"
            )
    settings = [json.loads(text) for text in by_settings]
    shared = sorted(set.intersection(*map(set, settings)) if settings else ())
    differing = [name for name in shared if any(x[name] != settings[0][name] for x in settings)]
    names = [", ".join(f"{name}={own[name]}" for name in differing) for own in settings]
    groups = [list(group.values()) for group in by_settings.values()]
    if len(set(names)) < len(names) or len(differing) not in (1, 2, 3):
        names = _by_place(groups)
    return dict(zip(names, groups, strict=True))


def _by_place(groups: list[list[RunFolder]]) -> list[str]:
    """Names each group by its first folder, without the part of the path that all share."""
    firsts = [group[0] for group in groups]
    places = [run.path.parent if "slot" in run.description() else run.path for run in firsts]
    top = os.path.commonpath([place.parent for place in places]) if places else ""
    if len(set(places)) < len(places):
        places = [run.path for run in firsts]
    names = (place.relative_to(top).as_posix() for place in places)
    return [name.encode(errors="backslashreplace").decode() for name in names]
