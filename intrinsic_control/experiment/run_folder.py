"""The files of one run or sweep: configuration, metrics, summary, policy and checkpoints."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from intrinsic_control import checks, trees
from intrinsic_control.checks import UsageError
from intrinsic_control.experiment import checkpoints
from intrinsic_control.types import Tree

FORMAT_VERSION = 1
_OUTPUTS = (
    "metrics.jsonl",
    "summary.json",
    "policy.npz",
    "checkpoints",
    "curves.csv",
    "*seed=*",
    "*.png",
    "*.gif",
)
_PACKAGES = ("intrinsic_control", "jax", "flax", "optax", "numpy", "gymnax", "envpool", "mujoco")


class RunFolder:
    """Reads a run folder; `claim` gives the right to write to it.

    A sweep's folder holds a run folder for each of its runs, and the checkpoints of them all.
    """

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

    def runs(self) -> list["RunFolder"]:
        """The folders of a sweep's runs; for a single run, its own."""
        return [RunFolder(self.path / name) for name in self.description().get("runs", ["."])]

    def metrics(self) -> list[dict[str, Any]]:
        """Every whole row of `metrics.jsonl`."""
        return [json.loads(line) for line in self._whole_lines()]

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`, which a run writes when it ends; until then, empty."""
        file = self.path / "summary.json"
        return json.loads(file.read_bytes()) if file.exists() else {}

    def has_policy(self) -> bool:
        return (self.path / "policy.npz").exists()

    def policy(self, like: Tree) -> Tree:
        """The parameters at the run's end, in the structure of `like`."""

        def read(path: Tree, leaf: Any) -> np.ndarray:
            checks.shape(np.shape(leaf), **{_name(path): saved[_name(path)]})
            return saved[_name(path)].view(leaf.dtype)  # NumPy stores bfloat16 as plain bytes.

        try:
            with np.load(self.path / "policy.npz", allow_pickle=False) as saved:
                return jax.tree.map_with_path(read, like)
        except (OSError, KeyError) as error:
            raise UsageError(f"{self.path} holds no such policy: {error}") from error

    def restore(self, like: Tree) -> tuple[Tree, dict[str, Any]] | None:
        """The newest checkpoint, shaped as `like`, with its notes; None if there is none."""
        description = self.description()
        slot = description.get("slot")
        # Naming the device lets a checkpoint from a GPU open on a CPU.
        here = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])

        def wanted(leaf: Any) -> jax.ShapeDtypeStruct:
            if slot is not None:
                return jax.ShapeDtypeStruct((slot + 1, *leaf.shape), leaf.dtype, sharding=here)
            sharding = getattr(leaf, "sharding", None) or here
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

        folder = (self.path if slot is None else self.path.parent) / "checkpoints"
        stacked = slot is not None or "runs" in description
        found = checkpoints.restore(folder, jax.tree.map(wanted, like), stacked=stacked)
        if found is None or slot is None:
            return found
        if slot in found[1].pop("ended"):
            raise UsageError(f"{self.path} has diverged: {self.summary().get('diverged')}")
        return trees.index(found[0], slot), found[1]

    @contextmanager
    def claim(
        self, config: dict[str, Any], *, may_differ: set[str], defaults: Mapping[str, Any] = {}
    ) -> Iterator[None]:
        """Creates or reopens the run, and keeps other processes out until the block ends."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / ".lock", blocking=False).acquire()
        except filelock.Timeout as error:
            raise UsageError(f"another process is running in {self.path}") from error
        except OSError as error:
            raise UsageError(f"out is {self.path}, which cannot be written: {error}") from error
        with lock:
            if not (self.path / "run.json").exists():
                self._create(config)
            elif "slot" in self.description():
                raise UsageError(f"{self.path} is part of a sweep; give --out {self.path.parent}")
            self.check_config(config, may_differ=may_differ, defaults=defaults)
            yield

    def check_config(
        self, config: dict[str, Any], *, may_differ: set[str], defaults: Mapping[str, Any] = {}
    ) -> None:
        """Refuses a configuration that is not the stored one, whose gaps `defaults` fill."""
        stored = {**defaults, **self.description()["config"]}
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

    def add_runs(self, configs: list[dict[str, Any]]) -> None:
        """Makes this a sweep's folder, with a run for each configuration, unless it is one."""
        description, names = self.description(), [Path(config["out"]).name for config in configs]
        if "runs" in description:
            return
        for slot, (name, config) in enumerate(zip(names, configs, strict=True)):
            with self._writing():
                (self.path / name).mkdir(exist_ok=True)
            own = description | {"config": config, "slot": slot}
            RunFolder(self.path / name).write_json("run.json", own)
        self.write_json("run.json", description | {"runs": names})

    def update_config(self, **fields: Any) -> None:
        for folder in {run.path: run for run in (*self.runs(), self)}.values():
            description = folder.description()
            if any(description["config"].get(name) != value for name, value in fields.items()):
                description["config"].update(fields)
                folder.write_json("run.json", description)

    def append_metrics(self, row: dict[str, Any]) -> None:
        self._write(self._metrics, "ab", json.dumps(row, allow_nan=False).encode() + b"\n")

    def rewind_metrics(self, env_steps: int) -> None:
        """Drops the rows after `env_steps`, which the resumed run is about to write again."""
        kept = [line for line in self._whole_lines() if json.loads(line)["env_steps"] <= env_steps]
        with self._writing(), self._metrics.open("ab") as file:
            file.truncate(sum(map(len, kept)))

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self._replace(name, json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")

    def save_policy(self, params: Tree) -> None:
        content = io.BytesIO()
        arrays = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(params)}
        np.savez(content, allow_pickle=False, **arrays)
        self._replace("policy.npz", content.getvalue())

    def save(self, env_steps: int, state: Tree, notes: dict[str, Any]) -> None:
        """Adds a checkpoint atomically, and keeps the one before it."""
        with self._writing(ValueError):  # As TensorStore reports a full disk.
            checkpoints.save(
                self.path / "checkpoints",
                env_steps,
                state,
                notes,
                stacked="runs" in self.description(),
            )

    def _replace(self, name: str, content: bytes) -> None:
        """In one step, so that no reader meets half of the file."""
        self._write(self.path / f".{name}.draft", "wb", content)
        (self.path / f".{name}.draft").replace(self.path / name)

    def _write(self, path: Path, mode: str, content: bytes) -> None:
        with self._writing(), path.open(mode) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    @contextmanager
    def _writing(self, also: type[Exception] = OSError) -> Iterator[None]:
        try:
            yield
        except (OSError, also) as error:
            raise UsageError(
                f"{self.path} cannot be written: {str(error).split(' [source')[0]}. "
                "Its last checkpoint is whole, and the same command resumes"
            ) from error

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


def _name(path: Tree) -> str:
    return "/".join(["params", *(jax.tree_util.keystr((part,), simple=True) for part in path)])
