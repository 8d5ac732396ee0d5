"""Trains an agent into a run folder, with reports, checkpoints and resume."""

import json
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from intrinsic_control.checks import UsageError
from intrinsic_control.experiment import episodes, progress, rollout
from intrinsic_control.experiment.config import MAY_DIFFER, Diverged, RunConfig
from intrinsic_control.experiment.run_folder import RunFolder
from intrinsic_control.experiment.training import TrainState, trainer
from intrinsic_control.types import Agent, Array, Env

_SECONDS_PER_CALL = 0.5  # How long Ctrl-C and the progress bar wait for the device.
_RUNS_ONCE = {"xla_backend_optimization_level": 0}  # Optimising would cost more than it saves.


class Evaluator(Protocol):
    """Adds JSON fields to each report and, with `final`, to the summary."""

    def __call__(self, key: Array, state: TrainState, *, final: bool) -> dict[str, Any]: ...


class Run(NamedTuple):
    folder: RunFolder
    state: TrainState
    summary: dict[str, Any]


def run(
    config: RunConfig,
    env: Env,
    agent: Agent,
    *,
    evaluator: Evaluator | None = None,
    draw: Callable[[Run], None] = lambda run: None,
) -> Run:
    """Trains for `config.steps`, from the newest checkpoint in `config.out` if there is one.

    `draw` is called at the end to add pictures to the folder. With `config.evaluate`, the saved
    run is evaluated instead, and nothing is written; `config.draw` only draws it again. Ctrl-C
    saves, then raises `KeyboardInterrupt`; a loss that is not finite raises `Diverged`, and saves
    nothing.
    """
    session = _Session(config, env, agent, evaluator or (lambda key, state, *, final: {}))
    if config.evaluate or config.draw:
        session.folder.check_config(config.as_json(), may_differ=MAY_DIFFER)
        if not session.restore():
            raise UsageError(f"{session.folder.path} holds no checkpoint yet")
        saved = Run(session.folder, session.state, session.summary())
        if config.draw:
            draw(saved)
        print(json.dumps(saved.summary, indent=2))
        return saved

    with (
        session.folder.claim(config.as_json(), may_differ=MAY_DIFFER),
        progress.display(config.steps) as display,
    ):
        session.train(display)
        summary = session.folder.summary()
        if summary.get("env_steps") != session.env_steps:
            summary = session.summary()
            draw(Run(session.folder, session.state, summary))
            # Written last: a folder with an up-to-date summary has its pictures too.
            summary["wall_seconds"] = round(session.wall_seconds(), 2)
            session.folder.write_json("summary.json", summary)
        display.say("\n".join(f"{name}: {value}" for name, value in summary.items()))
        display.say(f"The run is in {session.folder.path}")
    return Run(session.folder, session.state, summary)


