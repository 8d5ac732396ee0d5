"""Runs training scripts into run folders, and draws bands over seeds."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from intrinsic_control.experiment import RunFolder
from intrinsic_control.types import ArrayLike

ROOT = Path(__file__).parents[1]


def train_all(
    commands: dict[str, str],
    *,
    out: Path,
    seeds: tuple[int, ...],
    steps: int,
    jobs: int,
    enough: Callable[[RunFolder], bool] = lambda folder: False,
) -> dict[str, list[RunFolder]]:
    """Runs each "module --flags" for each seed, unless that is done; stopped runs resume. A run is
    stopped early once it has done `enough`."""

    def train(name: str, seed: int) -> RunFolder:
        folder = RunFolder(out / f"{name}-{seed}")
        if folder.summary().get("env_steps", 0) >= steps or enough(folder):
            return folder
        flags = f"{commands[name].format(seed=seed)} --seed={seed} --steps={steps}".split()
        command = [sys.executable, "-m", *flags, f"--out={folder.path}"]
        # The seeds of one agent run the same compiled programs.
        cache = {"JAX_COMPILATION_CACHE_DIR": str(out.resolve() / "compiled")}
        with subprocess.Popen(command, env={**cache, **os.environ}, cwd=ROOT) as process:
            while process.poll() is None:
                if enough(folder):
                    process.terminate()
                    return folder
                time.sleep(0.5)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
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


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for cells in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(cells)} |", flush=True)


class Watched(NamedTuple):
    lines: list[tuple[float, str]]
    """What the command printed, each line with the seconds since its start."""
    seconds: float
    megabytes: float
    """Its peak resident memory."""


def variables(**more: str) -> dict[str, str]:
    return {**os.environ, "PYTHONUNBUFFERED": "1", **more}


def checkpoint_notes(run: Path) -> dict[str, float]:
    """The steps and the training seconds of a run's only checkpoint."""
    (notes,) = run.glob("checkpoints/*/notes/metadata")
    return {"steps": int(notes.parts[-3]), **json.loads(notes.read_bytes())}


def watch(command: list[str], **more: str) -> Watched:
    """Runs a command in the checkout, with `more` environment variables. It must succeed."""
    began = time.perf_counter()
    with subprocess.Popen(
        command, cwd=ROOT, env=variables(**more), stdout=subprocess.PIPE, text=True
    ) as process:
        lines = [(time.perf_counter() - began, line.strip()) for line in process.stdout or ()]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Watched(lines, time.perf_counter() - began, usage.ru_maxrss / 1024)
