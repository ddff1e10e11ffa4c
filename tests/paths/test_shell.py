import io
import json
import os
import sys
import time

import pexpect
import pytest
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from pathrec.cli.completion import ShellCompleter, words_of
from pathrec.cli.shell import Runs, shell_commands
from tests.graphs import make_graph
from tests.paths.films import write_films


@pytest.fixture(scope="module")
def stored_films(module_db, tmp_path_factory):
    return module_db.load(write_films(tmp_path_factory.mktemp("films")))


@pytest.mark.parametrize(
    ("line", "words"),
    {
        "similar  U(i)M(j)U|i=j 42": ["similar", "U(i)M(j)U|i=j", "42"],
        "why Ocean's 'Ocean's Eleven' \"a b\"": ["why", "Ocean's", "Ocean's Eleven", "a b"],
        "path UM{year > 1 and new}U": ["path", "UM{year > 1 and new}U"],
        "--where \"kind='a b'\" 'toy st": ["--where", "kind='a b'", "toy st"],
    }.items(),
)
def test_words(line, words):
    assert [word.text for word in words_of(line)] == words


@pytest.mark.parametrize(
    ("line", "offered"),
    {
        "ex": ["export", "explain", "exit"],
        "help re": ["recommend"],
        "similar UM": ["UMU", "UMG"],
        "similar -k 3 MGM toy": ['"Toy Story"', '"Toy Story 2"'],
        "similar MGM \"ocean's e": ['"Ocean\'s Eleven"'],
        "similar MGM matrx": ['"The Matrix"'],
        "similar MGM 1 --me": ["--measure"],
        "similar MGM 1 --measure p": ["pathsim", "pcrw"],
        "similar MGM 1 --path MU": ["MUM"],
        "similar UGU ": [],
        "why UMG 42 cr": ["Crime"],
        "why 42 cri": ['"<script>$5 or $10</script>"', "Crime"],
        "paths --from g": ["Genre"],
        "recommend 4": ["42"],
        "explain 42 rou": ['"Route 42"'],
        "nonsense ": [],
    }.items(),
)
def test_completions(films, line, offered):
    runs = Runs("films", [])
    completer = ShellCompleter(films, runs.names, shell_commands("films", films, runs))
    assert [one.text for one in completer.get_completions(Document(line), None)] == offered


def test_lines_from_a_pipe(cli, stored_films, monkeypatch):
    def shell(lines, *options):
        monkeypatch.setattr(sys, "stdin", io.StringIO(lines))
        return cli("shell", "films", *options)

    failed = shell("recommend 42\nsimlar\nsimilar UMU\n# a note\n\nfind M matrx\nschema\nhelp why\nexit\nhelp\n")
    assert failed.status == 2
    for message in ("films has no run yet", "Did you mean 'similar'?", "Missing argument"):
        assert message in failed.err
    for text in ("The Matrix", "IN_GENRE", "--max-length"):
        assert text in failed.out
    assert "Ctrl-R" not in failed.out
    assert shell("", "--run", "missing").status == 2

    first = stored_films.train("popular", run="first", split="none")
    second = stored_films.train("ease", run="second", split="none")
    done = shell(
        "recommend 42 -k 2\nexplain first 42 ocean\nuse second\nrecommend 8\npath UMU\n", "--run", "first", "--json"
    )
    best, explained, _, other, path = map(json.loads, done.out.splitlines())
    assert done.status == 0
    assert best == first.recommend("42", 2).to_dict("records")
    assert explained["score"] == first.explain("42", "4").score
    assert other == second.recommend("8").to_dict("records")
    assert path["long"] == "User-[RATED]->Movie<-[RATED]-User"


def test_lists_hold_repeats_as_the_run_was_trained_and_take_rules(cli, stored_films, monkeypatch):
    run = stored_films.train("popular", run="again", split="none", include_seen=True)
    monkeypatch.setattr(sys, "stdin", io.StringIO("recommend 42\nrecommend 42 --no-include-seen --deny 4\n"))
    usual, shaped = map(json.loads, cli("shell", "films", "--json").out.splitlines())
    assert usual == run.recommend("42").to_dict("records")
    assert set(run.history("42")["item"]) < {row["item"] for row in usual}
    assert shaped == run.recommend("42", include_seen=False, deny="4").to_dict("records")


def test_a_run_stays_open_until_it_is_replaced(films):
    runs = Runs("films", [])
    films.train("popular", run="one", split="none")
    assert runs.open() is runs.open("one")
    films.train("ease", run="one", split="none")
    assert runs.open().record["model"] == "ease"


def start(dataset, program=("-m", "pathrec")):
    environment = {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = [*program, "shell", dataset]
    shell = pexpect.spawn(sys.executable, command, env=environment, encoding="utf-8", timeout=60, dimensions=(40, 150))
    at_prompt(shell)
    return shell


def at_prompt(shell):
    # Bracketed paste goes on once for each prompt, when the terminal is ready for keys.
    shell.expect_exact("\x1b[?2004h")


def answer(shell, keys, expected):
    shell.send(keys + "\r")
    shell.expect_exact("\x1b[?2004l")
    shell.expect(expected)
    at_prompt(shell)


def test_in_a_terminal(stored_films, home):
    FileHistory(home / "shell_history").store_string("why U(i)M(j)U|i=j 42 7")
    with start("films") as shell:
        shell.send("\x1b[A")
        shell.expect_exact("42 7")
        answer(shell, "", r"0\.3333")
        for keys, completed in [("simi\t", "lar"), (" MU\t", "U.*M"), (" matr\t", 'Matrix"')]:
            shell.send(keys)
            shell.expect(completed)
        answer(shell, "", r"</script> +0\.6667")
        answer(shell, "similar UGU 42", "No relation leads")
        shell.send("half a line")
        shell.expect_exact("line")
        shell.sendintr()
        at_prompt(shell)
        answer(shell, "why U(i)M(j)U|i=j 42 7", r"pathsim of 42 and 7: 0\.3333")
        shell.sendeof()
        shell.expect(pexpect.EOF)
        assert shell.wait() == 0
    assert '+similar MUM "The Matrix"' in (home / "shell_history").read_text()


def test_ctrl_c_ends_the_query_in_the_database(module_db):
    rows = [(user, movie, (user + movie) % 5) for user in range(200) for movie in range(100)]
    module_db._write(make_graph({"RATED": ("User", "Movie", rows)}, name="dense"))

    def counting():
        queries = module_db._connection.read("SHOW TRANSACTIONS YIELD currentQuery")
        return any("sum(walks)" in (query or "") for (query,) in queries)

    def wait_until(state, tries):
        assert any(counting() == state or time.sleep(0.1) for _ in range(tries))

    # Two hundred million hops take minutes, so Neo4j is given them only with its limits lifted.
    lifted = """
from pathrec.algorithms import node_scores, path_counts
node_scores._WORTH_KEEPING = path_counts._DATABASE_EDGES = path_counts._DATABASE_EDGES_EACH = 10**12
import pathrec.__main__
"""
    with start("dense", ("-c", lifted)) as shell:
        shell.send("similar U(a)M(b)UMUMUMUMU(b)M(a)U 1\r")
        wait_until(True, 600)
        shell.sendintr()
        shell.expect_exact("Stopped.")
        at_prompt(shell)
        wait_until(False, 50)
        answer(shell, "similar UMU 1 -k 1 --measure count", r"0 +0 +100")
