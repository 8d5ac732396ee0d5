"""The agent of examples/achievements.py on Craftax-Classic, beside two others.

All three have the same worker and settings. `flat` is that worker alone, with every weight 1.
`declared` has the manager, but is given the game's rules and so makes no tests. Finished runs are
kept in --out, so the command resumes.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro

from benchmarks import launch
from examples import achievements as example
from intrinsic_control import agents, checks, envs, experiment, options
from intrinsic_control.experiment import RunFolder
from intrinsic_control.task_graphs import Prerequisites
from intrinsic_control.types import Agent

RULES = {
    "place_table": "collect_wood",
    "make_wood_pickaxe": "place_table",
    "make_wood_sword": "place_table",
    "place_plant": "collect_sapling",
    "eat_plant": "place_plant",
    "collect_stone": "make_wood_pickaxe",
    "collect_coal": "make_wood_pickaxe",
    "place_stone": "collect_stone",
    "place_furnace": "collect_stone",
    "make_stone_pickaxe": "collect_stone",
    "make_stone_sword": "collect_stone",
    "collect_iron": "make_stone_pickaxe",
    "make_iron_pickaxe": "collect_iron collect_coal place_furnace",
    "make_iron_sword": "collect_iron collect_coal place_furnace",
    "collect_diamond": "make_iron_pickaxe",
}
"""What each achievement needs directly, by the game's code. The others need nothing."""
OFTEN = 100  # Episodes of training.
Named = Mapping[str, list[list[str]] | None]


def order(graph: Named) -> set[tuple[str, str]]:
    """The pairs (earlier, later) of which every way to the later one passes the earlier."""
    needs: dict[str, set[str]] = {name: set() for name in graph}
    for _ in graph:
        for name, alternatives in graph.items():
            ways = [set(way).union(*(needs[x] for x in way)) for way in alternatives or [[]]]
            needs[name] = set.intersection(*ways)
    return {(earlier, later) for later in needs for earlier in needs[later]}


def true_graph(names: tuple[str, ...]) -> Named:
    return {name: [RULES.get(name, "").split()] for name in names}


def precision_and_recall(graph: Named, among: set[str]) -> tuple[float, float]:
    """Of the `order` of `graph` against the game's, in the pairs that are `among` these."""
    found, true = (
        {pair for pair in order(x) if among.issuperset(pair)}
        for x in (graph, true_graph(tuple(graph)))
    )
    return len(found & true) / max(len(found), 1), len(found & true) / max(len(true), 1)


def declared(config: example.Config, env: envs.AchievementEnv) -> Agent:
    manager = options.achievement_manager(
        len(env.achievements),
        rarity=config.rarity,
        foresight=config.foresight,
        noise=config.noise,
        leave_out=0.0,
        graph=Prerequisites.of(true_graph(env.achievements)),
    )
    worker = example.make_worker(config, env)
    return agents.hierarchy(agents.level(manager, terminate=options.on_achievement), worker)


AGENTS = {"learned": example.make_agent, "flat": example.make_worker, "declared": declared}


@dataclass(frozen=True, kw_only=True)
class Config(example.Config):
    agent: str = "learned"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("agent", list(AGENTS))


def row(name: str, folder: RunFolder) -> list[str]:
    summary = folder.summary()
    cells = [name, f"{summary['achieved']:.1%}", f"{summary['score']:.1f}"]
    cells.append(f"{summary['wall_seconds']:.0f}")
    if "prerequisites" not in summary:
        return [*cells, "", "", ""]
    often = {x for x, count in summary["training_successes"].items() if count >= OFTEN}
    found = precision_and_recall(summary["prerequisites"], often)
    return [*cells, str(len(often)), *(f"{x:.2f}" for x in found)]


def compare(
    agents: tuple[str, ...] = tuple(AGENTS),
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    steps: int = 1_000_000,
    out: Path = Path("runs/craftax"),
    jobs: int = 1,
) -> None:
    names = [list(AGENTS)[checks.choice("agents", x, list(AGENTS))] for x in agents]
    commands = {name: f"benchmarks.achievements train --agent {name}" for name in names}
    runs = launch.train_all(commands, out=out.resolve(), seeds=seeds, steps=steps, jobs=jobs)
    launch.print_table(
        ["Run", "Achieved", "Score", "Seconds", "Got often", "Precision", "Recall"],
        (row(x.path.name, x) for name in names for x in runs[name]),
    )
    summaries = [[x.summary() for x in runs[name]] for name in names]
    table = {x: [[y[x] for y in group] for group in summaries] for x in ("achieved", "score")}
    for x in summaries[0][0]["achievements"]:
        table[x] = [[y["achievements"][x] for y in group] for group in summaries]
    launch.print_table(
        ["Mean", *names], ([x, *(f"{np.mean(y):.3f}" for y in table[x])] for x in table)
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["train"]:  # One run, with the example's flags.
        del sys.argv[1]
        experiment.command_line(lambda config: example.main(config, AGENTS[config.agent]), Config)
    else:
        tyro.cli(compare, description=__doc__)
