"""Runs training scripts into run folders, and draws bands over seeds."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from intrinsic_control.experiment import RunFolder
from intrinsic_control.types import ArrayLike

ROOT = Path(__file__).parents[1]


def train_all(
    commands: dict[str, str], *, out: Path, seeds: tuple[int, ...], steps: int, jobs: int
) -> dict[str, list[RunFolder]]:
    """Runs each "module --flags" for each seed, unless that is done; stopped runs resume."""

    def train(name: str, seed: int) -> RunFolder:
        folder = RunFolder(out / f"{name}-{seed}")
        if folder.summary().get("env_steps", 0) < steps:
            command = f"{commands[name].format(seed=seed)} --seed={seed} --steps={steps}".split()
            # The seeds of one agent run the same compiled programs.
            cache = {"JAX_COMPILATION_CACHE_DIR": str(out.resolve() / "compiled")}
            subprocess.run(
                [sys.executable, "-m", *command, f"--out={folder.path}"],
                env={**cache, **os.environ},
                cwd=ROOT,
                check=True,
            )
        return folder

    with ThreadPoolExecutor(jobs) as pool:
        pending = {name: [pool.submit(train, name, seed) for seed in seeds] for name in commands}
        return {name: [job.result() for job in group] for name, group in pending.items()}


def band(axes: Axes, steps: ArrayLike, scores: ArrayLike, label: str) -> None:
    """The median of `scores` [seeds, steps], between the worst seed and the best."""
    millions = np.divide(steps, 1e6)
    low, middle, high = np.quantile(scores, [0, 0.5, 1], axis=0)
    (line,) = axes.plot(millions, middle, label=label)
    axes.fill_between(millions, low, high, color=line.get_color(), alpha=0.12, lw=0)
    axes.set_xlabel("environment steps (millions)")


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
