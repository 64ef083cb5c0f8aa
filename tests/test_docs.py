"""The documentation's examples run, and its links resolve."""

import re
import shlex
from pathlib import Path

import pytest

import evidencelab as el
from evidencelab.cli.main import run_command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def parametrize_pages(language):
    matching_pages = [page for page in PAGES if find_code_blocks(page, language)]
    return pytest.mark.parametrize("page", matching_pages, ids=lambda page: page.name)


@parametrize_pages("python")
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in find_code_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


@parametrize_pages("console")
def test_the_commands_succeed(page, tmp_path, monkeypatch, capsys):
    """They may name nile.csv, penguins.csv and new.csv, and runs 1 and 2, which are of the Nile."""
    monkeypatch.chdir(tmp_path)
    for name in ("nile", "penguins"):
        el.example(name).frame.to_csv(f"{name}.csv", index=False)
    Path("new.csv").write_text("year\n1900\n1985\n")
    assert (
        run_command(["compare", "nile.csv"])
        == run_command(["compare", "nile.csv", "--model", "linear"])
        == 0
    )
    for line in "".join(find_code_blocks(page, "console")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "evidencelab"
        assert run_command(arguments) == 0, f"{line}: {capsys.readouterr().err}"


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_readme_lists_page(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in find_anchors(target), anchor
    assert page == PAGES[0] or f"docs/{page.name}" in PAGES[0].read_text("utf-8")
