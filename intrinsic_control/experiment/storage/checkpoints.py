"""Atomic checkpoints of named arrays, each a folder that is named for its step.

Orbax writes the arrays. TensorStore, in which it keeps them, reads them: that can take some runs
of a sweep and leave the rest on the disk.
"""

import importlib
import itertools
import json
import logging
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from intrinsic_control._core.checks import UsageError
from intrinsic_control.experiment.storage import files, hosts
from intrinsic_control.types import Array

DAMAGE = OSError, ValueError, KeyError
"""What `read` raises for files that are missing or cut short."""
_KEPT = 2
_CHUNK_BYTES = 2**25  # A chunk is packed and unpacked whole.


def newest_first(folder: Path) -> list[Path]:
    found = [path for path in folder.glob("*") if re.fullmatch("[0-9]+", path.name)]
    return sorted(found, key=lambda path: -int(path.name))


def save(
    folder: Path, step: int, arrays: Mapping[str, Array], notes: dict[str, Any], *, verify: bool
) -> None:
    """Adds a checkpoint, and keeps the one before it. Every process of a run must call it.

    With `verify` it is read back first, so that one that is of no use displaces no other.
    """
    draft = folder / f"{step}.tmp"
    with hosts.together(), files.writing(folder):
        if hosts.is_first():
            _remove_drafts(folder)
            (draft / "notes").mkdir(parents=True)
    try:
        with hosts.together():
            notes = notes | {"arrays": _write_arrays(draft, arrays)}
        with hosts.together(), files.writing(folder):
            if hosts.is_first():
                files.write_json(draft / "notes/metadata", notes)
                if verify:
                    _read_back(draft)
                draft.rename(folder / str(step))
                for old in newest_first(folder)[_KEPT:]:
                    old.rename(folder / f"{old.name}.tmp")  # Half removed, it would look damaged.
    finally:
        if hosts.is_first():
            _remove_drafts(folder)


def read(path: Path, rows: Sequence[int] | None) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the notes. Of a sweep it takes `rows`, in rising order; those beyond the
    last repeat it."""
    notes = files.json_object((path / "notes/metadata").read_bytes())

    def take(store: Any) -> np.ndarray:
        if rows is None:
            return np.asarray(store)
        wanted = np.minimum(rows, store.shape[0] - 1)
        span = np.asarray(store[wanted[0] : wanted[-1] + 1])
        return span if np.all(np.diff(wanted) == 1) else span[wanted - wanted[0]]

    with _plainly_named(path) as plain:
        arrays = {name: take(store) for name, store in _opened(plain, notes).items()}
    return arrays, {name: notes[name] for name in notes.keys() - {"arrays", "shapes"}}


def set_aside(path: Path) -> None:
    """Takes a checkpoint out of the rotation, so that it is neither read nor removed."""
    names = (f"{path.name}.damaged{number or ''}" for number in itertools.count())
    path.rename(next(free for free in map(path.with_name, names) if not free.exists()))


def _write_arrays(path: Path, arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Returns the index. Arrays go by number, since Orbax reads a meaning into some names, and
    those of size 0, which it refuses, are in the index alone."""
    # Its import takes a second, which a new run need not wait for before it starts.
    ocp = importlib.import_module("orbax.checkpoint")
    index, filled = {}, {}
    for number, (name, leaf) in enumerate(arrays.items()):
        leaf = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
        index[name] = {"shape": leaf.shape, "dtype": leaf.dtype.name}
        if leaf.size:
            index[name]["key"], filled[f"array{number}"] = f"array{number}", leaf
    chunks = dict.fromkeys(filled, ocp.SaveArgs(chunk_byte_size=_CHUNK_BYTES))
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=True, use_zarr3=False)
    try:
        with _hushed(), _plainly_named(path) as plain, ocp.Checkpointer(handler) as writer:
            writer.save(plain / "state", ocp.args.PyTreeSave(filled, save_args=chunks))
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"{path.parent} cannot be written: {files.reason(error)}") from error
    return index


def _opened(path: Path, notes: dict[str, Any]) -> dict[str, Any]:
    """Each array, still on the disk."""
    tensorstore, state = importlib.import_module("tensorstore"), path / "state"
    index = notes["arrays"] if "arrays" in notes else _index_of_format_1(state)
    if "arrays" not in notes and not (state / "manifest.ocdbt").exists():
        state /= "ocdbt.process_0"  # Where format 1 left all, if the path looked like a pattern.
    base = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{state}/"}}
    root = tensorstore.KvStore.open(base).result()
    spec = {"driver": "zarr", "fill_missing_data_reads": False}
    opening = {
        name: tensorstore.open(spec, kvstore=root / f"{entry['key']}/", read=True)
        for name, entry in index.items()
        if "key" in entry
    }
    return {
        name: opening[name].result() if name in opening else np.empty(x["shape"], x["dtype"])
        for name, x in index.items()
    }


def _index_of_format_1(state: Path) -> dict[str, Any]:
    """It gave Orbax the tree itself."""
    index = {}
    for entry in json.loads((state / "_METADATA").read_bytes())["tree_metadata"].values():
        if not entry["value_metadata"]["skip_deserialize"]:
            parts = [str(part["key"]) for part in entry["key_metadata"]]
            index["/".join(parts)] = {"key": ".".join(parts)}
    return index


def _read_back(path: Path) -> None:
    try:
        notes = files.json_object((path / "notes/metadata").read_bytes())
        with _plainly_named(path) as plain:
            for name, store in _opened(plain, notes).items():
                entry = notes["arrays"][name]
                if [list(store.shape), store.dtype.name] != [entry["shape"], entry["dtype"]]:
                    raise ValueError(f"{name} has another shape or type")
                if store.ndim and store.size:  # In parts, since a sweep may not fit on one host.
                    rows = store.chunk_layout.read_chunk.shape[0]
                    for start in range(0, store.shape[0], rows):
                        np.asarray(store[start : min(start + rows, store.shape[0])])
                else:
                    np.asarray(store)
    except DAMAGE as error:
        raise UsageError(
            f"a checkpoint in {path.parent} cannot be read back: {files.reason(error)}"
        ) from error


def _remove_drafts(folder: Path) -> None:
    for path in folder.glob("*tmp*"):
        if re.fullmatch(r"[0-9]+\.(tmp|orbax-checkpoint-tmp.*)", path.name):
            shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _hushed() -> Iterator[None]:
    """Each of Orbax's threads would report the same full disk, even after the block has failed."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("absl", "asyncio"))}
    show = sys.unraisablehook

    def show_others(report: Any) -> None:
        if str(report.exc_value) != "Event loop is closed":  # So say writes that outlive the save.
            show(report)

    sys.unraisablehook = show_others
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    yield
    sys.unraisablehook = show
    for logger, level in levels.items():
        logger.setLevel(level)


@contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """Orbax takes [, * and ? for patterns, and /gs/ for a bucket; TensorStore needs UTF-8. A path
    with such things is reached through a link."""
    if re.fullmatch(r"(?!/(gs|s3|az)/)[\w/:.,= -]+", path.as_posix()):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "checkpoint")
        link.symlink_to(path, target_is_directory=True)
        yield link
