"""The files of one run: configuration, metrics, summary and checkpoints."""

import importlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import jax

from intrinsic_control.checks import UsageError
from intrinsic_control.types import Tree

FORMAT_VERSION = 1
_OUTPUTS = ("metrics.jsonl", "summary.json", "checkpoints", "*.png", "*.gif")
_PACKAGES = ("intrinsic_control", "jax", "flax", "optax", "numpy", "gymnax", "envpool", "mujoco")


class RunFolder:
    """Reads a run folder; `claim` gives the right to write to it."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self._metrics = self.path / "metrics.jsonl"

    def description(self) -> dict[str, Any]:
        """The content of `run.json`."""
        file = self.path / "run.json"
        try:
            description: dict[str, Any] = json.loads(file.read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"{self.path} holds no readable run.json: {error}") from error
        if description.get("format_version") != FORMAT_VERSION:
            raise UsageError(
                f"{file} has format version {description.get('format_version')}, "
                f"but this release reads version {FORMAT_VERSION}"
            )
        return description

    def metrics(self) -> list[dict[str, Any]]:
        """Every whole row of `metrics.jsonl`."""
        return [json.loads(line) for line in self._whole_lines()]

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`, which a run writes when it ends; until then, empty."""
        file = self.path / "summary.json"
        return json.loads(file.read_bytes()) if file.exists() else {}

    def restore(self, like: Tree) -> tuple[Tree, dict[str, Any]] | None:
        """The newest checkpoint, shaped as `like`, with its notes; None if there is none."""
        if not (self.path / "checkpoints").is_dir():
            return None
        ocp = _orbax()
        with self._checkpoints(read_only=True) as manager:
            if manager.latest_step() is None:
                return None
            # Naming the device lets a checkpoint from a GPU open on a CPU.
            device = jax.sharding.SingleDeviceSharding(jax.devices()[0])
            like = jax.tree.map(
                lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=device), like
            )
            saved = manager.restore(
                manager.latest_step(),
                args=ocp.args.Composite(
                    state=ocp.args.StandardRestore(like), notes=ocp.args.JsonRestore()
                ),
            )
        return saved["state"], saved["notes"]

    @contextmanager
    def claim(self, config: dict[str, Any], *, may_differ: set[str]) -> Iterator[None]:
        """Creates or reopens the run, and keeps other processes out until the block ends."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / ".lock", blocking=False).acquire()
        except filelock.Timeout as error:
            raise UsageError(f"another process is running in {self.path}") from error
        except OSError as error:
            raise UsageError(f"out is {self.path}, which cannot be written: {error}") from error
        with lock:
            if (self.path / "run.json").exists():
                self.check_config(config, may_differ=may_differ)
            else:
                self._create(config)
            yield

    def check_config(self, config: dict[str, Any], *, may_differ: set[str]) -> None:
        """Refuses a configuration that is not the stored one."""
        stored = self.description()["config"]
        differences = [
            f"{name} (stored {stored.get(name)!r}, given {config.get(name)!r})"
            for name in sorted((stored.keys() | config.keys()) - may_differ)
            if stored.get(name) != config.get(name)
        ]
        if differences:
            raise UsageError(
                f"{self.path} holds a run with another configuration: {', '.join(differences)}. "
                "Give the stored values to resume it, or another --out"
            )

    def update_config(self, **fields: Any) -> None:
        description = self.description()
        description["config"].update(fields)
        self.write_json("run.json", description)

    def append_metrics(self, row: dict[str, Any]) -> None:
        with self._metrics.open("ab") as file:
            file.write(json.dumps(row, allow_nan=False).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def rewind_metrics(self, env_steps: int) -> None:
        """Drops the rows after `env_steps`, which the resumed run is about to write again."""
        kept = [line for line in self._whole_lines() if json.loads(line)["env_steps"] <= env_steps]
        with self._metrics.open("ab") as file:
            file.truncate(sum(map(len, kept)))

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        """Replaces the file in one step, so that no reader meets half of it."""
        draft = self.path / f".{name}.draft"
        with draft.open("wb") as file:
            file.write(json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path / name)

    def save(self, env_steps: int, state: Tree, notes: dict[str, Any]) -> None:
        """Adds a checkpoint atomically, and keeps the one before it."""
        ocp = _orbax()
        with self._checkpoints(read_only=False) as manager:
            manager.save(
                env_steps,
                args=ocp.args.Composite(
                    state=ocp.args.StandardSave(state), notes=ocp.args.JsonSave(notes)
                ),
            )

    def _checkpoints(self, *, read_only: bool) -> Any:
        ocp = _orbax()
        writing = {"max_to_keep": 2, "cleanup_tmp_directories": True}
        options = ocp.CheckpointManagerOptions(
            enable_async_checkpointing=False, **({"create": False} if read_only else writing)
        )
        return ocp.CheckpointManager(self.path / "checkpoints", options=options)

    def _whole_lines(self) -> list[bytes]:
        content = self._metrics.read_bytes() if self._metrics.exists() else b""
        return [line for line in content.splitlines(keepends=True) if line.endswith(b"\n")]

    def _create(self, config: dict[str, Any]) -> None:
        foreign = sorted(file.name for pattern in _OUTPUTS for file in self.path.glob(pattern))
        if foreign:
            raise UsageError(
                f"{self.path} is not a run folder, and a run could overwrite "
                f"{', '.join(foreign[:3])} in it; choose another --out"
            )
        versions = {
            package.name: package.version
            for name in _PACKAGES
            for package in metadata.distributions(name=name)
        }
        description = {
            "format_version": FORMAT_VERSION,
            "config": config,
            "versions": versions,
            "devices": [device.device_kind for device in jax.devices()],
        }
        self.write_json("run.json", description)


def _orbax() -> Any:
    # Its import takes a second, which a new run need not wait for before it starts.
    return importlib.import_module("orbax.checkpoint")
