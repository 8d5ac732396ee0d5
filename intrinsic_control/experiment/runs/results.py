"""What a run leaves when it ends: its policy, then its summary, and last its pictures."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax

from intrinsic_control._export import acting, archive
from intrinsic_control.experiment.analysis import curves, films
from intrinsic_control.experiment.runs import logbook
from intrinsic_control.experiment.runs.logbook import Row
from intrinsic_control.experiment.runs.session import Session
from intrinsic_control.experiment.storage import files, hosts
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.training import episodes
from intrinsic_control.experiment.training.evaluation import CUT
from intrinsic_control.types import Agent, Tree

_UNDRAWN = ".undrawn"  # A file that is there while pictures are owed.


def write_policies(session: Session, *, only_missing: bool = False) -> None:
    with hosts.together():
        if hosts.is_first() and not all(
            book.folder.has_policy() or ended
            for book, ended in zip(session.books, session.ended, strict=True)
        ):
            session.folder.upgrade()
    with hosts.together():
        programs: dict[int, bytes] = {}
        for number, params in session.living(session.state.params):
            book, setting = session.books[number], number // session.config.num_seeds
            if not (only_missing and book.folder.has_policy()):
                book.folder.save_policy(params)
            if not (only_missing and (book.folder.path / archive.NAME).exists()):
                if setting not in programs:
                    programs[setting] = _exported(session, book.setup.agent, params)
                files.replace(book.folder.path / archive.NAME, programs[setting])


def write_summaries(session: Session) -> None:
    with hosts.together():
        if hosts.is_first():
            files.replace(session.folder.path / _UNDRAWN, b"")
    with hosts.together():
        for number, summary in _evaluated(session):
            session.books[number].folder.save_summary(summary | session.times(1))
    with hosts.together():
        if session.config.is_sweep and hosts.is_first():
            summaries = [book.folder.summary() for book in session.books]
            session.folder.save_summary(_of_sweep(session, summaries))


def evaluate(session: Session) -> tuple[Row, list[Row]]:
    """The whole summary and each run's, made anew. Nothing is written."""
    own = dict(_evaluated(session))
    summaries = [own.get(n) or book.folder.summary() for n, book in enumerate(session.books)]
    return _of_sweep(session, summaries) if session.config.is_sweep else summaries[0], summaries


def owes_pictures(session: Session) -> bool:
    return bool(hosts.highest((session.folder.path / _UNDRAWN).exists()))


def draw(session: Session, summaries: list[Row], *, asked: bool = False) -> None:
    """A picture that fails spares the others; the first failure is raised at the end.

    A lone run without pictures of its own gets its learning curve, if pictures were `asked` for.
    """
    failures = []
    with hosts.together():
        for picture in _pictures(session, summaries, asked):
            try:
                picture()
            except Exception as error:
                failures.append(error)
        if failures:
            failures[0].add_note(
                "Only pictures are missing; once the cause is gone, --draw makes them."
            )
            raise failures[0]
    if hosts.is_first():
        (session.folder.path / _UNDRAWN).unlink(missing_ok=True)


def _pictures(session: Session, summaries: list[Row], asked: bool) -> Iterator[Callable[[], Any]]:
    config, has_own = session.config, any(book.setup.draw for book in session.books)
    if hosts.is_first() and (config.is_sweep or (asked and not has_own)):
        yield partial(curves.draw_curves, session.folder, config.figure_format, config.figure_size)
    drawn = set()
    for number, state in session.living(session.state, on_host=False) if has_own or asked else ():
        book, setting = session.books[number], number // config.num_seeds
        if setting in drawn:
            continue
        drawn.add(setting)
        run, film = Run(book.folder, state, summaries[number]), book.folder.path / films.NAME
        run.figure_format, run.figure_size = config.figure_format, config.figure_size
        before = _written_at(film)
        if book.setup.draw:
            yield partial(book.setup.draw, run)
        if asked and _written_at(film) == before:  # A script may have a film of its own.
            yield partial(_film, session, book.setup.agent, run)


def _written_at(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None


def _film(session: Session, agent: Agent, run: Run) -> None:
    if session.config.is_sweep and not session.env.restorable:
        print(f"For a film, give --draw --out {run.folder.path}", file=sys.stderr)
        return
    try:
        films.save(run.folder.path / films.NAME, session.env, agent, run.state.params)
    except films.NothingToShow as cause:
        print(f"There is no film, since {cause}.", file=sys.stderr)


def _exported(session: Session, agent: Agent, params: Tree) -> bytes:
    """A policy that cannot be exported must not cost a run its results."""
    axes, timestep = 1 + session.config.is_sweep, session.program.shapes.actor.timestep
    one = jax.tree.map(lambda x: jax.ShapeDtypeStruct((1, *x.shape[axes:]), x.dtype), timestep)
    try:
        return archive.packed(*acting.exported(agent, session.env, params, one))
    except Exception as error:
        return archive.packed({"failure": files.reason(error)}, b"")


def _evaluated(session: Session) -> Iterator[tuple[int, Row]]:
    for number, state in session.living(session.state, on_host=False):
        found = session.books[number].evaluation(session.iteration, state, final=True)
        trained = {"episode_return": episodes.mean_return(state.episodes)}
        rows = session.books[number].folder.metrics()
        fields = (x for row in rows for x in row.items() if x[1] is not None)
        info = {name: x for name, x in fields if name.startswith(episodes.INFO)}
        yield number, session.times(1) | trained | found | info


def _of_sweep(session: Session, summaries: list[Row]) -> Row:
    runs = {book.folder.path.name: x for book, x in zip(session.books, summaries, strict=True)}
    diverged = [name for name, ended in zip(runs, session.ended, strict=True) if ended]
    scores = logbook.typical([runs[name] for name in runs if name not in diverged])
    if cut := sum(summary.get(CUT, 0) for summary in summaries):
        scores[CUT] = cut
    times = session.times(len(runs))
    return times | scores | times | {"diverged": diverged, "runs": runs}
