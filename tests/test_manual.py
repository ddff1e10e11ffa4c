"""The manual's examples: blocks fenced as `sh run` or `python run`, page by page, as after `pathrec demo`.

A block fenced as `text output` shows part of what the example just before it prints. Its lines must come in that order,
though others may come between. Spacing is free, `...` is any text, and `~0.31` is a number within a tenth of 0.31.
`pytest tests/test_manual.py -k PAGE -rP` shows all that a page's examples print.
"""

import math
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pathrec

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(sh|python) run\n(.*?)^```$(?:\n+```text output\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text())]
# A here-document with its body, or else a line with its continuations.
COMMAND = re.compile(r"[^\n]*<<\s*'?(\w+)'?[^\n]*\n.*?\n\1$|(?:\\\n|[^\n])+", re.MULTILINE | re.DOTALL)
WILDCARD = re.compile(r"( ?\.\.\. ?|~[-+]?\d+(?:\.\d+)?)")
NUMBER = re.compile(r"(?<![\d.-])[-+]?\d+(?:\.\d+)?")


def matches(shown, line):
    line, reached = " ".join(line.split()), {0}
    for piece in WILDCARD.split(" ".join(shown.split())):
        if piece.strip() == "...":
            reached = range(min(reached, default=len(line) + 1), len(line) + 1)
        elif WILDCARD.fullmatch(piece):
            numbers = [found for found in NUMBER.finditer(line) if found.start() in reached]
            reached = {found.end() for found in numbers if math.isclose(float(found[0]), float(piece[1:]), rel_tol=0.1)}
        else:
            reached = {place + len(piece) for place in reached if line.startswith(piece, place)}
    return len(line) in reached


def first_missing(shown, printed):
    lines = iter(printed.splitlines())
    wanted = [one for one in shown.splitlines() if one.strip(". ")]
    return next((one for one in wanted if not any(matches(one, line) for line in lines)), None)


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        ("id score\n...\n7   ~0.5", None),
        ("... ~0.3\n7 ...", None),
        ("... ~0.5 ...", None),
        ("7 ~0.6", "7 ~0.6"),
        ("7 0.5", "7 0.5"),
        ("... ~2", "... ~2"),
        ("7 ...\n12 ...", "12 ..."),
    ],
)
def test_shown_output_is_compared(shown, missing):
    assert first_missing(shown, "id  score\n12  0.31\n 7  0.52\n") == missing


@pytest.fixture
def after_demo(module_db, module_home, cli, home):
    """The demo runs once. The pages share its data set, and each gets a copy of its runs and counts."""
    if (module_home / "runs").exists():
        shutil.copytree(module_home, home, dirs_exist_ok=True)
    else:
        assert cli("demo").status == 0
        shutil.copytree(home, module_home, dirs_exist_ok=True)
    with pathrec.connect() as db:
        version = db.dataset("movies").version
        yield
        for name in set(db.datasets()["name"]) - {"movies"}:
            db.drop(name)
        assert db.dataset("movies").version == version, "An example must leave the demo's data as it is"


def shell(code, cli):
    for found in COMMAND.finditer(code):
        command = found[0]
        words = shlex.split(command.replace("\\\n", " "), comments=True) if command.startswith("pathrec ") else []
        if words and not {"|", ">", "&&"} & set(words):
            finished = cli(*words[1:])
            assert finished.status == 0, f"{command}\n{finished.err}"
            yield finished.out
        else:
            yield subprocess.check_output(["bash", "-euo", "pipefail", "-c", command], text=True)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_examples_print_what_is_shown(page, after_demo, cli, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    names, transcript, missing = {"__name__": "manual"}, [], []
    for language, code, shown in EXAMPLE.findall(page.read_text()):
        if language == "python":
            capsys.readouterr()
            exec(compile(code, str(page), "exec"), names)
            printed = capsys.readouterr().out
        else:
            printed = "".join(shell(code, cli))
        transcript.append(f"{code}---\n{printed}")
        missing.append(first_missing(shown, printed))
    print(*transcript, sep="\n")
    assert not any(missing), missing


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_a_page_with_examples_checks_some_output(page):
    shown = [output for *_, output in EXAMPLE.findall(page.read_text()) if re.search(r"\w", output)]
    assert shown
    assert len(shown) == page.read_text().count("```text output"), "An output block follows no example"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", one).lower().replace(" ", "-") for one in headings], name


@pytest.mark.parametrize(
    ("term", "pages"),
    {
        "cold start": ["recommending", "evaluation", "lattice"],
        "early stopping": ["training", "hoprec", "lattice"],
        "fold-in": ["recommending"],
        "ensemble": ["auto"],
        "stacking": ["auto"],
        "leakage": ["evaluation"],
        "leave-one-out": ["evaluation"],
        "hyperparameter": ["tuning", "training"],
        "negative sampling": ["hoprec", "lattice"],
    }.items(),
)
def test_a_search_for_the_fields_term_finds_its_pages(term, pages):
    assert [page for page in pages if term not in (ROOT / "docs" / f"{page}.md").read_text().lower()] == []
