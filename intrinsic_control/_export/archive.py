"""`policy.zip`: a description in JSON, and a StableHLO program from `jax.export`."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
from jax.extend.mlir import ir
from jax.interpreters import mlir

from intrinsic_control._core.checks import UsageError

NAME = "policy.zip"
FORMAT_VERSION = 1
REWRITE = "The command that trained the run writes it again, once the file is removed"
# Any other custom call could reach whatever this process has registered with XLA.
_ARITHMETIC = "lapack_", "mhlo.", "stablehlo.", "xla.sdy.", "Sharding", "ApproxTopK"


def packed(description: dict[str, Any], program: bytes) -> bytes:
    content = io.BytesIO()
    text = json.dumps({"format_version": FORMAT_VERSION, "jax": jax.__version__, **description})
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in {"description.json": text.encode(), "act.jaxexport": program}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def read(file: Path) -> tuple[dict[str, Any], jax.export.Exported]:
    """Refuses a program that does anything but arithmetic."""
    try:
        with zipfile.ZipFile(file) as archive:
            description = json.loads(archive.read("description.json"))
            version, program = description["format_version"], archive.read("act.jaxexport")
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{file} cannot be read: {error}. {REWRITE}") from error
    if version != FORMAT_VERSION:
        raise UsageError(f"{file} has format version {version}; upgrade intrinsic_control")
    if "failure" in description:
        raise UsageError(f"this run's policy could not be exported: {description['failure']}")
    try:
        exported = jax.export.deserialize(bytearray(program))
        calls = _custom_calls(exported.mlir_module())
    except Exception as error:  # JAX names no type for a program that it cannot read.
        raise UsageError(
            f"{file} is from jax {description.get('jax')}, and jax {jax.__version__} cannot read "
            f"it: {error}. {REWRITE}"
        ) from error
    if foreign := sorted(x for x in calls if not x.startswith(_ARITHMETIC)):
        raise UsageError(f"{file} would call {foreign[0]}; code from a run folder is never run")
    return description, exported


def _custom_calls(text: str) -> set[str]:
    found = set()

    def visit(operation: Any) -> Any:
        if "call_target_name" in operation.attributes:
            found.add(operation.attributes["call_target_name"].value)
        elif not operation.name.startswith(("stablehlo.", "chlo.", "func.", "sdy.", "builtin.")):
            found.add(operation.name)
        return ir.WalkResult.ADVANCE

    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        module.operation.walk(visit)
    return found
