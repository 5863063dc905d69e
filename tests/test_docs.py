"""Runs every `python` and `sh` block of the manual, page by page, beside the bundled tables.

A `text` block after a sample in the same section shows part of what that sample prints.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.cli.running import run
from tests.tables import get_bundled_path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```|^#+ ", re.MULTILINE | re.DOTALL)


def find_blocks(page):
    """The language and text of each fenced block. A heading gives two empty strings."""
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def run_line(line):
    """A plain command runs in this process, which saves seconds; the rest go to a shell."""
    program, *arguments = shlex.split(line, comments=True)
    if program == "gaintree" and not re.search(r"[|<>*$]", line):
        result = run(*arguments)
        assert result.code == 0, line + result.err
        return result.err + result.out
    result = subprocess.run(["bash", "-ec", line], capture_output=True, text=True)
    assert result.returncode == 0, line + result.stderr
    return result.stderr + result.stdout


def check_shown(shown, printed):
    """Each paragraph was printed, however its lines were wrapped. `...` stands for anything."""
    for part in re.split(r"\n\n|\.\.\.", shown):
        assert " ".join(part.split()) in " ".join(printed.split()), f"It printed:\n{printed}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"python", "sh"} & dict(find_blocks(page)).keys()],
    ids=lambda page: page.name,
)
def test_doc_samples_run(page, tmp_path, monkeypatch, capsys):
    for path in [
        *get_bundled_path("iris").parent.glob("*.csv"),
        *(ROOT / "docs/examples").iterdir(),
    ]:
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names, printed = {}, None
    for language, code in find_blocks(page):
        if "import onnxruntime" in code and not find_spec("onnxruntime"):
            printed = None  # it has no build for Python 3.15; the page's other samples still run
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = "".join(map(run_line, code.splitlines()))
        elif language != "text":
            printed = None
        elif printed is not None:
            check_shown(code, printed)


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def list_anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_doc_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", read_prose(page))
    assert [link for link in links if not is_valid_link(page, link)] == []
