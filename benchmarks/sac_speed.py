"""SAC beside Stable-Baselines3, SBX and rejax: updates per second at equal work, and the time
from the start of the process until a task is solved. No compilation cache is used.

The peers need environments of their own: one with `stable-baselines3`, `sbx-rl` and
`gymnasium[mujoco]`, and one with `rejax` and `gymnax<1`. Give the path of each one's Python.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tyro

from benchmarks import launch
from intrinsic_control.experiment import RunFolder

COLD = launch.variables(JAX_COMPILATION_CACHE_DIR="")
EXAMPLE = [sys.executable, "-u", str(launch.ROOT / "examples" / "sac.py")]
EQUAL_WORK = "--hidden 256 256 --batch-size=256 --num-envs=1 --unroll-length=1 --updates=1"
SOLVED = {"Pendulum-v1": -200, "InvertedDoublePendulum-v4": 9000, "Reacher-v4": -5}


def our_rate(out: str, seed: int, precision: str) -> float:
    flags = f"{EQUAL_WORK} --warmup=0 --steps=1500 --evaluation-episodes=1 --seed={seed}".split()
    flags += [f"--precision={precision}", f"--out={out}/{precision}"]
    subprocess.run([*EXAMPLE, *flags], env=COLD, check=True, capture_output=True)
    return RunFolder(f"{out}/{precision}").summary()["steps_per_second"]


def seconds_to_solve(command: list[str], score: float, patience: float) -> float:
    """Infinite if it takes longer than `patience`."""
    began = time.perf_counter()
    with subprocess.Popen(command, env=COLD, stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout or ():
                found, seconds = (
                    re.search(r"episode_return (\S+)", line),
                    time.perf_counter() - began,
                )
                if found and float(found[1]) >= score:
                    return seconds
                if seconds > patience:
                    return float("inf")
        finally:
            process.kill()
    raise subprocess.CalledProcessError(process.returncode, command)


def main(
    sb3_python: Path,
    rejax_python: Path,
    seeds: tuple[int, ...] = (0, 1, 2),
    parts: tuple[str, ...] = ("rate", *SOLVED),
    peers: tuple[str, ...] = ("sb3", "sbx", "rejax"),
    patience: float = 400.0,
) -> None:
    """`parts` are "rate" and the tasks. A run is given up after `patience` seconds."""
    pythons = {"sb3": sb3_python, "sbx": sb3_python, "rejax": rejax_python}
    pythons = {name: pythons[name] for name in peers}

    def peer(name: str, *words: object) -> list[str]:
        script = Path(__file__).with_name("sac_peers.py")
        return list(map(str, [pythons[name], "-P", script, name, *words]))

    def rates(seed: int, out: str) -> Iterator[tuple[str, float]]:
        for precision in "float32", "mixed":
            yield f"ours, {precision}", our_rate(out, seed, precision)
        for name in pythons:
            printed = subprocess.check_output(peer(name, "rate", seed, "Pendulum-v1"), env=COLD)
            yield name, float(printed.split()[-1])

    def times(task: str, seed: int, out: str) -> Iterator[tuple[str, float]]:
        pendulum = task == "Pendulum-v1"  # rejax has no MuJoCo.
        flags = f"--env={task}", f"--seed={seed}", "--steps=1e7", f"--out={out}"
        commands = {"ours": [*EXAMPLE, *flags, f"--report-every={500 if pendulum else 2000}"]}
        commands |= {x: peer(x, "solve", seed, task) for x in pythons if pendulum or x != "rejax"}
        for name, command in commands.items():
            yield name, seconds_to_solve(command, SOLVED[task], patience)

    for part in parts:
        found: dict[str, list[float]] = {}
        for seed in seeds:  # The contenders take turns, as the speed of a machine drifts.
            with tempfile.TemporaryDirectory() as out:
                for name, value in rates(seed, out) if part == "rate" else times(part, seed, out):
                    print(f"{part}, seed {seed}, {name}: {value:.1f}", file=sys.stderr)
                    found.setdefault(name, []).append(value)
        rows = [
            [name, f"**{statistics.median(xs):.0f}** ({' '.join(f'{x:.0f}' for x in xs)})"]
            for name, xs in found.items()
        ]
        launch.print_table(["SAC", "Updates/s" if part == "rate" else f"Seconds, {part}"], rows)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
