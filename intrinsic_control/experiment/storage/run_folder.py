"""The files of one run or sweep: configuration, metrics, summary, policy and checkpoints."""

import io
import json
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import migrations
from intrinsic_control._core import trees
from intrinsic_control._core.checks import UsageError
from intrinsic_control.experiment.storage import checkpoints, files, hosts, settings, stored_arrays
from intrinsic_control.types import Policy, Tree

FORMAT_VERSION = 2
_OUTPUTS = (
    "metrics.jsonl",
    "summary.json",
    "policy.npz",
    "policy.zip",
    "checkpoints",
    "curves.csv",
)
_OUTPUTS_LIKE = ("*seed=*", "*.earlier.*", "*.png", "*.gif")
_PACKAGES = ("intrinsic_control", "jax", "flax", "optax", "numpy", "gymnax", "envpool", "mujoco")


class RunFolder:
    """Reads a run folder; `locked` and `claim` give the right to write to it.

    A sweep's folder holds a run folder for each of its runs, and the checkpoints of them all.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = files.local(path)
        self._metrics = self.path / "metrics.jsonl"
        self._damaged: list[Path] = []
        self._verified = False

    def exists(self) -> bool:
        """Whether a run has begun here."""
        return os.path.exists(self.path / "run.json")

    def description(self) -> dict[str, Any]:
        """The content of `run.json`."""
        file = self.path / "run.json"
        try:
            description = files.json_object(file.read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"{self.path} holds no readable run.json: {error}") from error
        if description.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise UsageError(
                f"{file} has format version {description.get('format_version')}, "
                f"but this release reads versions 1 to {FORMAT_VERSION}"
            )
        if not isinstance(description.get("config"), dict):
            raise UsageError(f"{file} is damaged: it holds no config")
        return description

    def runs(self) -> list[RunFolder]:
        """The folders of a sweep's runs; for a single run, its own."""
        description = self.description()
        if "alternatives" not in description:
            return [RunFolder(self.path / name) for name in description.get("runs", ["."])]
        begun = (RunFolder(self.path / name) for name in description["alternatives"])
        return [run for folder in begun if folder.exists() for run in folder.runs()]

    def metrics(self) -> list[dict[str, Any]]:
        """Every whole row of `metrics.jsonl`."""
        return [row for row, _ in self._rows()]

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`, which a run writes when it ends; until then, empty."""
        file = self.path / "summary.json"
        try:
            return files.json_object(file.read_bytes()) if file.exists() else {}
        except (OSError, ValueError) as error:
            raise UsageError(f"{file} cannot be read: {error}. Mend or remove it") from error

    def has_policy(self) -> bool:
        return (self.path / "policy.npz").exists()

    def policy(self, like: Tree) -> Tree:
        """The parameters at the run's end, in the structure and the types of `like`."""
        file = self.path / "policy.npz"
        if not file.exists():
            raise UsageError(f"{self.path} holds no policy.npz, which a run writes when it ends")
        try:
            with file.open("rb") as opened, np.load(opened, allow_pickle=False) as saved:
                # Format 1 left bfloat16 to NumPy, which stores it as plain bytes.
                stored = {
                    n: x.view(jnp.bfloat16) if x.dtype == "V2" else x for n, x in saved.items()
                }
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UsageError(f"{file} cannot be read: {files.reason(error)}") from error
        return self._rebuilt({"params": like}, stored, file, part=True)["params"]

    def restore(self, like: Tree, *policies: Policy) -> tuple[Tree, dict[str, Any]] | None:
        """The newest checkpoint that can be read, shaped as `like`, with its notes; None if the
        run has not saved yet. A run that began in an earlier format may keep shapes of its own.

        Two off-policy levels that were stored in format 1 need the agent's policy, from which the
        worker's rewards follow; in a sweep, that of each run."""
        description = self.description()
        slot = description.get("slot")
        owner = self if slot is None else RunFolder(self.path.parent)
        rows, wanted = None if slot is None else [slot], like
        if "runs" in description:
            rows = stored_arrays.own_rows(like)
            count = len(rows)
            wanted = jax.tree.map(
                lambda leaf: jax.ShapeDtypeStruct((count, *leaf.shape[1:]), leaf.dtype), like
            )
        found = owner._newest_readable(rows, shared=stored_arrays.is_shared(like))
        if found is None:
            return None
        path, stored, notes = found
        if slot is not None:
            if slot in notes.pop("ended"):
                raise UsageError(f"{self.path} has diverged: {self.summary().get('diverged')}")
            stored = trees.index(stored, (0, ...))
        swept = "runs" in description
        own = [policies[min(x, len(policies) - 1)] if policies else None for x in rows or [0]]
        if owner._began_in() == 1:
            stored = migrations.by_level(wanted, stored, own, swept=swept)
        return stored_arrays.placed(owner._rebuilt(wanted, stored, path), like), notes

    def arrays(self, like: Tree, policy: Policy) -> dict[str, np.ndarray]:
        """The newest checkpoint of one run by its paths, whatever its shapes. `like` and `policy`
        are for one that began in format 1, which must fit them as for `restore`."""
        description = self.description()
        if description.keys() & {"runs", "alternatives"}:
            raise UsageError(f"{self.path} holds several runs; name the folder of one")
        slot = description.get("slot")
        owner = self if slot is None else RunFolder(self.path.parent)
        found = owner._newest_readable(None if slot is None else [slot], shared=False)
        if found is None:
            raise UsageError(f"{self.path} holds no checkpoint yet")
        if owner._began_in() == 1 or slot in found[2].get("ended", ()):
            state, _ = self.restore(like, policy) or ((), ())
            return jax.device_get(stored_arrays.named(state))
        return found[1] if slot is None else trees.index(found[1], (0, ...))

    @contextmanager
    def claim(
        self, config: dict[str, Any], *, may_differ: set[str], defaults: Mapping[str, Any] = {}
    ) -> Iterator[None]:
        """Creates or reopens the run, and keeps other processes out until the block ends."""
        with self.locked():
            self.create(config)
            self.check_config(config, may_differ=may_differ, defaults=defaults)
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. Unless the block calls `create`, no new folder remains."""
        made = [path for path in (self.path, *self.path.parents) if not os.path.exists(path)]
        with files.writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(self.path / ".lock", blocking=False).acquire()
            except filelock.Timeout as error:
                raise UsageError(f"another process is running in {self.path}") from error
        with lock:
            try:
                if not self.exists():
                    self._refuse_foreign_files()
                elif "slot" in self.description():
                    raise UsageError(
                        f"{self.path} is part of a sweep; give --out {self.path.parent}"
                    )
                yield
            finally:
                if not self.exists():
                    with suppress(OSError):  # Others may have put something there.
                        (self.path / ".lock").unlink()
                        for path in made:
                            path.rmdir()

    def create(self, config: dict[str, Any]) -> None:
        """Writes `run.json`, unless it is there."""
        if self.exists():
            return
        versions = {
            package.name: package.version
            for name in _PACKAGES
            for package in metadata.distributions(name=name)
        }
        description = {
            "format_version": FORMAT_VERSION,
            "began_in": FORMAT_VERSION,
            "config": config,
            "versions": versions,
            "devices": [device.device_kind for device in jax.devices()],
        }
        self.write_json("run.json", description)

    def check_config(
        self, config: dict[str, Any], *, may_differ: set[str], defaults: Mapping[str, Any] = {}
    ) -> None:
        """Refuses a configuration that is not the stored one, whose gaps `defaults` fill."""
        stored = {**defaults, **self.description()["config"]}
        if gone := sorted(stored.keys() - config.keys() - may_differ):
            raise UsageError(
                f"{self.path} holds a run with settings that this script lacks: "
                f"{', '.join(f'{name}={stored[name]!r}' for name in gone)}. Use the script that "
                "began it, or another --out. If the script still acts on those values, list them "
                "in its configuration's REMOVED"
            )
        differences = [
            f"{name} (stored {stored.get(name)!r}, given {config[name]!r})"
            for name in sorted(config.keys() - may_differ)
            if not settings.same(stored.get(name), config[name])
        ]
        if differences:
            raise UsageError(
                f"{self.path} holds a run with another configuration: {', '.join(differences)}. "
                "Keep the stored values to go on with it, or give another --out"
            )

    def add_runs(self, configs: list[dict[str, Any]]) -> None:
        """Makes this a sweep's folder, with a run for each configuration, unless it is one."""
        description, names = self.description(), [Path(config["out"]).name for config in configs]
        if "runs" in description:
            return
        for slot, (name, config) in enumerate(zip(names, configs, strict=True)):
            with files.writing(self.path):
                (self.path / name).mkdir(exist_ok=True)
            own = description | {"config": config, "slot": slot}
            RunFolder(self.path / name).write_json("run.json", own)
        self.write_json("run.json", description | {"runs": names})

    def add_alternatives(self, config: dict[str, Any], names: list[str]) -> None:
        """Makes this the folder of a comparison, in which each alternative has its own."""
        self.create(config)
        self._describe(config=config, alternatives=names)

    def update_config(self, *, defaults: Mapping[str, Any] = {}, **fields: Any) -> None:
        """Stores `fields`, and of `defaults` those that the run lacks."""
        for folder in self._all():
            config = folder.description()["config"]
            folder._describe(config=config | {**defaults, **config, **fields})

    def upgrade(self) -> None:
        """Marks the folder as of today's format, which must come before new state is written.

        Each checkpoint tells its own format, so a kill at any point leaves a folder that opens.
        """
        if self.description()["format_version"] == FORMAT_VERSION:
            return
        saved = bool(checkpoints.newest_first(self.path / "checkpoints"))
        began_in = self._began_in() if saved else FORMAT_VERSION
        for folder in self._all():
            folder._describe(format_version=FORMAT_VERSION, began_in=began_in, saved=saved)

    def append_metrics(self, row: dict[str, Any]) -> None:
        files.append(self._metrics, json.dumps(row, allow_nan=False).encode() + b"\n")

    def rewind_metrics(self, env_steps: int) -> None:
        """Drops the rows after `env_steps`, which the resumed run is about to write again."""
        kept = b"".join(line for row, line in self._rows() if row["env_steps"] <= env_steps)
        if not self._metrics.exists() or kept != self._metrics.read_bytes():
            files.replace(self._metrics, kept)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        files.write_json(self.path / name, content)

    def shelve(self, name: str) -> None:
        """Keeps `summary.json` as `summary.earlier.json`, and so on."""
        with files.writing(self.path), suppress(FileNotFoundError):
            (self.path / name).replace(self.path / name.replace(".", ".earlier."))

    def shelve_results(self) -> None:
        """For a run that goes on, whose summary and policy are no longer those of its end."""
        if "episode_return" not in (summary := self.summary()) and "runs" not in summary:
            (self.path / "summary.json").unlink(missing_ok=True)  # It told of a divergence.
        self.shelve("summary.json")
        self.shelve("policy.npz")

    def save_summary(self, summary: dict[str, Any]) -> None:
        """Ends the run; the results that it supersedes go."""
        self.write_json("summary.json", summary)
        for name in ("summary.earlier.json", "policy.earlier.npz"):
            (self.path / name).unlink(missing_ok=True)

    def save_policy(self, params: Tree) -> None:
        content, arrays = io.BytesIO(), {}
        for name, leaf in stored_arrays.named({"params": params}).items():
            array = np.asarray(leaf)
            # NumPy's files know no bfloat16 and its like, all of which float32 holds exactly.
            arrays[name] = array if array.dtype.isbuiltin == 1 else array.astype(np.float32)
        np.savez(content, allow_pickle=False, **arrays)
        files.replace(self.path / "policy.npz", content.getvalue())

    def save(self, env_steps: int, state: Tree, notes: dict[str, Any]) -> None:
        """Adds a checkpoint atomically, and keeps the one before it. The first is read back."""
        arrays = stored_arrays.named(state)
        with hosts.together(), files.writing(self.path):
            if hosts.is_first():
                self.upgrade()
                while self._damaged:
                    checkpoints.set_aside(self._damaged.pop())
        folder = self.path / "checkpoints"
        checkpoints.save(folder, env_steps, arrays, notes, verify=not self._verified)
        self._verified = True
        with hosts.together():
            if hosts.is_first():
                self._describe(saved=True)

    def _all(self) -> list[RunFolder]:
        """This folder comes last, so that what it says holds for a sweep's runs too."""
        return [*(run for run in self.runs() if run.path != self.path), self]

    def _describe(self, **fields: Any) -> None:
        description = self.description()
        if description | fields != description:
            self.write_json("run.json", description | fields)

    def _began_in(self) -> int:
        description = self.description()
        return description.get("began_in", description["format_version"])

    def _rebuilt(
        self, like: Tree, stored: Mapping[str, np.ndarray], source: Path, *, part: bool = False
    ) -> Tree:
        began_in = self._began_in() if self.exists() else FORMAT_VERSION
        return stored_arrays.rebuilt(like, stored, began_in=began_in, where=str(source), part=part)

    def _newest_readable(
        self, rows: list[int] | None, *, shared: bool
    ) -> tuple[Path, dict[str, np.ndarray], dict[str, Any]] | None:
        folder, faults = self.path / "checkpoints", dict[Path, str]()
        for path in checkpoints.newest_first(folder):
            try:
                stored, notes = checkpoints.read(path, rows)
            except checkpoints.DAMAGE as error:
                faults[path] = files.reason(error)
            if shared and hosts.highest(path in faults):
                faults.setdefault(path, "another process found it so")
            if path not in faults:
                self._damaged = list(faults)
                for damaged, why in faults.items():
                    print(f"{damaged} is damaged ({why}); using {path}.", file=sys.stderr)
                return path, stored, notes
        anew = "Put a whole copy there, or give another --out to begin anew"
        if faults:
            why = next(iter(faults.values()))
            raise UsageError(f"no checkpoint in {folder} can be read ({why}). {anew}")
        if self.description().get("saved") or self.has_policy() or "env_steps" in self.summary():
            raise UsageError(f"the checkpoints of this run are gone from {folder}. {anew}")
        return None

    def _rows(self) -> Iterator[tuple[dict[str, Any], bytes]]:
        """Each row with its line. A last line that a kill has cut short is no row."""
        try:
            content = self._metrics.read_bytes() if self._metrics.exists() else b""
        except OSError as error:
            raise UsageError(f"{self._metrics} cannot be read: {error}") from error
        lines = content.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
        for number, line in enumerate(lines, 1):
            try:
                row = files.json_object(line)
                if not isinstance(row.get("env_steps"), int | float):
                    raise ValueError("it has no env_steps")
            except ValueError as error:
                if line.strip() and line.endswith((b"\n", b"\r")):
                    raise UsageError(
                        f"line {number} of {self._metrics} is damaged; mend or remove that line"
                    ) from error
            else:
                yield row, line.strip() + b"\n"

    def _refuse_foreign_files(self) -> None:
        patterns = *_OUTPUTS, *_OUTPUTS_LIKE
        if foreign := sorted({file.name for x in patterns for file in self.path.glob(x)}):
            raise UsageError(
                f"{self.path} is not a run folder, and a run could overwrite "
                f"{', '.join(foreign[:3])} in it; choose another --out"
            )
