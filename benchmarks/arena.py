"""Trains Control What You Can, its oracle and its ablations, and compares them.

Stopped runs resume. Prints a Markdown table, and draws `arena.png` in --out.
"""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

from benchmarks import launch
from intrinsic_control.experiment import RunFolder

VARIANTS = {
    "full": "",
    "shuffled": "--shuffle-seed={seed}",
    "attention": "--generator=attention",
    "poster": "--planner=poster",
    "oracle": "--oracle",
    "no-surprise": "--no-surprise",
    "uniform-selector": "--uniform-selector",
    "random-subgoals": "--random-subgoals",
}
TRUE_PLANS = {"heavy": ["locomotion", "tool", "heavy"], "fifty": ["locomotion", "fifty"]}


def table_row(variant: str, folders: list[RunFolder]) -> list[str]:
    summaries = [folder.summary() for folder in folders]
    scores = [summary["competence"] for summary in summaries]
    arrivals = sorted(
        next((row["env_steps"] for row in folder.metrics() if row["competence"] >= 0.62), np.inf)
        for folder in folders
    )
    arrival = np.median(arrivals)
    right = sum(
        all(summary["plans"][task] == plan for task, plan in TRUE_PLANS.items())
        for summary in summaries
    )
    return [
        variant,
        f"**{np.median(scores):.3f}**",
        " ".join(f"{score:.3f}" for score in scores),
        f"{arrival / 1e6:.2f}M" if np.isfinite(arrival) else "not reached",
        " ".join(
            f"{np.median([summary['success'][task] for summary in summaries]):.2f}"
            for task in ("locomotion", "tool", "heavy", "fifty", "random")
        ),
        f"{right}/{len(folders)}",
        " ".join(
            f"{np.median([summary['selection'][task] for summary in summaries]):.2f}"
            for task in ("fifty", "random")
        ),
    ]


def curves(runs: dict[str, list[RunFolder]]) -> Figure:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for variant, folders in runs.items():
        steps = [row["env_steps"] for row in folders[0].metrics()]
        scores = [[row["competence"] for row in folder.metrics()] for folder in folders]
        launch.band(axes, steps, scores, variant)
    axes.set(ylabel="competence", ylim=(0, 0.75))
    axes.set_title("Median, worst and best seed")
    figure.legend(loc="outside right upper")
    return figure


def main(
    out: Path = Path("runs/arena"),
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    variants: tuple[str, ...] = tuple(VARIANTS),
    steps: int = 250_000,
    jobs: int = 1,
) -> None:
    commands = {name: f"benchmarks.ablations {VARIANTS[name]}" for name in variants}
    runs = launch.train_all(commands, out=out, seeds=seeds, steps=steps, jobs=jobs)
    header = ["Agent", "Median", "Each seed", "Steps to 0.62", "Success by task", "Plans", "Chosen"]
    launch.print_table(header, [table_row(variant, folders) for variant, folders in runs.items()])
    curves(runs).savefig(out / "arena.png", dpi=100)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
