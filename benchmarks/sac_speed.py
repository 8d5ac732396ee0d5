"""SAC beside Stable-Baselines3, SBX and rejax: updates per second at equal work, and the time
from the start of the process until Pendulum is solved. Nothing is taken from a compilation cache.

The peers need environments of their own: one with `stable-baselines3` and `sbx-rl`, and one with
`rejax` and `gymnax<1`. Give the path of each one's Python.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

from benchmarks import launch
from intrinsic_control.experiment import RunFolder

COLD = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
EXAMPLE = [sys.executable, "-u", str(launch.ROOT / "examples" / "sac.py")]
EQUAL_WORK = "--hidden 256 256 --batch-size=256 --num-envs=1 --unroll-length=1 --updates=1"
SOLVED = -200


def our_rate(out: str, seed: int) -> float:
    flags = f"{EQUAL_WORK} --warmup=0 --steps=1500 --evaluation-episodes=1 --seed={seed}".split()
    subprocess.run([*EXAMPLE, *flags, f"--out={out}"], env=COLD, check=True, capture_output=True)
    return RunFolder(out).summary()["steps_per_second"]


def seconds_to_solve(command: list[str]) -> float:
    began = time.perf_counter()
    with subprocess.Popen(command, env=COLD, stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout or ():
                if " episode_return " in line and float(line.split()[-1]) >= SOLVED:
                    return time.perf_counter() - began
        finally:
            process.kill()
    return float("inf")


def main(sb3_python: Path, rejax_python: Path, seeds: tuple[int, ...] = (0, 1, 2)) -> None:
    pythons = {"sb3": sb3_python, "sbx": sb3_python, "rejax": rejax_python}
    rates: dict[str, list[float]] = {name: [] for name in ("ours", *pythons)}
    times: dict[str, list[float]] = {name: [] for name in rates}
    for seed in seeds:  # The contenders take turns, so that a drifting machine treats all alike.
        with tempfile.TemporaryDirectory() as scratch:
            rates["ours"].append(our_rate(f"{scratch}/rate", seed))
            flags = f"--seed={seed}", "--report-every=500", f"--out={scratch}/solve"
            times["ours"].append(seconds_to_solve([*EXAMPLE, *flags]))
        for peer, python in pythons.items():
            command = [str(python), "-P", str(Path(__file__).with_name("sac_peers.py")), peer]
            rate = subprocess.check_output([*command, "rate", str(seed)], env=COLD)
            rates[peer].append(float(rate.split()[-1]))
            times[peer].append(seconds_to_solve([*command, "solve", str(seed)]))

    def cell(values: list[float], digits: int) -> str:
        each = " ".join(f"{value:.{digits}f}" for value in values)
        return f"**{statistics.median(values):.{digits}f}** ({each})"

    rows = [[name, cell(rates[name], 0), cell(times[name], 1)] for name in rates]
    launch.print_table(["SAC", "Updates/s", "Seconds to solve"], rows)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
