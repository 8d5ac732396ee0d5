"""Trains an agent into a run folder, with reports, checkpoints and resume."""

import json
import sys
from collections.abc import Callable

from intrinsic_control._core import checks
from intrinsic_control._core.checks import UsageError
from intrinsic_control.experiment.runs import interrupts, progress, results, trackers
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.experiment.runs.logbook import Setup
from intrinsic_control.experiment.runs.loop import Loop
from intrinsic_control.experiment.runs.session import Session
from intrinsic_control.experiment.storage import hosts
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.training.evaluation import Evaluator
from intrinsic_control.types import Agent, Env


def run[Config: RunConfig](
    config: Config,
    env: Env,
    agent: Agent | Callable[[Config], Agent | Setup],
    *,
    evaluator: Evaluator | None = None,
    draw: Callable[[Run], None] | None = None,
    log: trackers.Logger | None = None,
    until: int | None = None,
) -> Run:
    """Trains for `config.steps`, from the newest checkpoint in `config.out` if there is one.

    A `config` that contradicts the stored one is refused; `RunConfig.stored` gives that.
    With `config.evaluate`, the saved run is evaluated instead, and nothing is written;
    `config.draw` only draws it again. Ctrl-C and SIGTERM save, then raise `KeyboardInterrupt`. A
    run whose loss is not finite ends; once all have, `Diverged` is raised, and nothing is saved.

    Args:
        env: a simulator outside JAX needs `seed=config.seeds`.
        agent: to sweep settings, a function of the configuration, whose swept fields are then
            traced. It may return a `Setup`, in place of the next two arguments.
        evaluator: adds fields to each report.
        draw: adds pictures to the folder at the end; in a sweep, for each setting's first seed.
        log: is called with each run's folder and each of its rows, for other loggers.
        until: a step at which to pause short of `config.steps`, with no summary or pictures.
    """

    def make(config: Config) -> Setup:
        made = agent if isinstance(agent, Agent) else agent(config)
        return made if isinstance(made, Setup) else Setup(made, evaluator, draw)

    if config.alternatives()[0] is not config:
        raise UsageError("one program sweeps only floats; for other settings, use compare")
    steps = config.steps if until is None else min(until, config.steps)
    checks.count(until=steps)
    session = Session(config, env, make)
    if config.evaluate or config.draw:
        with interrupts.watching(lambda: ""):
            return _revisit(session)

    def farewell() -> str:
        display.close()
        if not session.saved:
            return ""
        return f"Saved at step {session.saved_steps:,}; a rerun goes on from there."

    with (
        session.locked(),
        trackers.tensorboard_logger(config.tensorboard) as board,
        trackers.wandb_logger(config.wandb, session.folder.path.name) as wandb,
        progress.display(config.steps) as display,
        interrupts.watching(farewell) as signals,
    ):
        return _train(Loop(session, signals, display, [board, wandb], log), steps)


def _train(loop: Loop, steps: int) -> Run:
    session, display, folder = loop.session, loop.display, loop.session.folder
    with hosts.together():
        if folder.exists():
            session.restore()
            for book in session.books if hosts.is_first() else ():
                book.folder.metrics(), book.folder.summary()  # Damage must show before training.
        ended_at = folder.summary().get("env_steps", -1)
    finished = ended_at >= session.env_steps  # It is higher if the newest checkpoint is damaged.

    if session.iteration < session.program.iterations(steps):
        loop.train(steps)
        finished = False
    elif steps == session.config.steps:
        display.say(f"The run already has {session.env_steps:,} steps; more --steps extend it.")
        if not finished:
            loop.make_up_report()
            with loop.signals.held():
                session.begin_writing(session.env_steps)
        with hosts.together():
            for book in session.books if hosts.is_first() else ():
                for row in book.folder.metrics()[-1:]:
                    for tracker in loop.trackers:  # It may have been added.
                        tracker(book.folder, row)
    if steps < session.config.steps:
        return session.result({})

    if not finished or ended_at == session.env_steps:
        with loop.signals.held():
            results.write_policies(session, only_missing=finished)
    if not finished:
        results.write_summaries(session)
    summary = folder.summary()
    display.say("\n".join(f"{name}: {x}" for name, x in summary.items() if name != "runs"))
    if results.owes_pictures(session):
        results.draw(session, [book.folder.summary() for book in session.books])
    display.say(f"The run is in {folder.path}")
    return session.result(summary)


def _revisit(session: Session) -> Run:
    if not session.restore():
        raise UsageError(f"{session.folder.path} holds no checkpoint yet")
    summary, summaries = results.evaluate(session)
    print(json.dumps(summary, indent=2), flush=True)
    if session.config.draw:
        results.draw(session, summaries, asked=True)
        print(f"The pictures are in {session.folder.path}", file=sys.stderr)
    return session.result(summary)
