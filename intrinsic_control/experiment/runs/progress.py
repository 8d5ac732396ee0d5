"""What a run shows while it works."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress, TaskID

from intrinsic_control.experiment.training.evaluation import CUT


class Display:
    """A live bar on a terminal, and a line per report, which also reaches log files."""

    def __init__(self, progress: Progress, task: TaskID) -> None:
        self._progress, self._task = progress, task

    def say(self, text: str) -> None:
        console = self._progress.console
        # A path may hold what the terminal cannot encode.
        text = text.encode(console.encoding, "backslashreplace").decode(console.encoding)
        console.out(text, highlight=False)

    def close(self) -> None:
        """Gives the terminal its cursor back."""
        if not self._progress.disable:
            self._progress.stop()

    def move(self, env_steps: int) -> None:
        self._progress.update(self._task, completed=env_steps, description="training")

    def status(self, row: dict[str, Any], *, steps: int, steps_per_second: float) -> None:
        left = max(steps - row["env_steps"], 0) / steps_per_second
        parts = [f"{row['env_steps']:>10,}/{steps:,} steps", f"{steps_per_second:,.0f}/s"]
        parts.append(f"ETA {datetime.timedelta(seconds=round(left))}")
        parts += [
            f"{name} {value:.2f}"
            for name, value in row.items()
            if isinstance(value, float) and "/" not in name
        ]
        if row.get(CUT):
            parts.append(f"{row[CUT]:,} evaluation episodes were cut short")
        self.say("  ".join(parts))


@contextmanager
def display(steps: int) -> Iterator[Display]:
    console = Console()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        yield Display(progress, progress.add_task("compiling", total=steps))
