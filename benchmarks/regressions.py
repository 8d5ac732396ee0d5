"""Times the examples of this checkout and of another, such as a release's, side by side.

Each gets one core, and they swap cores at each turn. It needs Linux and an idle machine.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tyro

from benchmarks import launch
from intrinsic_control import checks

WORK = {
    "arena": "control_what_you_can --steps 400000 --evaluation-episodes 1",
    "robot": "control_what_you_can --env hook --steps 30000 --evaluation-episodes 1",
    "pong": "feature_control --env Pong-v5 --steps 19200",
    "key-door": "feature_control --env KeyDoor --width 64 --control pixel --steps 100000",
    "rnd": "curious_ppo --bonus rnd --weight 0.01 --epochs 4 --steps 500000",
    "sac": "sac --steps 12000 --evaluation-episodes 1",
    "ddpg-her": "ddpg_her --env FetchReach-v4 --steps 6000 --evaluation-episodes 1",
    "hiro": "hiro --steps 20000 --evaluation-episodes 1",
    "h-dqn": "h_dqn --steps 600000",
    "option-critic": "option_critic --steps 2000000",
    "feudal": "feudal --steps 100000",
    "treasure": "treasure --steps 600000",
}


def measure(root: Path, command: str, core: int) -> tuple[float, float]:
    """Steps/s of training, and the seconds of the whole process."""
    script, *flags = command.split()
    file = root.resolve() / "examples" / f"{script}.py"
    if "prerequisites" in file.read_text("utf-8"):  # The same agent as before there was a choice.
        flags.append("--planner=poster")
    variables = launch.variables(PYTHONPATH=str(root.resolve()), JAX_COMPILATION_CACHE_DIR="")
    with tempfile.TemporaryDirectory() as out:
        flags += [f"--out={out}", f"--report-every={10**9}"]
        pinned, began = ["taskset", "-c", str(core), sys.executable], time.perf_counter()
        subprocess.run([*pinned, file, *flags], env=variables, capture_output=True, check=True)
        summary = json.loads(Path(out, "summary.json").read_bytes())
    return summary["steps_per_second"], time.perf_counter() - began


def main(other: Path, only: tuple[str, ...] = tuple(WORK), turns: int = 3) -> None:
    """Prints the medians over `turns`."""
    cores = sorted(os.sched_getaffinity(0))
    checks.count(2, **{"the number of cores": len(cores)})

    def row(name: str) -> list[str]:
        command = WORK[list(WORK)[checks.choice("only", name, list(WORK))]]
        with ThreadPoolExecutor(2) as pool:
            found = [
                [
                    *pool.map(
                        measure,
                        (other, launch.ROOT),
                        [command] * 2,
                        (cores[n % 2], cores[1 - n % 2]),
                    )
                ]
                for n in range(turns)
            ]
        (old, waited), (new, waits) = (
            map(statistics.median, zip(*own, strict=True)) for own in zip(*found, strict=True)
        )
        speeds = f"{old:,.0f}", f"{new:,.0f}", f"{new / old:.2f}"
        return [name, *speeds, f"{waited:.0f} s", f"{waits:.0f} s"]

    header = ["Work", "Other, steps/s", "This", "Ratio", "Other, whole process", "This"]
    launch.print_table(header, map(row, only))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