class _Session:
    """One process's share of a run."""

    state: TrainState

    def __init__(self, config: RunConfig, env: Env, agent: Agent, evaluator: Evaluator) -> None:
        self.started = time.monotonic()
        self.config, self.env, self.agent, self.evaluator = config, env, agent, evaluator
        self.folder = RunFolder(config.out)
        self.trainer = trainer(env, agent)
        self.init_key, self.train_key, self.evaluation_key = jax.random.split(
            jax.random.key(config.seed), 3
        )
        # Tracing comes before any file is made, so that a refused setting leaves nothing behind.
        self.init = jax.jit(self.trainer.init, compiler_options=_RUNS_ONCE)
        self.shapes = self.init.eval_shape(self.init_key)
        self.iteration = self.reported = self.saved = 0
        self.earlier_seconds = self.training_seconds = 0.0

    @property
    def env_steps(self) -> int:
        return self.iteration * self.trainer.steps_per_iteration

    def restore(self) -> bool:
        checkpoint = self.folder.restore(self.shapes)
        if checkpoint is None:
            return False
        self.state, notes = checkpoint
        self.iteration = self.saved = int(self.state.iteration)
        self.reported = notes["reported_iteration"]
        self.earlier_seconds, self.training_seconds = notes["wall"], notes["training"]
        return True

    def train(self, display: progress.Display) -> None:
        last = self._iterations(self.config.steps)
        resumed = self.restore()
        self.folder.rewind_metrics(self.env_steps)
        if self.iteration >= last:
            display.say(f"The run already has {self.env_steps:,} steps.")
            return
        self.folder.update_config(steps=self.config.steps)
        display.say(f"Compiling, to train from step {self.env_steps:,} to {self.config.steps:,}.")
        if resumed and not self.env.restorable:
            self._restart_episodes()
        with ThreadPoolExecutor(1) as pool:  # The two programs compile side by side.
            starting = pool.submit(lambda: self.state if resumed else self.init(self.init_key))
            program = jax.jit(self.trainer.advance, donate_argnums=1)
            advance = program.lower(self.train_key, self.shapes, 0).compile()
            self.state = starting.result()

        stride, saved_at, shown = 1, time.monotonic(), False
        with _deferred_interrupt() as interrupted:
            while self.iteration < last:
                reports = self.env_steps // self.config.report_every
                due = min(self._iterations((reports + 1) * self.config.report_every), last)
                began, before = time.monotonic(), self.iteration
                self.state = advance(self.train_key, self.state, min(before + stride, due))
                self.iteration = int(self.state.iteration)
                seconds = time.monotonic() - began
                self.training_seconds += seconds
                pace = (self.iteration - before) / seconds
                stride = int(np.clip(_SECONDS_PER_CALL * pace, 1, 4 * stride))

                self._check_finite(self.state.metric_sums)
                display.move(self.env_steps)
                if self.iteration == due or not shown:
                    row = self._report() if self.iteration == due else {"env_steps": self.env_steps}
                    speed = self.env_steps / self.training_seconds
                    display.status(row, steps=self.config.steps, steps_per_second=speed)
                    shown = True
                stop = interrupted.is_set()
                overdue = time.monotonic() - saved_at >= self.config.checkpoint_seconds
                if stop or overdue or self.iteration == last:
                    self._save()
                    saved_at = time.monotonic()
                if stop:
                    display.say(f"Saved at step {self.env_steps:,}.")
                    raise KeyboardInterrupt

    def summary(self) -> dict[str, Any]:
        evaluation = self.evaluator(
            jax.random.fold_in(self.evaluation_key, 0), self.state, final=True
        )
        return {
            "env_steps": self.env_steps,
            "wall_seconds": round(self.wall_seconds(), 2),
            "steps_per_second": round(self.env_steps / self.training_seconds, 1),
            "episode_return": episodes.mean_return(self.state.episodes),
            **evaluation,
        }

    def _iterations(self, env_steps: int) -> int:
        return -(-env_steps // self.trainer.steps_per_iteration)

    def wall_seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self.started

    def _restart_episodes(self) -> None:
        key = jax.random.fold_in(self.init_key, self.iteration)
        self.state = self.state._replace(
            agent_state=self.agent.restart(
                self.state.agent_state, self.state.params, self.state.actor.timestep
            ),
            actor=rollout.start(key, self.env, self.agent.policy, self.state.params),
            episodes=self.state.episodes._replace(running=episodes.init(self.env.num_envs).running),
        )

    def _report(self) -> dict[str, Any]:
        # The last update can spoil the parameters while its own loss was still finite.
        self._check_finite({"params": self.state.params})
        sums = jax.device_get(self.state.metric_sums)
        key = jax.random.fold_in(self.evaluation_key, self.iteration)
        row = {
            "env_steps": self.env_steps,
            "episodes": int(self.state.episodes.finished),
            "episode_return": episodes.mean_return(self.state.episodes),
            **self.evaluator(key, self.state, final=False),
            **{name: float(sums[name]) / (self.iteration - self.reported) for name in sums},
        }
        self.folder.append_metrics(row)
        self.state = self.state._replace(metric_sums=jax.tree.map(np.zeros_like, sums))
        self.reported = self.iteration
        return row

    def _save(self) -> None:
        self._check_finite({"params": self.state.params, "agent_state": self.state.agent_state})
        notes = {
            "reported_iteration": self.reported,
            "wall": self.wall_seconds(),
            "training": self.training_seconds,
        }
        self.folder.save(self.env_steps, jax.device_put(self.state), notes)
        self.saved = self.iteration

    def _check_finite(self, named: dict[str, Any]) -> None:
        names = [
            jax.tree_util.keystr(path, simple=True, separator="/")
            for path, leaf in jax.tree.leaves_with_path(named)
            if jax.dtypes.issubdtype(leaf.dtype, np.inexact) and not np.isfinite(leaf).all()
        ]
        if names:
            kept = (
                f"The checkpoint of step {self.saved * self.trainer.steps_per_iteration:,} is kept"
                if self.saved
                else "No checkpoint had been saved yet"
            )
            raise Diverged(
                f"{', '.join(names[:4])} became NaN or infinite by step {self.env_steps:,}. {kept}"
            )


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turns Ctrl-C into an event, since the state is the device's while a call is under way."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return
    previous = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
