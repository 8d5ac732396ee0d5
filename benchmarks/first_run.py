"""The README's first run, pictures included and with nothing cached, beside another commit's."""

import statistics
import subprocess
import sys
import tempfile

import tyro

from benchmarks import launch


def main(commit: str = "70fd20d", turns: int = 3) -> None:
    """The default `commit` is release 0.2.0. Both run in this Python environment."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["git", "clone", "-q", launch.ROOT, f"{scratch}/old"], check=True)
        subprocess.run(["git", "-C", f"{scratch}/old", "checkout", "-q", commit], check=True)
        trees = {"today": str(launch.ROOT), commit: f"{scratch}/old"}
        seconds: dict[str, list[float]] = {name: [] for name in trees}
        for turn in range(turns):
            for number, (name, tree) in enumerate(trees.items()):
                run = f"{scratch}/{turn}-{number}"
                command = [
                    sys.executable,
                    f"{tree}/examples/control_what_you_can.py",
                    f"--out={run}",
                ]
                watched = launch.watch(
                    command, PYTHONPATH=tree, JAX_COMPILATION_CACHE_DIR=f"{run}c"
                )
                seconds[name].append(watched.seconds)
                print(f"{name}: {watched.seconds:.0f} s", file=sys.stderr)
    rows = [[name, f"{statistics.median(each):.0f}"] for name, each in seconds.items()]
    launch.print_table(["Code", "Seconds"], rows)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
