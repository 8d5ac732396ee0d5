"""The settings that every run has, and the command line built from them."""

import dataclasses
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import tyro

from intrinsic_control import checks
from intrinsic_control.experiment.run_folder import RunFolder

# These choose how far and where a run goes, never what it computes.
MAY_DIFFER = {"steps", "out", "checkpoint_seconds", "evaluate", "draw"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig:
    """Subclass this with an agent's own settings; all fields are stored in `run.json`."""

    seed: int = 0
    """Seeds the environments, the networks and every random choice."""
    steps: int = 1_000_000
    """Environment steps, summed over environments. A larger value extends a finished run."""
    out: Path = Path("runs/run")
    """The run folder. The same command with the same folder resumes."""
    report_every: int = 50_000
    """Environment steps between the rows of metrics.jsonl."""
    checkpoint_seconds: float = 20.0
    """The longest stretch of work that a kill can lose."""
    evaluate: bool = False
    """Train nothing: evaluate the run saved in --out, with its stored settings."""
    draw: bool = False
    """Train nothing: make the pictures and videos of that run anew, from its last checkpoint."""

    def __post_init__(self) -> None:
        checks.count(steps=self.steps, report_every=self.report_every)
        checks.count(0, seed=self.seed)
        if self.seed >= 2**32:
            raise checks.UsageError(f"seed must be below 2**32, but is {self.seed}")
        checks.in_range(checkpoint_seconds=self.checkpoint_seconds)

    @property
    def evaluation_seed(self) -> int:
        """For simulators that take a seed: one on which no run trains."""
        return self.seed + 2**32

    def choose(self, field: str, known: Sequence[str]) -> None:
        """For `__post_init__`: refuses an unknown name, and stores a known one as it is listed."""
        object.__setattr__(self, field, known[checks.choice(field, getattr(self, field), known)])

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(dataclasses.asdict(self), default=str))


Config = TypeVar("Config", bound=RunConfig)


class Diverged(FloatingPointError):
    """A loss or a parameter stopped being finite."""


def command_line(main: Callable[[Config], Any], config_type: type[Config]) -> None:
    """Calls `main` with the configuration that the flags give, and turns errors into messages."""
    try:
        config = tyro.cli(config_type)
        if config.evaluate or config.draw:
            stored = RunFolder(config.out).description()["config"]
            names = {field.name for field in dataclasses.fields(config)} - MAY_DIFFER
            settings = {name: stored[name] for name in names & stored.keys()}
            settings |= {name: tuple(x) for name, x in settings.items() if isinstance(x, list)}
            config = tyro.cli(config_type, default=dataclasses.replace(config, **settings))
        main(config)
    except (checks.UsageError, Diverged) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        sys.exit(130)
