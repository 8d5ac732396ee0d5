"""Charts of what a planning agent has learned. Each returns a Matplotlib figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from intrinsic_control.experiment.analysis.figures import Figure
from intrinsic_control.experiment.analysis.palette import colour
from intrinsic_control.subgoals import Relations

Rows = Sequence[dict[str, Any]]


def competence(rows: Rows, *, mean: str = "competence") -> Figure:
    """Success per task, and its mean, over the rows of `metrics.jsonl`."""
    figure, (axes,) = _panels(1, 6.4)
    steps = _millions(rows, axes)
    for task, name in enumerate(rows[0]["success"]):
        rates = [row["success"][name] for row in rows]
        axes.plot(steps, rates, ".-", color=colour(task), label=plain(name))
    axes.plot(steps, [row["competence"] for row in rows], "k", lw=3, label=mean)
    axes.set(ylabel="success on fresh episodes", ylim=(-0.02, 1.02), title="Success per task")
    _legend(figure, *axes.get_legend_handles_labels())
    return figure


def practice(rows: Rows) -> Figure:
    """The selector's probabilities, and the share of steps that each task took."""
    figure, panels = _panels(2, 5.0)
    names = list(rows[0]["practice_steps"])
    spent = np.diff([list(row["practice_steps"].values()) for row in rows], axis=0, prepend=0)
    paints = [*map(colour, range(len(names)))]
    shares = {
        "Chance that the selector picks a task": [list(row["selection"].values()) for row in rows],
        "Share of the time given to it": spent / spent.sum(axis=1, keepdims=True),
    }
    for axes, (title, values) in zip(panels, shares.items(), strict=True):
        bands = axes.stackplot(_millions(rows, axes), np.transpose(values), colors=paints)
        axes.set(title=title, ylim=(0, 1), xmargin=0)
    _legend(figure, bands[::-1], [*map(plain, names)][::-1])
    return figure


def planner(matrix: np.ndarray, plans: dict[str, list[str]], success: dict[str, float]) -> Figure:
    """The matrix B, and the graph of the greedy plans. Tasks that rarely succeed are grey."""
    figure, (table, graph) = _panels(2, 5.0)
    names = [plain(name) for name in plans]
    figure.colorbar(table.imshow(matrix, cmap="Blues", vmin=0, vmax=1), label="probability")
    for (row, column), value in np.ndenumerate(matrix):
        ink, size = "white" if value > 0.5 else "black", min(10, 60 / len(names))
        table.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink, size=size)
    table.set_xticks(range(len(names) + 1), [*names, "start"], rotation=30)
    table.set_yticks(range(len(names)), names)
    table.set(title="Planner matrix B", xlabel="just before", ylabel="task")

    def box(name: str, place: tuple[float, float], frame: dict[str, Any]) -> Any:
        return graph.text(*place, name, ha="center", va="center", bbox=frame)

    places = {}
    for name, plan in plans.items():
        level = [other for other in plans if len(plans[other]) == len(plan)]
        places[name] = (len(plan), (len(level) - 1) / 2 - level.index(name))
    start = box("start", (0, 0), {"boxstyle": "round", "facecolor": "white"})
    boxes = {
        name: box(
            f"{plain(name)}\n{success[name]:.0%}",
            places[name],
            task_frame(task, works=success[name] >= 0.2),
        )
        for task, name in enumerate(plans)
    }
    for name, plan in plans.items():
        source = boxes[plan[-2]] if len(plan) > 1 else start
        arrow = {"arrowstyle": "-|>", "patchA": source, "patchB": boxes[name], "color": "black"}
        graph.annotate("", places[name], source.get_position(), arrowprops=arrow)
    depth, reach = np.abs(list(places.values())).max(axis=0)
    graph.set(xlim=(-0.5, depth + 0.5), ylim=(-reach - 1, reach + 1))
    graph.set_title("Greedy plans, with each task's success")
    graph.axis("off")
    return figure


def surprise(
    steps: np.ndarray, ratios: dict[str, np.ndarray], switches: dict[str, float]
) -> Figure:
    """Each task's worst prediction error over its limit, along one episode."""
    figure, (axes,) = _panels(1, 7.0)
    for task, (name, values) in enumerate(ratios.items()):
        axes.plot(steps, values, color=colour(task), label=plain(name))
    axes.axhline(1, color="black", ls="--", label="μ + θσ")
    for line, (name, step) in enumerate(switches.items()):
        axes.axvline(step, color="grey", lw=0.5)
        place = step, 0.98 - 0.05 * line
        axes.text(*place, f" {plain(name)}", va="top", transform=axes.get_xaxis_transform())
    axes.set(xlabel="step", ylabel="prediction error / limit", title="Surprise in one episode")
    axes.set_ymargin(0.2)
    _legend(figure, *axes.get_legend_handles_labels())
    return figure


def relations(
    by_task: dict[str, Relations], coordinates: Sequence[str], masks: np.ndarray
) -> Figure:
    """How strongly each pair of coordinates is tied when a task comes under control.

    Pairs outside all the tasks' `masks` cannot move a subgoal, and are left blank.
    """
    matters = np.logical_or.outer(masks.any(axis=0), masks.any(axis=0))
    figure, panels = _panels(len(by_task), 4.8)
    labels = [plain(name) for name in coordinates]
    for axes, (name, fitted) in zip(panels, by_task.items(), strict=True):
        strength = matters * np.sqrt(np.abs(np.triu(fitted.first * fitted.second, 1)))
        image = axes.imshow(strength + strength.T, cmap="Blues", vmin=0)
        figure.colorbar(image, label="√|w¹w²|", shrink=0.7)
        axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7)
        axes.set_yticks(range(len(labels)), labels, fontsize=7)
        axes.set_title(f"Relations that prepare {plain(name)}")
    return figure


def task_frame(task: int, *, works: bool) -> dict[str, Any]:
    """The box round a task's name, in its colour; grey within, unless it `works`."""
    inside = 0.8 + 0.2 * np.array(to_rgb(colour(task))) if works else "lightgrey"
    return {"boxstyle": "round", "facecolor": inside, "edgecolor": colour(task), "linewidth": 1.5}


def _legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    columns = -(-len(labels) // 16)
    figure.set_figwidth(figure.get_figwidth() + 1.5 * (columns - 1))
    figure.legend(handles, labels, loc="outside right upper", ncols=columns, fontsize="small")


def _panels(count: int, width: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(count * width, 4), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _millions(rows: Rows, axes: Axes) -> list[float]:
    axes.set_xlabel("environment steps (millions)")
    return [row["env_steps"] / 1e6 for row in rows]


def plain(name: str) -> str:
    """Keeps Matplotlib from reading a user's name as mathematics, or hiding it from a legend."""
    return name.replace("$", r"\$").replace("_", " ")
