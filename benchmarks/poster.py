"""Redraws the two comparisons of the Control What You Can poster, at equal step budgets.

Stopped runs resume. Prints a Markdown table for each environment, and draws it in --out.
"""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

from benchmarks import launch
from intrinsic_control import checks
from intrinsic_control.experiment import RunFolder

REPORTS = {
    "arena": "--env=arena --evaluation-episodes=40 --report-every=50000",
    "hook": "--env=hook --evaluation-episodes=40 --report-every=100000",
}
# The settings of the planning agent's worker, which every baseline gets as well.
WORKER = {
    "arena": "--action-repeat=16 --num-envs=8 --hidden 64 64 --unroll-length=10 --updates=80"
    " --capacity=100000 --no-greedy",
    "hook": "--action-repeat=2 --num-envs=16 --hidden 128 128 --unroll-length=5 --updates=20"
    " --capacity=200000",
}
SHARED = "--progress-reward --batch-size=128 --target-step=0.02 --warmup=0"
ENTROPY = {"arena": 0.35, "hook": 0.0}
HIRO = {
    "arena": "--goal-coordinates 0 1 --reach=4 --manager-updates=16",
    "hook": "--goal-coordinates 0 1 2 --reach=0.2 --manager-updates=4",
}


def commands(env: str) -> dict[str, str]:
    flat = f"{REPORTS[env]} {WORKER[env]} {SHARED}"
    sac = f"examples.sac {flat} --discount=0.92 --entropy-per-dimension={ENTROPY[env]}"
    return {
        "cwyc": f"examples.control_what_you_can {REPORTS[env]} --planner=poster",
        "oracle": f"benchmarks.ablations {REPORTS[env]} --planner=poster --oracle",
        "hiro": f"examples.hiro {flat} {HIRO[env]} --horizon=5 --discount=0.8",
        "icm-s": f"{sac} --bonus=surprise",
        "icm-e": f"{sac} --bonus=error",
        "sac": sac,
        "ddpg-her": f"examples.ddpg_her {flat} --discount=0.92 --action-penalty=0.1",
        "lone-worker": f"benchmarks.lone_worker {REPORTS[env]}",
    }


def compare(runs: dict[str, list[RunFolder]], steps: int, picture: Path) -> None:
    """Competence, and success per task, in the reports up to `steps`."""
    figure, table = Figure(figsize=(12, 6), layout="constrained"), []
    tasks = list(next(iter(runs.values()))[0].summary()["success"])
    panels = [
        figure.add_subplot(2, -(-(1 + len(tasks)) // 2), 1 + i) for i in range(1 + len(tasks))
    ]
    for agent, folders in runs.items():
        times = [row["env_steps"] for row in folders[0].metrics()]
        times = times[: np.searchsorted(times, steps) + 1]
        scores = np.array(
            [
                [[row["competence"], *map(row["success"].get, tasks)] for row in folder.metrics()][
                    : len(times)
                ]
                for folder in folders
            ]
        )
        for column, axes in enumerate(panels):
            launch.band(axes, times, scores[..., column], agent)
        medians = [f"{x:.2f}" for x in np.median(scores[:, -1], axis=0)]
        table.append([agent, *medians, " ".join(f"{x:.2f}" for x in scores[:, -1, 0])])
    for title, axes in zip(["competence", *tasks], panels, strict=True):
        axes.set(title=title, ylim=(-0.02, 1.02))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(picture, dpi=80)
    launch.print_table(["Agent", "Competence", *tasks, "Each seed's competence"], table)


def main(
    out: Path = Path("runs/poster"),
    envs: tuple[str, ...] = tuple(REPORTS),
    agents: tuple[str, ...] = tuple(commands("hook")),
    seeds: tuple[int, ...] = (0, 1, 2),
    steps: int = 300_000,
    jobs: int = 1,
) -> None:
    for asked in envs:
        env = list(REPORTS)[checks.choice("envs", asked, list(REPORTS))]
        known = list(commands(env).items())
        chosen = dict(known[checks.choice("agents", name, list(dict(known)))] for name in agents)
        runs = launch.train_all(chosen, out=out / env, seeds=seeds, steps=steps, jobs=jobs)
        compare(runs, steps, out / f"poster_{env}.png")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
