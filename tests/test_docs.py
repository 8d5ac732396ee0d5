import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if code(page)], ids=lambda p: p.name)
def test_the_code_on_each_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(code(page), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(
        r"\]\((?!https?:)([^)#]+)",
        re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL),
    )
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/api/*.rst")), ids=lambda page: page.stem)
def test_every_export_has_a_docstring(page):
    module = importlib.import_module(f"intrinsic_control.{page.stem}")
    own = [x for x in vars(module) if getattr(vars(module)[x], "__module__", "") == module.__name__]
    names = getattr(module, "__all__", [name for name in own if name[0] != "_"])
    found = {name: getattr(module, name) for name in names if name != "rescore_replay"}
    # A record without one gets its signature.
    bare = [
        x for x, y in found.items() if callable(y) and (y.__doc__ or f"{x}(").startswith(f"{x}(")
    ]
    assert found and not bare


# The third needs a trained run, so the test of that example executes it.
@pytest.mark.parametrize(
    ("name", "small"),
    [
        ("1_tour", {"SIZE": 40}),
        ("2_two_levels", {"STEPS": 1600}),
        ("4_many_seeds", {"SEEDS": 2, "STEPS": 2048}),
    ],
)
def test_notebooks_run(notebook, name, small):
    assert notebook(name, **small).keys() & {"policy", "points"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text("utf-8")):
        text = (page.parent / (path or page.name)).read_text("utf-8").lower()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
