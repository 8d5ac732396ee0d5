"""Local files that no reader meets half-written, and whose faults take one line."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from intrinsic_control._core.checks import UsageError


def local(path: str | Path) -> Path:
    """`path` in full. A URL is refused, also once `Path` has made one slash of its two."""
    if re.match(r"[A-Za-z][\w+.-]+:/", Path(path).as_posix()):
        raise UsageError(
            f"{path} looks like a URL, but only folders of the file system can be used; mount the "
            "bucket and give its path, or use a local folder and copy that"
        )
    try:
        return Path(path).expanduser().resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"{str(path)!r} is no usable path: {error}") from error


def reason(error: BaseException) -> str:
    """The gist of an error, without the pages that TensorStore adds."""
    return re.split(r" \[\w+(?: \w+)?=|\n", str(error))[0] or type(error).__name__


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` in the errors of a full disk and its like."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {reason(error)}") from error


def append(path: Path, content: bytes) -> None:
    with writing(path):
        _write(path, "ab", content)


def replace(path: Path, content: bytes) -> None:
    """Writes the file in one step."""
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        try:
            _write(draft, "wb", content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_json(path: Path, content: dict[str, Any]) -> None:
    replace(path, json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def json_object(content: bytes) -> dict[str, Any]:
    """Raises `ValueError` for anything else. An editor's byte order mark does no harm."""
    found = json.loads(content)
    if not isinstance(found, dict):
        raise ValueError("it is no JSON object")
    return found


def _write(path: Path, mode: str, content: bytes) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
