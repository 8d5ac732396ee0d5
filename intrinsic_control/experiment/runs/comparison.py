"""Compares alternatives that cannot share a compiled program, such as bonuses or layer sizes."""

import sys
from collections.abc import Callable
from typing import Any

from intrinsic_control.experiment.analysis import curves
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.experiment.runs.logbook import Diverged
from intrinsic_control.experiment.storage import hosts
from intrinsic_control.experiment.storage.run_folder import RunFolder


def compare[Config: RunConfig](config: Config, main: Callable[[Config], Any]) -> None:
    """Calls `main` with each of `config.alternatives()` in turn, and draws them in one figure.

    Each has a folder within `config.out`, and goes on where it was stopped. One that diverges does
    not end the others.
    """
    folder, alternatives = RunFolder(config.out), config.alternatives()
    if len(alternatives) == 1 and alternatives[0] is config:
        main(config)
        return
    if folder.exists():
        config.check_against(folder)
    if not (config.evaluate or config.draw):
        with hosts.together():
            if hosts.is_first():
                with folder.locked():
                    folder.add_alternatives(config.as_json(), [x.out.name for x in alternatives])
    for own in alternatives:
        print(f"{own.out.name}:", file=sys.stderr)
        try:
            main(own)
        except Diverged as error:
            print(f"{error}.", file=sys.stderr)
    if hosts.is_first() and not config.evaluate:
        figure = curves.draw_curves(folder, config.figure_format, config.figure_size)
        print(f"The comparison is in {figure}", file=sys.stderr)
