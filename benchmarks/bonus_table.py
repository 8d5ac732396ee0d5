"""Every bonus against plain PPO, at the defaults of `examples/curious_ppo.py`.

Each seed's result is kept in --out, so the command resumes. Prints a Markdown table.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import tyro

from benchmarks import launch
from examples import curious_ppo
from intrinsic_control import bonuses, checks, experiment
from intrinsic_control.experiment.training import compilation


class Task(NamedTuple):
    env: str
    steps: int
    solved: float | None = None
    """The mean return of the last 100 episodes that counts, after all the steps. With None, a run
    stops once 90 of the last 100 have succeeded."""
    options: tuple[str, ...] = ()


TASKS = {
    "DeepSea": Task("DeepSea-bsuite", 200_000, 0.9, ("size=20",)),
    "MountainCar": Task("MountainCar-v0", 500_000, -150),
    "DoorKey": Task("MiniGrid-DoorKey-8x8-v0", 400_000, 0.9),
    "MultiRoom": Task(f"{Path(__file__).with_name('multi_room.py')}:make", 3_000_000),
    "KeyCorridor": Task("MiniGrid-KeyCorridorS6R3-v0", 5_000_000),
    "ObstructedMaze": Task("MiniGrid-ObstructedMaze-Full-v0", 20_000_000),
}
BONUSES = ("none", *bonuses.NAMES)
CHECK_EVERY = 100_000
Curve = list[dict[str, float]]


def train(task: Task, bonus: str, seeds: Sequence[int]) -> Iterator[Curve]:
    """The seeds share one compiled program, and on envpool one pool, which goes on to new games."""
    config = curious_ppo.Config(bonus=bonus, seed=seeds[0], env=task.env, env_options=task.options)
    with closing(config.make_env()) as env:
        trainer = experiment.trainer(env, curious_ppo.make_agent(config, env))
        init, advance = compilation.jit_for_one_call(trainer.init), compilation.jit(trainer.advance)
        for seed in seeds:
            init_key, train_key = jax.random.split(jax.random.key(seed))
            state, curve = init(init_key), []
            for steps in range(CHECK_EVERY, task.steps + 1, CHECK_EVERY):
                state = advance(train_key, state, until := steps // trainer.steps_per_iteration)
                if state.iteration < until:
                    raise RuntimeError(f"{bonus} has diverged on {task.env}, on seed {seed}")
                returns = np.asarray(state.episodes.recent, float)
                success = np.mean(returns > 0)
                curve.append({"steps": steps, "return": returns.mean(), "success": success})
                if task.solved is None and success >= 0.9:
                    break
            yield curve


def cell(curves: list[Curve], task: Task) -> str:
    last: dict[str, Any] = {name: np.array([x[-1][name] for x in curves]) for name in curves[0][0]}
    if task.solved is not None:
        solved = last["return"] >= task.solved
        figure = f"{round(last['return'].mean(), 2) + 0:.{0 if task.solved < -1 else 2}f}"
    elif (solved := last["success"] >= 0.9).any():
        needed = last["steps"][solved] / 1e6
        figure = f"in {needed.min():.1f}–{needed.max():.1f}M"
    else:
        figure = f"success {last['success'].mean():.2f}"
    return f"**{solved.sum()}/{len(curves)}** {figure}"


def main(
    out: Path = Path("runs/bonus_table"),
    tasks: tuple[str, ...] = ("DeepSea", "MountainCar", "DoorKey"),
    names: tuple[str, ...] = BONUSES,
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    run: bool = True,
) -> None:
    """With --no-run, it only prints what --out holds."""
    out.mkdir(parents=True, exist_ok=True)
    chosen = [list(TASKS)[checks.choice("tasks", task, list(TASKS))] for task in tasks]
    table = []
    for bonus in (BONUSES[checks.choice("names", name, BONUSES)] for name in names):
        table.append([bonus])
        for task in chosen:
            files = {seed: out / f"{task}-{bonus}-{seed}.json" for seed in seeds}
            if run and (missing := [seed for seed in seeds if not files[seed].exists()]):
                for seed, curve in zip(missing, train(TASKS[task], bonus, missing), strict=True):
                    files[seed].write_text(json.dumps(curve))
            curves = [json.loads(file.read_text()) for file in files.values() if file.exists()]
            table[-1].append(cell(curves, TASKS[task]) if curves else "not run")
    launch.print_table(["Bonus", *chosen], table)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
