"""Option-Critic, h-DQN, FeUdal Networks, skills and options of variable length, beside flat agents.

Finished runs are kept in --out, so the command resumes. The part `cost` needs an idle machine.
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

from benchmarks import launch
from intrinsic_control import checks, experiment
from intrinsic_control.experiment import RunFolder

MOVE = 200_000
ROOMS = f"option_critic --env-options move_goal_after={MOVE} --report-every 5000 --num-seeds 10"
MEMORY = "feudal --env-options memory_length=10 --steps 150000 --num-seeds 5"
FOLLOW = "feudal --env KeyDoor --horizon 5 --width 64 --epsilon 0.1 --worker-discount 0.9"
FOLLOW += " --learning-rate 1e-3 --steps 400000 --num-seeds 5"
LENGTHS = "feature_control --env KeyDoor --control pixel --width 64 --learning-rate 1e-3"
LENGTHS += " --steps 600000 --num-seeds 5"
FLAT = {"option_critic": "--num-options 0", "feudal": "--flat", "feature_control": "--agent flat"}


def train(out: Path, command: str) -> RunFolder:
    script, *flags = command.split()
    if not RunFolder(out).summary():
        launch.watch([sys.executable, "-m", f"examples.{script}", *flags, f"--out={out}"])
    return RunFolder(out)


def show(label: str, folder: RunFolder, *fields: str) -> None:
    for field in fields:
        print(f"{label}, {field}:", *(f"{run.summary()[field]:.3g}" for run in folder.runs()))


def rooms(out: Path) -> None:
    arms = {
        "Option-Critic": ROOMS,
        "flat": f"{ROOMS} --num-options 0 --learning-rate 0.01",
        "flat, more entropy": f"{ROOMS} --num-options 0 --entropy-weight 0.006",
    }
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, command in arms.items():
        folder = train(out / name, command)
        steps, ended = np.array(
            [
                [(row["env_steps"], row["episodes"]) for row in run.metrics()]
                for run in folder.runs()
            ]
        ).transpose(2, 0, 1)
        lengths = np.diff(steps, prepend=0) / np.maximum(np.diff(ended, prepend=0), 1)
        launch.band(axes, steps[0], lengths, name)
        for low, high in [(0, 40_000), (160_000, MOVE), (MOVE, 240_000), (360_000, 400_000)]:
            inside = (low < steps[0] - 1000) & (steps[0] - 1000 < high)
            each = inside.sum() / (1 / lengths[:, inside]).sum(1)
            ends = "[{:.1f}, {:.1f}]".format(*experiment.bootstrap_interval(each))
            print(
                f"{name}, steps from {low:,}: {experiment.interquartile_mean(each):.1f}",
                ends,
            )
    show("Option-Critic", RunFolder(out / "Option-Critic"), "option_length", "options_used")
    axes.set(yscale="log", ylabel="steps to the goal")
    axes.legend()
    figure.savefig(out / "four_rooms.png", dpi=100)


def chain(out: Path) -> None:
    show("h-DQN", train(out / "h_dqn", "h_dqn --num-seeds 5"), "episode_return")
    show("flat", train(out / "flat", "h_dqn --num-seeds 5 --flat"), "episode_return")


def feudal(out: Path) -> None:
    show("MemoryChain", train(out / "memory", MEMORY), "episode_return")
    fields = "episode_return", "following", "following_shuffled", "obeying", "obeying_shuffled"
    show(
        "KeyDoor, α 0.03 then 0.2",
        train(out / "follow", f"{FOLLOW} --sweep alpha=0.03,0.2"),
        *fields,
    )


def lengths(out: Path) -> None:
    for name, flags in {"fixed": "", "variable": "--threshold 0.5"}.items():
        folder = train(out / name, f"{LENGTHS} {flags}")
        show(name, folder, "episode_return")
        means = (np.mean([row["episode_return"] for row in run.metrics()]) for run in folder.runs())
        print(f"{name}, mean over training:", *(f"{mean:.2f}" for mean in means))


def treasure(out: Path) -> None:
    show("treasure", train(out, "treasure --num-seeds 5"), "episode_return")


def skills(out: Path) -> None:
    for learner in ("ppo", "sac"):
        folder = train(out / learner, f"skills --learner {learner} --num-seeds 5")
        show(f"DIAYN with {learner}", folder, "skill_accuracy")
        managers = (RunFolder(next(run.path.glob("manager_*"))) for run in folder.runs())
        print("its manager, success:", *(f"{x.summary()['success']:.3g}" for x in managers))


def cost(out: Path, repeats: int = 2) -> None:
    for script, flat in FLAT.items():
        rates: dict[str, list[float]] = {"": [], flat: []}
        for flags in [*rates] * repeats:
            with tempfile.TemporaryDirectory() as scratch:
                command = f"{script} --env MsPacman-v5 --num-envs 32 --steps 12800 {flags}"
                rates[flags].append(train(Path(scratch), command).summary()["steps_per_second"])
        own, plain = map(statistics.mean, rates.values())
        print(f"{script}: {own:,.0f} steps/s against {plain:,.0f}, a cost of {1 - own / plain:.0%}")


PARTS: dict[str, Callable[[Path], None]] = {
    part.__name__: part for part in (rooms, chain, feudal, lengths, treasure, skills, cost)
}


def main(parts: tuple[str, ...] = tuple(PARTS), out: Path = Path("runs/hierarchies")) -> None:
    for asked in parts:
        name = list(PARTS)[checks.choice("parts", asked, list(PARTS))]
        PARTS[name](out.resolve() / name)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
