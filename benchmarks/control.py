"""Trains SAC, DDPG with HER, HIRO, HAC and PPOC at their defaults, on tasks of envpool's.

Stopped runs resume. Prints a Markdown table of the final evaluations.
"""

from pathlib import Path

import tyro

from benchmarks import launch
from intrinsic_control import checks

# The command, its steps, and the score that counts.
AGENTS = {
    "sac": (
        "sac --env=HalfCheetah-v4 --report-every=25000 --evaluation-episodes=4",
        200_000,
        "episode_return",
    ),
    "ddpg_her": ("ddpg_her --env=FetchPush-v4", 200_000, "success"),
    "hiro": ("hiro --env=PointMaze_UMaze-v3", 100_000, "success"),
    "hac": ("hac --env=PointMaze_UMaze-v3", 150_000, "success"),
    "hac-3": ("hac --env=PointMaze_UMaze-v3 --horizons 30 10", 150_000, "success"),
    "ppoc": ("option_critic --preset=ppoc", 1_000_000, "episode_return"),
    "ppo": ("option_critic --preset=ppoc --num-options=0", 1_000_000, "episode_return"),
}


def main(
    out: Path = Path("runs/control"),
    agents: tuple[str, ...] = tuple(AGENTS),
    seeds: tuple[int, ...] = (0, 1, 2),
    jobs: int = 1,
) -> None:
    table = []
    for asked in agents:
        name = list(AGENTS)[checks.choice("agents", asked, list(AGENTS))]
        command, steps, score = AGENTS[name]
        commands = {name: f"examples.{command}"}
        folders = launch.train_all(commands, out=out, seeds=seeds, steps=steps, jobs=jobs)[name]
        summaries = [folder.summary() for folder in folders]
        scores = " ".join(f"{summary[score]:.2f}" for summary in summaries)
        episodes = str(summaries[0].get("evaluation_episodes", "the last 100 of training"))
        table.append([command, f"{steps:,}", score, scores, episodes])
    launch.print_table(["Command", "Steps", "Score", "Each seed", "Episodes"], table)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
