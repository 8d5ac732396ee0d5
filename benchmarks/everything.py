"""Times the components and the agents through each interface, at the usual size and at ten times
that. It needs an idle machine. The part `peers` takes the Pythons that `sac_speed` describes."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import psutil
import tyro

from benchmarks import cases, launch, loops
from intrinsic_control import bonuses, checks, interop
from intrinsic_control.types import Box, Discrete

PARTS = ("functions", "bonuses", "loops", "examples", "large-examples", "peers")
# Each script's flags, and then those for a larger task that it was not tuned on.
EXAMPLES = {
    "control_what_you_can": ("", "--num-seeds 10"),
    "feature_control": ("", "--env Seaquest-v5 --num-envs 320"),
    "curious_ppo": (
        "--bonus rnd --epochs 4",
        "--bonus rnd --epochs 4 --env Freeway-MinAtar --num-envs 320",
    ),
    "sac": ("", "--env Hopper-v4 --num-envs 80"),
    "ddpg_her": ("", "--env FetchSlide-v4 --num-envs 80"),
    "hiro": ("", "--num-envs 80 --horizon 100"),
    "option_critic": ("", "--num-envs 160 --num-options 40"),
    "feudal": ("", "--num-envs 160 --horizon 100"),
    "h_dqn": ("", "--num-envs 80 --env-options length=60"),
    "treasure": ("", "--num-seeds 10"),
    "hac": ("", "--num-envs 80 --horizons 30 10"),
    "skills": ("", "--num-envs 160 --num-skills 80"),
    "achievements": ("", "--num-envs 320"),
}


def duration(seconds: float) -> str:
    return (
        f"{1e3 * seconds:,.1f} ms"
        if seconds >= 1e-3
        else f"{1e6 * seconds:.{seconds < 1e-5:d}f} µs"
    )


def interfaces(
    function: Callable[..., Any], given: tuple[Any, ...], numpy: float | None = None
) -> list[str]:
    """NumPy in, eager, jit, vmap per item, compilation, and scratch memory."""
    on_host, args = jax.device_get(given), jax.tree.map(jnp.asarray, given)
    began = time.perf_counter()
    program = jax.jit(function).lower(*args).compile()
    compiling, jitted = time.perf_counter() - began, loops.seconds(program, *args)
    # Large cases get a smaller batch, so that no call takes more than a moment.
    items = 64 if jitted < 3e-4 else 2
    batch = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (items, *leaf.shape)), args)
    mapped = loops.seconds(jax.jit(jax.vmap(function)), *batch) / items
    calls = (
        numpy or loops.seconds(function, *on_host),
        loops.seconds(function, *args),
        jitted,
        mapped,
    )
    scratch: Any = program.memory_analysis()
    return [
        *map(duration, calls),
        f"{compiling:.1f} s",
        f"{scratch.temp_size_in_bytes / 1e3:,.0f} kB",
    ]


def of_bonus(name: str, scale: int) -> list[str]:
    bonus, steps = bonuses.make(name, Discrete(2)), cases.rollout(scale)
    held = interop.NumpyBonus(bonus, Box((17,)), Discrete(2), num_envs=8 * scale)
    arrays = steps.obs, steps.action, steps.next_obs, steps.done
    numpy = loops.seconds(lambda: (held.score(*arrays), held.update(*arrays)))

    def both(key: Any, state: Any, steps: Any) -> Any:
        return bonus.score(state, steps), bonus.update(key, state, steps)

    return interfaces(both, (cases.KEY, bonus.init(jax.random.key(0), steps), steps), numpy)


def start(script: str, flags: str, cache: str, training: float) -> tuple[float, float, float]:
    """Seconds until the first trained steps are shown, steps/s for `training` seconds, and MB."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-u", "-m", f"examples.{script}", *flags.split(), f"--out={out}"]
        command += ["--steps=1000000000", f"--report-every={10**9}", "--checkpoint-seconds=999"]
        began, variables = time.perf_counter(), launch.variables(JAX_COMPILATION_CACHE_DIR=cache)
        with psutil.Popen(
            command,
            cwd=launch.ROOT,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as process:
            assert any("ETA" in line for line in process.stdout), f"{script} {flags} failed"
            first, peak = time.perf_counter() - began, 0.0
            while time.perf_counter() - began < first + training:
                peak = max(peak, process.memory_info().rss / 1e6)
                time.sleep(0.1)
            if not training:
                process.kill()
                return first, 0.0, 0.0
            process.terminate()
            process.stdout.read()
        notes = launch.checkpoint_notes(Path(out))
    return first, notes["steps"] / notes["training"], peak


def main(
    parts: tuple[str, ...] = PARTS[:-1],
    only: tuple[str, ...] = (),
    sb3_python: Path | None = None,
    rejax_python: Path | None = None,
) -> None:
    """`only` keeps the components and scripts with these names."""
    parts = tuple(PARTS[checks.choice("parts", part, PARTS)] for part in parts)
    print(jax.devices()[0].device_kind, "jax", jax.__version__)
    header = ["Size", "NumPy", "eager", "jit", "vmap, per item", "Compile", "Scratch"]

    def wanted(names: Any) -> list[str]:
        return [name for name in names if name in only or not only]

    if "functions" in parts:
        sizes = [{scale: family(scale) for scale in (1, 10)} for family in cases.FAMILIES]
        rows = (
            [f"`{name}`", f"{n}×", *interfaces(*by[n][name])]
            for by in sizes
            for name in wanted(by[1])
            for n in by
        )
        launch.print_table(["Function", *header], rows)
    if "bonuses" in parts:
        rows = (
            [name, f"{n}×", *of_bonus(name, n)] for name in wanted(bonuses.NAMES) for n in (1, 10)
        )
        launch.print_table(["Score and update", *header], rows)
    if "loops" in parts:
        loops.main()

    def example(script: str, large: bool) -> list[str]:
        flags = EXAMPLES[script][large]
        with tempfile.TemporaryDirectory() as cache:
            cold, rate, peak = start(script, flags, cache, 3.0)
            third = f"`{flags}`" if large else f"{start(script, flags, cache, 0.0)[0]:.0f} s"
        return [f"`{script}`", third, f"{cold:.0f} s", f"{rate:,.0f}", f"{peak:,.0f}"]

    for part, column in {"examples": "Repeated start", "large-examples": "Flags"}.items():
        if part in parts:
            rows = (example(script, part != "examples") for script in wanted(EXAMPLES))
            launch.print_table(
                ["Script", column, "First start", "Steps/s of a run", "Peak MB"], rows
            )
    if "peers" in parts:
        rejax = f"--rejax-python={rejax_python}"
        for module, *flags in [
            ["atari_speed"],
            ["bonus_speed"],
            ["sweep_speed", rejax],
            ["sac_speed", rejax, f"--sb3-python={sb3_python}"],
        ]:
            subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *flags], check=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
