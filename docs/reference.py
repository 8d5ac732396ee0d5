"""Builds `api.md` from the docstrings: `python docs/reference.py`. An export without one fails."""

from pathlib import Path
from typing import Any

import griffe

PACKAGES = ("rewards", "options", "task_graphs", "subgoals", "bonuses", "interop", "envs")
PACKAGES += ("networks", "learners", "agents", "experiment", "types", "returns", "replay")  # type: ignore[assignment]
DOCS = Path(__file__).parent


def signature(name: str, function: Any) -> str:
    parts = []
    for parameter in function.parameters:
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        if parameter.kind.value == "keyword-only" and "*" not in parts:
            parts.append("*")
        default = "" if stars or parameter.default is None else f"={parameter.default}"
        parts += [f"{stars}{parameter.name}{default}"] * (parameter.name not in ("self", "cls"))
    return f"{name}({', '.join(parts)})"


def entry(name: str, member: Any, *, required: bool = True) -> list[str]:
    if required and not member.docstring:
        raise ValueError(f"{member.path} is exported, but has no docstring")
    lines = [signature(name, member) if member.is_function else name]
    text = member.docstring.value.splitlines() if member.docstring else []
    if member.is_class and "__init__" in member.members and member["__init__"].lineno:
        lines = [signature(name, member["__init__"])]
    elif member.is_class:
        text += [""]
    if member.is_class:
        for own, part in member.members.items():
            if not own.startswith("_") and not part.is_alias:
                text += entry(f".{own}", part, required=False)
    return [*lines, *(f"    {line}".rstrip() for line in text)]


def is_own(member: Any) -> bool:
    """`types` also stands for the specs."""
    return not member.is_alias or member.target_path.startswith("intrinsic_control._core.specs.")


def build(root: Path = DOCS.parent, packages: tuple[str, ...] = PACKAGES) -> str:
    library = griffe.load("intrinsic_control", search_paths=[root], try_relative_path=False)
    lines = [
        "# API reference",
        "",
        "`python docs/reference.py` builds this page from the docstrings.",
    ]
    for package in packages:
        module = library[package]
        own = [name for name, x in module.members.items() if is_own(x) and name[0] != "_"]
        lines += ["", f"## {package}", "", module.docstring.value.splitlines()[0], "", "```text"]
        for name in map(str, module.exports or own):
            # A function may have the name of the module that holds it.
            member = module[name]
            member = member[name] if member.is_module and name in member.members else member
            lines += [*entry(name, member.final_target if member.is_alias else member), ""]
        lines[-1] = "```"
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(build(), "utf-8")
