"""Trains every kind of manager over every kind of worker, with a bonus at either level.

benchmarks/probe.py has the task, and says what each level is given. A score is the share of 256
fresh episodes that open the door, one for each seed. Finished cells are kept in --out, so the
command resumes.
"""

import json
import re
from functools import cache, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import tyro

from benchmarks import launch, probe
from benchmarks.probe import Cell
from intrinsic_control import trees
from intrinsic_control.types import Array, Tree

CONTROLS = [
    Cell("random", "on-policy"),
    Cell("random", "hindsight"),
    Cell("random within the mask", "hindsight"),
    Cell("always the door", "on-policy"),
    Cell("always the door", "hindsight"),
    # This worker is two levels already, and its own subgoals can turn it round.
    Cell("always the door", "hierarchy"),
    Cell("on-policy", "on-policy", untrained="worker"),
    Cell("off-policy", "on-policy", untrained="worker"),
]
UNTRAINED = {"none": None, "top": "manager", "middle": "worker", "bottom": "bottom"}
THREE_LEVELS = {x: Cell("off-policy", "hierarchy", untrained=UNTRAINED[x]) for x in UNTRAINED}


def main(
    seeds: tuple[int, ...] = (3, 4, 5),
    steps: int = 153_600,
    cells: str = "",
    out: Path = Path("runs/matrix"),
) -> None:
    """Prints the tables.

    Args:
        steps: for each cell and seed, and as many again to pretrain the frozen worker.
        cells: train only those in whose names this regular expression is found. A name is like
            "planner over frozen, bonus at worker".
    """
    # The networks are so small that optimizing a program takes longer than running it.
    jax.config.update("jax_disable_most_optimizations", True)
    keys = jax.vmap(jax.random.key)(jnp.array(seeds))
    folder = out / f"{steps} steps, seeds {' '.join(map(str, seeds))}"
    folder.mkdir(parents=True, exist_ok=True)

    def train(cell: Cell, keys: Array) -> tuple[Array, Tree]:
        given = skills() if cell.worker == "frozen" else None
        each_seed = jax.vmap(partial(probe.train, cell=cell, steps=steps))
        return jax.jit(each_seed)(keys, given)

    @cache
    def skills() -> Tree:
        others = jax.vmap(jax.random.fold_in, (0, None))(keys, 1)
        return train(probe.PRETRAINING, others)[1]["worker"]

    def result(cell: Cell) -> dict[str, list]:
        path = folder / f"{cell.name}.json"
        if not path.exists() and re.search(cells, cell.name):
            scores, params = train(cell, keys)
            found = {"success": scores.tolist()}
            if cell.manager == "planner":
                each = (trees.index(params, number) for number in range(len(seeds)))
                found["plans"] = [" → ".join(probe.plan_for_door(own)) for own in each]
            # Renamed once whole, so that a stop leaves no half of a file to resume from.
            (draft := path.with_suffix(".draft")).write_text(json.dumps(found))
            draft.replace(path)
        return json.loads(path.read_text()) if path.exists() else {}

    def success(cell: Cell) -> str:
        return " ".join(f"{score:.2f}" for score in result(cell).get("success", ())) or "–"

    for level, bonus_of in probe.BONUS_OF.items():
        print(f"\nA bonus at the {level}:", ", ".join(f"{x} has {bonus_of[x]}" for x in bonus_of))
        print()
        rows = ([x, *(success(Cell(x, y, level)) for y in probe.WORKERS)] for x in probe.MANAGERS)
        launch.print_table(["manager \\ worker", *probe.WORKERS], rows)
    print()
    plans = [plan for cell in probe.MATRIX for plan in result(cell).get("plans", ())]
    counts = ([plan, str(plans.count(plan))] for plan in sorted(set(plans)))
    launch.print_table(["the planner's plan for the door", "runs"], counts)
    print()
    launch.print_table(["control", "success"], ([cell.name, success(cell)] for cell in CONTROLS))
    print()
    rows = ([label, success(cell)] for label, cell in THREE_LEVELS.items())
    launch.print_table(["untrained level of DQN over PPO over DQN with HER", "success"], rows)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
