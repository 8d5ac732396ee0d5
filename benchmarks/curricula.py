"""The steps until every possible task succeeds 90% of the time, among distractors.

It compares the default selector with uniform choice, and with an oracle that is uniform over the
possible tasks. A run ends once it is there; stopped runs resume.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro

from benchmarks import ablations, launch
from intrinsic_control import checks
from intrinsic_control.experiment import RunFolder

SELECTORS = {"progress": "", "uniform": "--uniform-selector", "oracle": "--oracle-selector"}


class World(NamedTuple):
    flags: str
    report_every: int
    steps: int


def world(name: str, distractors: int) -> World:
    """A run's seed is also the number of its world of the family, which has four other objects."""
    sizes = f"objects={distractors + 4} distractors={distractors}"
    worlds = {
        "hook": World(f"--env=hook --distractors={distractors}", 40_000, 1_000_000),
        "objects": World(f"--env=objects --env-options world={{seed}} {sizes}", 6400, 192_000),
    }
    return [*worlds.values()][checks.choice("env", name, [*worlds])]


def arrival(folder: RunFolder) -> float:
    if not (rows := folder.metrics()):
        return np.inf
    config = folder.description()["config"]
    possible = ablations.possible(rows[0]["success"], config["env"], config["env_options"])
    there = (row["env_steps"] for row in rows if min(row["success"][x] for x in possible) >= 0.9)
    return next(there, np.inf)


def main(
    env: str = "hook",
    distractors: int = 8,
    selectors: tuple[str, ...] = tuple(SELECTORS),
    seeds: tuple[int, ...] = (3, 4, 5),
    out: Path = Path("runs/curricula"),
    jobs: int = 1,
) -> None:
    flags, report_every, steps = world(env, distractors)
    command = f"benchmarks.ablations {flags} --report-every={report_every} --evaluation-episodes=20"
    names = [[*SELECTORS][checks.choice("selectors", x, [*SELECTORS])] for x in selectors]
    runs = launch.train_all(
        {name: f"{command} {SELECTORS[name]}" for name in names},
        out=out / f"{env.lower()}-{distractors}",
        seeds=seeds,
        steps=steps,
        jobs=jobs,
        enough=lambda folder: arrival(folder) < np.inf,
    )
    found = {name: [*map(arrival, folders)] for name, folders in runs.items()}
    launch.print_table(
        ["Selector", "Median steps", "Each seed"],
        ([x, f"{np.median(y):,.0f}", " ".join(f"{z:,.0f}" for z in y)] for x, y in found.items()),
    )


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
