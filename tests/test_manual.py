"""The manual's examples: blocks fenced as `sh run` or `python run`, page by page, as after `pathrec demo`."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python) run\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A here-document with its body, or else a line with its continuations.
COMMAND = re.compile(r"[^\n]*<<\s*'?(\w+)'?[^\n]*\n.*?\n\1$|(?:\\\n|[^\n])+", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture
def after_demo(db, cli, home, kept):
    """The demo runs once. Later pages get its data loaded again, and a copy of its run."""
    if (kept / "runs").exists():
        db.load(kept / "movies.toml")
        shutil.copytree(kept / "runs", home / "runs")
    else:
        assert cli("demo", "--files", kept).status == 0
        shutil.copytree(home / "runs", kept / "runs")


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem)
def test_examples_run(page, after_demo, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    names = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for found in COMMAND.finditer(code):
            command = found[0]
            words = shlex.split(command.replace("\\\n", " "), comments=True) if command.startswith("pathrec ") else []
            if words and not {"|", ">", "&&"} & set(words):
                finished = cli(*words[1:])
                assert finished.status == 0, f"{command}\n{finished.err}"
            else:
                subprocess.run(["bash", "-euo", "pipefail", "-c", command], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", one).lower().replace(" ", "-") for one in headings], name
