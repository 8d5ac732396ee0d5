"""Trains Control What You Can, its oracle and its ablations, and compares them.

Stopped runs resume. Prints a Markdown table, and draws `arena.png` in --out.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

from intrinsic_control.experiment import RunFolder

EXAMPLE = Path(__file__).parents[1] / "examples" / "control_what_you_can.py"
VARIANTS = {
    "full": "",
    "shuffled": "--shuffle-seed={seed}",
    "oracle": "--oracle",
    "no-surprise": "--no-surprise",
    "uniform-selector": "--uniform-selector",
    "random-subgoals": "--random-subgoals",
}
TRUE_PLANS = {"heavy": ["locomotion", "tool", "heavy"], "fifty": ["locomotion", "fifty"]}


def table_row(variant: str, folders: list[RunFolder]) -> str:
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
    cells = [
        variant,
        f"**{np.median(scores):.3f}**",
        " ".join(f"{score:.3f}" for score in scores),
        f"{arrival / 1e6:.2f}M" if np.isfinite(arrival) else "not reached",
        " ".join(
            f"{np.median([summary['success'][task] for summary in summaries]):.2f}"
            for task in ("locomotion", "tool", "heavy", "fifty", "random")
        ),
        f"{right}/{len(folders)}",
        f"{np.median([summary['selection']['random'] for summary in summaries]):.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def curves(runs: dict[str, list[RunFolder]]) -> Figure:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for variant, folders in runs.items():
        steps = [row["env_steps"] / 1e6 for row in folders[0].metrics()]
        scores = [[row["competence"] for row in folder.metrics()] for folder in folders]
        low, middle, high = np.quantile(scores, [0, 0.5, 1], axis=0)
        (line,) = axes.plot(steps, middle, label=variant)
        axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.12, lw=0)
    axes.set(xlabel="arena steps (millions)", ylabel="competence", ylim=(0, 0.75))
    axes.set_title("Median, worst and best seed")
    figure.legend(loc="outside right upper")
    return figure


def main(
    out: Path = Path("runs/arena"),
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    variants: tuple[str, ...] = tuple(VARIANTS),
    steps: int = 800_000,
    jobs: int = 1,
) -> None:
    def train(variant: str, seed: int) -> RunFolder:
        folder = RunFolder(out / f"{variant}-{seed}")
        if folder.summary().get("env_steps", 0) < steps:
            flags = f"--seed={seed} --steps={steps} {VARIANTS[variant].format(seed=seed)}".split()
            # Seeds of one variant run the same compiled programs.
            environment = {"JAX_COMPILATION_CACHE_DIR": str(out / "compiled"), **os.environ}
            command = [sys.executable, str(EXAMPLE), f"--out={folder.path}", *flags]
            subprocess.run(command, env=environment, check=True)
        return folder

    with ThreadPoolExecutor(jobs) as pool:
        pending = {name: [pool.submit(train, name, seed) for seed in seeds] for name in variants}
        runs = {name: [job.result() for job in group] for name, group in pending.items()}
    print("| Agent | Median | Each seed | Steps to 0.62 | Success by task | Plans | Random |")
    print("|---" * 7 + "|")
    print("\n".join(table_row(variant, folders) for variant, folders in runs.items()))
    curves(runs).savefig(out / "arena.png", dpi=100)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
