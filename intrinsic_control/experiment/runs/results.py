"""What a run leaves when it ends: its policy, then its summary, and last its pictures."""

from collections.abc import Callable, Iterator
from functools import partial

from intrinsic_control.experiment.analysis import curves
from intrinsic_control.experiment.runs import logbook
from intrinsic_control.experiment.runs.logbook import Row
from intrinsic_control.experiment.runs.session import Session
from intrinsic_control.experiment.storage import files, hosts
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.training import episodes
from intrinsic_control.experiment.training.evaluation import CUT

_UNDRAWN = ".undrawn"  # A file that is there while pictures are owed.


def write_policies(session: Session, *, only_missing: bool = False) -> None:
    with hosts.together():
        if hosts.is_first() and not all(
            book.folder.has_policy() or ended
            for book, ended in zip(session.books, session.ended, strict=True)
        ):
            session.folder.upgrade()
    with hosts.together():
        for number, params in session.living(session.state.params):
            folder = session.books[number].folder
            if not (only_missing and folder.has_policy()):
                folder.save_policy(params)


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


def _pictures(session: Session, summaries: list[Row], asked: bool) -> Iterator[Callable[[], None]]:
    config, has_own = session.config, any(book.setup.draw for book in session.books)
    if hosts.is_first() and (config.is_sweep or (asked and not has_own)):
        yield partial(curves.draw_curves, session.folder)
    drawn = set()
    for number, state in session.living(session.state, on_host=False) if has_own else ():
        book, setting = session.books[number], number // config.num_seeds
        if book.setup.draw and setting not in drawn:
            drawn.add(setting)
            yield partial(book.setup.draw, Run(book.folder, state, summaries[number]))


def _evaluated(session: Session) -> Iterator[tuple[int, Row]]:
    for number, state in session.living(session.state, on_host=False):
        found = session.books[number].evaluation(session.iteration, state, final=True)
        trained = {"episode_return": episodes.mean_return(state.episodes)}
        yield number, session.times(1) | trained | found


def _of_sweep(session: Session, summaries: list[Row]) -> Row:
    runs = {book.folder.path.name: x for book, x in zip(session.books, summaries, strict=True)}
    diverged = [name for name, ended in zip(runs, session.ended, strict=True) if ended]
    scores = logbook.typical([runs[name] for name in runs if name not in diverged])
    if cut := sum(summary.get(CUT, 0) for summary in summaries):
        scores[CUT] = cut
    times = session.times(len(runs))
    return times | scores | times | {"diverged": diverged, "runs": runs}
