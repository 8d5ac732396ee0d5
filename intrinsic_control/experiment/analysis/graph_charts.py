"""Draws an AND/OR graph of prerequisites."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from intrinsic_control.experiment.analysis.figures import Figure
from intrinsic_control.experiment.analysis.planning_charts import plain, task_frame
from intrinsic_control.task_graphs.prerequisites import Alternatives

Graph = Mapping[str, Alternatives]
_AND, _OR = "#0072b2", "#d55e00"


def prerequisites(
    graph: Graph, success: Mapping[str, float], confidence: np.ndarray | None = None
) -> Figure:
    """The graph of a summary, with each task's success; beside it, the `confidence` [K, K] in each
    edge. Unknown tasks are grey, in a row below."""
    depths = _depths(graph)
    tallest = np.bincount([*depths.values(), 0]).max()
    sizes = [1.8 + 0.36 * max(len(graph), 7)] if confidence is not None else []
    sizes.append(2.0 * max(max(depths.values(), default=0) + 1, 2.5))
    height = max(4, 1.5 + 0.65 * tallest, *sizes[:-1])
    figure = Figure(figsize=(sum(sizes), height), layout="constrained")
    panels = figure.subplots(1, len(sizes), width_ratios=sizes, squeeze=False)[0]
    if confidence is not None:
        _table(panels[0], [*map(plain, graph)], confidence)
    _graph(panels[-1], graph, depths, success)
    return figure


def _table(axes: Axes, names: list[str], confidence: np.ndarray) -> None:
    axes.figure.colorbar(axes.imshow(confidence, cmap="Blues", vmin=0, vmax=1), shrink=0.6)
    for row, column in np.argwhere(confidence > 0).tolist():
        value = confidence[row, column]
        colour = "white" if value > 0.6 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, size=7)
    axes.set_xticks(range(len(names)), names, rotation=60, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(title="Confidence in each edge", xlabel="needs", ylabel="task")


def _graph(axes: Axes, graph: Graph, depths: dict[str, int], success: Mapping[str, float]) -> None:
    places: dict[str, tuple[float, float]] = {}
    for depth in sorted(set(depths.values())):
        column = [name for name in depths if depths[name] == depth]
        column.sort(
            key=lambda x: np.mean([places[y][1] for y in _members(graph[x]) if y in places] or 0)
        )
        # Columns are staggered, so that a long edge does not run behind a task.
        middle = (len(column) - 1) / 2 + 0.2 * (depth % 2)
        places |= {name: (depth, row - middle) for row, name in enumerate(column)}
    width, reach = np.abs([*places.values(), (1.5, 0.5)]).max(axis=0)
    unknown, across = [name for name in graph if name not in depths], int(2 * width) + 1
    for number, name in enumerate(unknown):
        places[name] = number % across / 2, -reach - 1.1 - 0.8 * (number // across)

    def node(label: str, place: Any, frame: dict[str, Any], **style: Any) -> Any:
        x, y = place
        return axes.text(x, y, label, ha="center", va="center", bbox=frame, zorder=3, **style)

    def link(source: Any, target: Any, colour: str) -> None:
        arrow = {"arrowstyle": "-|>", "patchA": source, "patchB": target, "color": colour}
        axes.annotate("", target.get_position(), source.get_position(), arrowprops=arrow)

    boxes = {
        name: node(
            f"{plain(name)}\n{success[name]:.0%}",
            place,
            task_frame([*graph].index(name), works=name in depths),
            size=8,
        )
        for name, place in places.items()
    }
    for name in depths:
        ways, (x, y), target, colour = graph[name] or [], places[name], boxes[name], "black"
        if len(ways) > 1:
            x, colour = x - 0.33, _OR
            target = node("OR", (x, y), {"boxstyle": "circle", "fc": _OR}, color="white", size=6)
            link(target, boxes[name], _OR)
        for number, way in enumerate(ways):
            if len(way) > 1:
                place = (
                    min(x - 0.2, places[name][0] - 0.36),
                    y + 0.35 * (number - (len(ways) - 1) / 2),
                )
                gate = node("AND", place, {"boxstyle": "square", "fc": _AND}, color="white", size=6)
                for member in way:
                    link(boxes[member], gate, _AND)
                link(gate, target, _AND)
            elif way:
                link(boxes[way[0]], target, colour)
    lowest = min(y for _, y in places.values())
    axes.set(xlim=(-0.35, width + 0.35), ylim=(lowest - 0.6, reach + 0.6))
    axes.set_title("Prerequisites, and each task's success")
    axes.axis("off")


def _members(ways: Alternatives) -> set[str]:
    return set().union(*ways or ())


def _depths(graph: Graph) -> dict[str, int]:
    """Each known task lies beyond all its members, as far as cycles allow."""
    depths: dict[str, int] = {}
    waiting = {name: _members(ways) for name, ways in graph.items() if ways}
    while waiting:
        name = min(waiting, key=lambda x: len(waiting[x] - depths.keys()))
        depths[name] = 1 + max((depths.get(x, -1) for x in waiting.pop(name)), default=-1)
    return depths
