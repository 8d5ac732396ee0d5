"""Learns task graphs with the example's one recipe, in worlds on which it was not tuned.

Stopped runs resume. Each part prints a Markdown table.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro

from benchmarks import launch
from intrinsic_control import checks, envs
from intrinsic_control import task_graphs as tg

PARTS = ("family", "robots", "large")
EXAMPLE = "examples.control_what_you_can"
ROBOTS = {
    "hook": (f"{EXAMPLE} --env=hook --evaluation-episodes=40 --report-every=200000", 400_000),
    "fetch": (
        f"{EXAMPLE} --env=benchmarks/pick_and_place.py:make --evaluation-episodes=40"
        " --report-every=100000",
        200_000,
    ),
    "fetch-ddpg-her": (
        "examples.ddpg_her --env=FetchPickAndPlace-v4 --report-every=100000",
        200_000,
    ),
}


def worst(row: dict[str, Any], truth: dict[str, Any]) -> float:
    """The least success of a task that can be done."""
    return min(row["success"][task] for task in truth if truth[task])


def family(out: Path, worlds: tuple[int, ...], jobs: int) -> None:
    def alike(found: Any, true: Any) -> bool:
        return sorted(map(sorted, found or [])) == sorted(map(sorted, true or []))

    command = f"{EXAMPLE} --env=objects --env-options world={{seed}} --evaluation-episodes=40"
    commands = {"world": f"{command} --report-every=300000"}
    runs = launch.train_all(commands, out=out, seeds=worlds, steps=300_000, jobs=jobs)["world"]
    table = []
    for world, folder in zip(worlds, runs, strict=True):
        rules, summary = envs.object_rules(world), folder.summary()
        truth, found = rules.prerequisites, summary["prerequisites"]
        ways = [x for x in truth.values() if x]
        kinds = sum(any(len(y) > 1 for y in x) for x in ways), sum(len(x) > 1 for x in ways)
        counts = world, len(truth) - 1, len(truth) - len(ways), *kinds
        wrong = [f"{task}: {found[task]}" for task in truth if not alike(found[task], truth[task])]
        actions = "discrete" if rules.discrete else "continuous"
        table.append(
            [
                *map(str, counts),
                actions,
                "; ".join(wrong) or "exact",
                f"{worst(summary, truth):.3f}",
            ]
        )
    header = ["World", "Objects", "Impossible", "AND", "OR", "Actions", "Graph", "Worst success"]
    launch.print_table(header, table)


def robots(out: Path, names: tuple[str, ...], seeds: tuple[int, ...], jobs: int) -> None:
    def rows() -> Iterator[list[str]]:
        for name in names:
            command, steps = ROBOTS[list(ROBOTS)[checks.choice("agents", name, list(ROBOTS))]]
            runs = launch.train_all({name: command}, out=out, seeds=seeds, steps=steps, jobs=jobs)
            for seed, folder in zip(seeds, runs[name], strict=True):
                summary = folder.summary()
                yield [name, str(seed), str(summary["success"]), str(summary.get("prerequisites"))]

    launch.print_table(["Agent", "Seed", "Success", "Prerequisites"], [*rows()])


def large() -> None:
    """Declared graphs in which each task needs two of three earlier ones."""

    def row(count: int) -> list[str]:
        rng, began = np.random.default_rng(0), time.perf_counter()
        needs: dict[str, Any] = {"0": None}
        for task in range(1, count):
            first, *others = map(str, rng.integers(max(task - 20, 0), task, 3))
            needs[str(task)] = tg.all_of(first, tg.any_of(*others))
        graph = tg.TaskGraph(needs)
        length, compiled = int(graph.plan(count - 1).length), time.perf_counter()
        jax.block_until_ready(graph.plan(count - 2))
        again = time.perf_counter() - compiled
        return [str(count), str(length), f"{compiled - began:.2f} s", f"{1e3 * again:.1f} ms"]

    launch.print_table(["Tasks", "Plan's length", "First plan", "Next"], map(row, (200, 500, 2000)))


def main(
    out: Path = Path("runs/graphs"),
    parts: tuple[str, ...] = PARTS,
    worlds: tuple[int, ...] = tuple(range(20)),
    agents: tuple[str, ...] = tuple(ROBOTS),
    seeds: tuple[int, ...] = (0, 1, 2),
    jobs: int = 1,
) -> None:
    """A world's number is also its run's seed."""
    parts = tuple(PARTS[checks.choice("parts", part, PARTS)] for part in parts)
    if "family" in parts:
        family(out / "family", worlds, jobs)
    if "robots" in parts:
        robots(out / "robots", agents, seeds, jobs)
    if "large" in parts:
        large()


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
