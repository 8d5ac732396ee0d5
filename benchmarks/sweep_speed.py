"""PPO over many seeds beside rejax, at equal networks and update counts, and the cost per seed.

rejax needs an environment of its own, with `gymnax<1`; give the path of its Python. It is timed
as its manual has it, `jit(vmap(...))`, and with `pmap` over a CPU device for each core.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import tyro

from benchmarks import launch
from intrinsic_control._core.devices import usable_cores
from intrinsic_control.experiment import RunFolder

WORK = {
    "CartPole-v1": {"num_envs": 8, "unroll_length": 128, "epochs": 4, "minibatches": 4},
    "Breakout-MinAtar": {"num_envs": 32, "unroll_length": 128, "epochs": 4, "minibatches": 8},
}
STEPS = {"CartPole-v1": 20_480, "Breakout-MinAtar": 8192}


def ours(env: str, seeds: int, steps: int) -> tuple[float, float]:
    """The example script, which also standardizes observations. Gives steps/s and megabytes."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in WORK[env].items()]
    flags += [f"--env=gymnax:{env}", "--bonus=none", f"--num-seeds={seeds}", f"--steps={steps}"]
    flags += ["--entropy-weight=0.02", "--log-barrier-weight=None"]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "examples.curious_ppo", *flags, f"--out={out}"]
        megabytes = launch.watch(command, JAX_COMPILATION_CACHE_DIR="").megabytes
        return RunFolder(out).summary()["steps_per_second"], megabytes


def rejax(python: Path, env: str, devices: int) -> float:
    iterations = STEPS[env] // (WORK[env]["num_envs"] * WORK[env]["unroll_length"])
    settings = {"env": env, "seeds": 32, "devices": devices, "iterations": iterations, **WORK[env]}
    script = str(Path(__file__).with_name("rejax_ppo.py"))
    return float(launch.watch([str(python), "-P", script, json.dumps(settings)]).lines[-1][1])


def main(rejax_python: Path | None = None, repeats: int = 1) -> None:
    rows = []
    for env in WORK if rejax_python else ():
        assert rejax_python
        turns = [
            (
                ours(env, 32, STEPS[env])[0],
                *(rejax(rejax_python, env, n) for n in (1, usable_cores())),
            )
            for _ in range(repeats)
        ]
        own, *peers = map(statistics.median, zip(*turns, strict=True))
        rows.append([env, f"{own:,.0f}", *(f"{x:,.0f} ({own / x:.1f}x)" for x in peers)])
    launch.print_table(["32 seeds, steps/s", "Ours", "rejax", "rejax with `pmap`"], rows)

    rows = []
    for seeds, steps in [(1, 409_600), (8, 51_200), (8, 409_600), (64, 51_200)]:
        rate, megabytes = ours("CartPole-v1", seeds, steps)
        rows.append([str(seeds), f"{steps:,}", f"{1e6 / rate:.1f}", f"{megabytes:,.0f}"])
    launch.print_table(["Seeds", "Steps each", "Seconds per seed and 1M steps", "Peak MB"], rows)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
