"""The settings that every run has."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self
from urllib.parse import quote

import jax
import tyro

from intrinsic_control._core import checks
from intrinsic_control.envs.adapters import python_file
from intrinsic_control.experiment.runs import sweeps
from intrinsic_control.experiment.storage import settings
from intrinsic_control.experiment.storage.run_folder import RunFolder

_MOST_RUNS = 10_000  # Each has a folder.


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig:
    """Subclass this with an agent's own settings; all fields are stored in `run.json`."""

    seed: int = 0
    """Seeds the environments, the networks and every random choice."""
    num_seeds: int = 1
    """Train this many seeds at once, from --seed on."""
    sweep: tuple[str, ...] = ()
    """Settings to compare in every combination, such as bonus=rnd,icm discount=0.9,0.99."""
    steps: int = 1_000_000
    """Each run's environment steps, summed over environments. More extend a finished run."""
    out: Path = Path("runs/run")
    """The run folder. A run that it holds goes on, with its stored settings."""
    report_every: int = 50_000
    """Environment steps between the rows of metrics.jsonl."""
    checkpoint_seconds: float = 20.0
    """The longest stretch of work that a kill can lose."""
    evaluate: bool = False
    """Train nothing: evaluate the run saved in --out, with its stored settings."""
    draw: bool = False
    """Train nothing: make the pictures and videos of that run anew, from its last checkpoint."""
    init_from: Path | None = None
    """Begin with all that the run in this folder has learned, as far as it fits."""
    init_level: str = ""
    """Take only this level of it: manager, worker, worker/manager and so on."""
    tensorboard: bool = False
    """Also write the reports for TensorBoard."""
    wandb: str = ""
    """Also send the reports to this project of Weights & Biases."""
    figure_format: str = "png"
    """png, pdf or svg."""
    figure_size: tuple[float, float] | None = None
    """Width and height in inches; by default each figure's own."""
    data_parallel: bool = False
    """Share one run's environments and batches among all devices."""
    distributed: bool = False
    """Join the other processes of a Slurm job or a TPU slice."""
    cluster: tuple[str, int, int] | None = None
    """Join other processes by hand: the first one's HOST:PORT, their number, and this one's."""
    from_preset: tyro.conf.Suppress[str] = ""
    """The `--preset` from which the run began."""

    ADDED: ClassVar[Mapping[str, Any]] = {}
    """For a new setting, the value that does what runs did before it, unless the default does."""
    MAY_DIFFER: ClassVar[Sequence[str]] = ()
    """The settings that change nothing in the run itself, and so may change when it goes on."""
    REMOVED: ClassVar[Mapping[str, Any]] = {}
    """For former settings, the value on which the script now always acts."""

    def __post_init__(self) -> None:
        kinds = settings.kinds(type(self))
        for name, kind in kinds.items():
            object.__setattr__(self, name, settings.plain(name, getattr(self, name), kind))
        for name in self._merged("ADDED").keys() - kinds.keys():
            raise checks.UsageError(f"ADDED names {name}, which is not a setting")
        checks.count(steps=self.steps, report_every=self.report_every, num_seeds=self.num_seeds)
        checks.count(0, seed=self.seed)
        if self.init_level and self.init_from is None:
            raise checks.UsageError("init_level names a level of the run in init_from; give that")
        if self.seed + self.num_seeds > 2**32:
            raise checks.UsageError(f"each seed must be below 2**32, but seed is {self.seed}")
        checks.in_range(checkpoint_seconds=self.checkpoint_seconds)
        self.choose("figure_format", ["png", "pdf", "svg"])
        checks.in_range(1, 50, figure_size=self.figure_size or 1)
        object.__setattr__(self, "sweep", sweeps.entries(self._swept))
        count = self.num_seeds * math.prod(map(len, self._swept.values()))
        checks.in_range(1, _MOST_RUNS, **{"the number of runs": count})
        if self.data_parallel and (self.num_seeds > 1 or self.grid):
            raise checks.UsageError("data_parallel is for one run; a sweep uses all devices anyway")

    @property
    def grid(self) -> dict[str, list[float]]:
        """The values of each swept float."""
        return {name: x for name, x in self._swept.items() if isinstance(x[0], float)}

    @property
    def _swept(self) -> dict[str, list[Any]]:
        return sweeps.parse(self.sweep, type(self)) if len(self.sweep) else {}

    @property
    def is_sweep(self) -> bool:
        return self.num_seeds > 1 or bool(self.sweep)

    @property
    def seeds(self) -> int | tuple[int, ...]:
        """For simulators that take a seed: `seed`, or in a sweep that of each run."""
        return tuple(run.seed for run in self.runs()) if self.is_sweep else self.seed

    @property
    def evaluation_seed(self) -> int:
        """For simulators that take a seed: one on which no run trains."""
        return self.seed + 2**32

    def runs(self) -> list[Self]:
        """Each run's configuration, as if it ran alone; the seeds of a setting are neighbours."""
        if not self.is_sweep:
            return [self]
        grid: dict[str, Any] = {**self.grid, "seed": range(self.seed, self.seed + self.num_seeds)}
        found = []
        for values in itertools.product(*grid.values()):
            own = dict(zip(grid, values, strict=True))
            out = Path(self.out, ",".join(f"{name}={value}" for name, value in own.items()))
            found.append(dataclasses.replace(self, **own, num_seeds=1, sweep=(), out=out))
        return found

    def alternatives(self) -> list[Self]:
        """A configuration for each combination of the swept settings that are not floats."""
        others = {name: x for name, x in self._swept.items() if name not in self.grid}
        found, floats = [], sweeps.entries(self.grid)
        for values in itertools.product(*others.values()) if others else ():
            own = dict(zip(others, values, strict=True))
            name = ",".join(f"{name}={quote(str(value), safe='')}" for name, value in own.items())
            found.append(dataclasses.replace(self, **own, sweep=floats, out=Path(self.out, name)))
        return found or [self]

    def choose(self, field: str, known: Sequence[str]) -> None:
        """For `__post_init__`: refuses an unknown name, and stores a known one as it is listed."""
        object.__setattr__(self, field, known[checks.choice(field, getattr(self, field), known)])

    @classmethod
    def stored(cls, out: str | Path, **changes: Any) -> Self:
        """The configuration of the run in `out`, with `changes` such as more `steps`.

        A setting like FILE.py:FUNCTION must be among the `changes`, so that a folder from someone
        else can never choose code to run.
        """
        folder, kinds = RunFolder(out), settings.kinds(cls)
        stored = folder.description()["config"]
        known = {field.name for field in dataclasses.fields(cls)} | cls._harmless(stored)
        folder.check_config({}, may_differ=known)  # Another script's values may make no sense.
        for name in sorted((settings_with_code(stored) & kinds.keys()) - changes.keys()):
            raise checks.UsageError(
                f"{folder.path} holds a run on {stored[name]!r}. Code that only a run folder names "
                f"is never run: if you trust it, name it again with --{name.replace('_', '-')} (in "
                f"Python, {name}=), or give another --out"
            )
        values: dict[str, Any] = cls._merged("ADDED") | {
            name: settings.from_json(stored[name], kinds[name])
            for name in (kinds.keys() & stored.keys()) - settings.OF_ONE_CALL
        }
        values.update(out=Path(out), **changes)
        return cls(**values)

    def check_against(self, folder: RunFolder) -> None:
        """Refuses to go on with a run that has other settings."""
        stored = folder.description()["config"]
        may_differ = (
            settings.MAY_DIFFER | {*self.MAY_DIFFER} | self._harmless(stored) | self._moved(stored)
        )
        folder.check_config(self.as_json(), may_differ=may_differ, defaults=self.defaults())

    def as_json(self) -> dict[str, Any]:
        return settings.as_json(dataclasses.asdict(self))

    def defaults(self) -> dict[str, Any]:
        """As JSON, what stands for each setting in a run that lacks it: see `ADDED`."""
        found = {
            x.name: x.default_factory() if callable(x.default_factory) else x.default
            for x in dataclasses.fields(self)
        }
        known = {name: x for name, x in found.items() if x is not dataclasses.MISSING}
        return settings.as_json(known | self._merged("ADDED"))

    def _moved(self, stored: dict[str, Any]) -> set[str]:
        """The settings that name the stored run's FILE.py:FUNCTION in another folder."""
        return {
            name
            for name, given in self.as_json().items()
            if python_file.is_reference(given)
            and python_file.is_reference(stored.get(name))
            and python_file.has_moved(stored[name], given)
        }

    @classmethod
    def _merged(cls, table: str) -> dict[str, Any]:
        return {
            k: x for base in reversed(cls.__mro__) for k, x in vars(base).get(table, {}).items()
        }

    @classmethod
    def _harmless(cls, stored: dict[str, Any]) -> set[str]:
        """The removed settings whose stored values are what the script now does."""
        removed = settings.as_json(cls._merged("REMOVED"))
        gone = removed.keys() - {field.name for field in dataclasses.fields(cls)}
        return {x for x in gone if settings.same(stored.get(x, removed[x]), removed[x])}


def settings_with_code(values: Mapping[str, Any]) -> set[str]:
    """The names of the settings, in JSON, that hold a FILE.py:FUNCTION."""
    return {
        name
        for name, value in values.items()
        if any(map(python_file.is_reference, jax.tree.leaves(value)))
    } - settings.MAY_DIFFER
