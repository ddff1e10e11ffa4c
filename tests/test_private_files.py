import os
import stat

import pytest

import pathrec
from pathrec import _files
from tests.graphs import as_dataset, make_graph


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def data():
    return as_dataset(make_graph({"RATED": ("User", "Movie", [("a", "x", 1), ("b", "y", 2)])}))


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_home_its_runs_and_a_dump_are_private(data, tmp_path, monkeypatch):
    monkeypatch.setenv("PATHREC_HOME", str(tmp_path / "new" / "home"))
    run = data.train("mean", split="none")
    data.dump(tmp_path / "dump")
    assert mode(tmp_path / "new" / "home") == mode(run.folder) == mode(tmp_path / "dump") == 0o700


def test_an_open_home_is_closed_by_the_next_command(data, home, cli):
    folders = [data.train("mean", split="none").folder, home / "runs", home]
    for folder in folders:
        folder.chmod(0o755)
    assert cli("runs").status == 0 and set(map(mode, folders)) == {0o700}


@pytest.mark.parametrize("kind", ["shared with other files", "the account's home", "sticky"])
def test_a_folder_with_other_uses_keeps_its_mode(data, home, monkeypatch, kind):
    (home / "runs").mkdir()
    if kind == "shared with other files":
        (home / "notes.txt").touch()
    if kind == "the account's home":
        monkeypatch.setenv("HOME", str(home))
    home.chmod(before := 0o1777 if kind == "sticky" else 0o755)
    data.train("mean", split="none")
    assert mode(home) == before and len(pathrec.list_runs()) == 1
    assert {mode(entry) for entry in home.iterdir() if entry.is_dir()} == {0o700}


def test_all_that_a_home_holds_is_on_the_list_that_is_protected(db, home, tmp_path):
    (tmp_path / "likes.csv").write_text("user,item\na,x\nb,y\nb,\n")
    db.load(pathrec.init(tmp_path / "likes.csv", out=tmp_path / "m.toml"), skip_bad_rows=True).train(
        "popular", split="none"
    )
    db.forget("m", "a")
    assert {"rejected", "runs", "copies"} <= {entry.name for entry in home.iterdir()} <= set(_files._FOLDERS)
