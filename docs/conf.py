"""Builds the site from the repository's root, so that links hold in both; see api.md."""

import re
import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes

project = html_title = "intrinsic_control"
root_doc = "README"
include_patterns = ["*.md", "docs/**", "notebooks/*.ipynb", "benchmarks/results/*.md"]
exclude_patterns = [".*", "site", "runs"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.mermaid"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors, myst_fence_as_directive, nb_execution_mode = 3, ["mermaid"], "off"
default_role, add_module_names = "code", False
autodoc_default_options = {"members": True, "undoc-members": True, "member-order": "bysource"}
autodoc_typehints, autodoc_preserve_defaults = "none", True
autodoc_mock_imports = ["stable_baselines3"]

CONTENTS = {
    "Start here": "docs/concepts notebooks/*",
    "Parts": "docs/rewards docs/bonuses docs/options docs/task-graphs docs/subgoals",
    "Papers": """docs/control-what-you-can docs/achievements docs/feature-control docs/option-critic
        docs/feudal docs/h-dqn docs/skills docs/continuous-control""",
    "Your own": "docs/environments docs/spaces docs/envpool docs/own-loop docs/other-agents",
    "Experiments": "docs/runs docs/trained-agents docs/scaling docs/speed benchmarks/results/*",
    "Reference": "docs/api docs/api/* docs/contributing CHANGELOG",
}


def add_contents(app: Any, name: str, source: list[str]) -> None:
    """GitHub would show these lists as code, so the README lacks them."""
    for caption, pages in CONTENTS.items() if name == root_doc else ():
        lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *pages.split()]
        source[0] += "\n".join(["", *lines, "```", ""])


def keep_equations(app: Any, kind: str, name: str, _: Any, __: Any, lines: list[str]) -> None:
    """To reStructuredText, |x| is a substitution, *x emphasis, and a plural of code an error."""
    if lines and lines[0].startswith("Alias for field number"):
        lines.clear()
    for number, line in enumerate(lines):
        parts = re.split(r"(`[^`]*`)", line)
        parts[::2] = (re.sub(r"([|*])", r"\\\1", x) for x in parts[::2])
        parts[2::2] = (re.sub(r"^(?=\w)", r"\\ ", x) for x in parts[2::2])
        lines[number] = line if ">>>" in line else "".join(parts)


def link_names(app: Any, document: nodes.document) -> None:
    """A name such as `envs.make` leads to its entry, if it has one."""
    for code in list(document.findall(nodes.literal)):
        name = re.fullmatch(r"(\w+\.\w+)(\(.*\))?", code.astext())
        if name and not isinstance(code.parent, nodes.reference | addnodes.pending_xref):
            target = f"intrinsic_control.{name[1]}"
            link = addnodes.pending_xref("", refdomain="py", reftype="obj", reftarget=target)
            code.replace_self(link)
            link.append(code)


def add_index(app: Any, error: Exception | None) -> None:
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Any) -> None:
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", keep_equations, priority=100)
    app.connect("doctree-read", link_names)
    app.connect("build-finished", add_index)
