"""Draws the stored runs on Montezuma's Revenge beside the figures of the paper."""

import json
from pathlib import Path

import tyro
from matplotlib.figure import Figure

RESULTS = Path(__file__).with_name("results") / "montezuma"
RUNS = {
    "seed-0": "pixel control, seed 0",
    "seed-106": "pixel control, seed 106",
    "seed-0-beta-1": "no intrinsic reward (β = 1), seed 0",
    "seed-106-beta-1": "no intrinsic reward (β = 1), seed 106",
    "seed-107-feature": "feature control, seed 107",
}
# Millions of steps to 400 points, read from the paper's plots.
PAPER = {"pixel control": 20, "feature control,\ntarget encoder": 37.5, "feature control": 55}


def main(out: Path = Path("montezuma.png")) -> None:
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, label in RUNS.items():
        rows = list(map(json.loads, (RESULTS / f"{name}.jsonl").read_text().splitlines()))
        axes.plot(
            [x["env_steps"] / 1e6 for x in rows], [x["episode_return"] for x in rows], label=label
        )
    axes.plot(list(PAPER.values()), [400] * len(PAPER), "k*", label="the paper reaches 400")
    for (label, steps), height in zip(PAPER.items(), (412, 340, 412), strict=True):
        axes.annotate(label, (steps, height), ha="center", fontsize="small")
    axes.set(xscale="log", xlim=(0.2, 90), ylim=(-10, 450), xlabel="million steps")
    axes.set_ylabel("score of the last 100 games")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="lower right", fontsize="small")
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
