"""`paths`, `similar`, `why` and `export`, on a real database."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from tests.paths.films import RATINGS, write_films

SAME = "U(i)M(j)U|i=j"


@pytest.fixture(scope="module")
def stored_films(module_db, tmp_path_factory):
    return module_db.load(write_films(tmp_path_factory.mktemp("films")))


def scores(finished):
    return [(row["id"], pytest.approx(row["score"])) for row in finished.json]


def test_similar(cli, stored_films, tmp_path):
    def similar(*arguments):
        return cli("similar", "films", *arguments, "--json")

    for engine in ("cypher", "matrix"):
        assert scores(similar("UMU", 42, "--engine", engine)) == [("7", 2 / 3), ("1", 1 / 2), ("8", 1 / 3)]
        assert scores(similar(SAME, 42, "--engine", engine, "-k", 1)) == [("7", 1 / 3)]
    assert similar("UMU", 42, "--measure", "count").json[0] == {"id": "7", "name": "7", "score": 2}
    assert scores(similar("UMG", 42, "--measure", "pcrw")) == [("Animation", 2 / 3), ("Science Fiction", 1 / 3)]

    mixed = similar("MUM", "toy", "story", "--path", "MGM", "--weights", "3,1", "--where", "year<2011 and year!=2001")
    assert scores(mixed) == [("2", 0.75 * 0.8 + 0.25), ("3", 0.75 * 0.4), ("5", 0.25)]
    assert (mixed.json[0]["MUM"], mixed.json[0]["MGM"]) == (0.8, 1)
    assert mixed.err == "Taking 'toy story' for Movie Toy Story [1].\n"

    table = cli("similar", "films", "MUM", "MATRIX", "-k", 1).out
    assert " ".join(table.split()) == "id name score 5 <script>$5 or $10</script> 0.6667"
    assert cli("similar", "films", "UMU", 9).out == "UMU leads from 9 to no other node.\n"
    assert similar("UMU", 9).json == []
    cli("similar", "films", "UMU", 42, "--out", tmp_path / "like.csv")
    assert pd.read_csv(tmp_path / "like.csv")["id"].tolist() == [7, 1, 8]
    printed = cli("similar", "films", "UMU", 42, "--show-cypher").out
    assert [row[0] for row in stored_films._graph.connection.read(printed)] == ["7", "1", "8"]


def test_why_paths_and_export(cli, stored_films, tmp_path):
    along = cli("why", "films", SAME, 42, 7, "--json").json
    assert along["score"] == pytest.approx(1 / 3)
    assert along["atomic"] == [{"path": f"U({n})M({n})U", "count": int(n == 5)} for n in range(1, 6)]
    assert along["through"] == [{"type": "Movie", "id": "1", "name": "Toy Story", "count": 1}]
    assert "users that share a rated movie, with the same rating" in cli("why", "films", SAME, 42, 7).out

    joined = cli("why", "films", "matrix", "ocean", "--max-length", 2, "--json").json
    assert joined["other"] == {"type": "Movie", "id": "4", "name": "Ocean's Eleven"}
    assert [(row["path"], row["count"]) for row in joined["paths"]] == [("MUM", 1)]
    assert "Paths that join Movie Toy Story [1] and User 7" in cli("why", "films", 1, 7, "--from", "M").out
    assert "No path of this length joins User 42 and User 9" in cli("why", "films", 42, 9, "--max-length", 2).out

    listed = cli("paths", "films", "--from", "U", "--to", "User", "--json").json
    assert [row["path"] for row in listed] == ["UMU", SAME, "UMUMU", "U(i)MUM(j)U|i=j", "UMGMU", "U(i)MGM(j)U|i=j"]
    assert (listed[1]["atomic"], listed[1]["reached"], listed[1]["cost"]) == (5, 11 / 25, 11)
    assert "44.0%" in cli("paths", "films", "--max-length", 2).out
    assert "No path" in cli("paths", "films", "--from", "U", "--to", "G", "--max-length", 1).out

    file = tmp_path / "users.npz"
    assert cli("export", "films", "UMU", "--out", file, "--measure", "count", "--json").json["shape"] == [5, 5]
    assert np.load(file)["row_ids"].tolist() == ["1", "42", "7", "8", "9"]
    assert sp.load_npz(file).toarray()[1].tolist() == [1, 3, 2, 1, 0]
    cli("export", "films", "UMU", "--out", file, "-k", 1)
    assert sp.load_npz(file).toarray()[1].tolist() == [0, 0, 2 / 3, 0, 0]


BAD = {
    "similar nothing UMU 42": "There is no data set 'nothing'",
    "similar films UMU 43": "No User has the id or name '43'",
    "similar films MUM matrx": "Did you mean:\n  3  The Matrix",
    "similar films MUM toy": "'toy' fits 2 Movie nodes",
    "similar films UGU 42": "No relation leads from User to Genre",
    "similar films U(6)M(6)U 42": "Its levels are 1, 2, 3, 4, 5",
    "similar films U(i)M(j)U|i<j 42": "PathSim needs a path that reads the same backwards",
    "similar films UMU 42 --measure cosine": "There is no measure 'cosine'",
    "similar films UMU 42 --engine sql": "There is no engine 'sql'",
    "similar films UMU 42 -k 0": "-k",
    "similar films UMU 42 --path MUM": "cannot be mixed",
    "similar films UMU 42 --path UMU": "given twice",
    "similar films UMU 42 --path UMGMU --weights 1": "a number for each path",
    "similar films UMU 42 --path UMGMU --weights 2,-1": "not negative",
    "similar films UMU 42 --path UMGMU --weights 1,nan": "not negative",
    "similar films MUM 1 --where yaer>1": "Did you mean 'year'?",
    "similar films UMU 42 --out rows.txt": "must end in .csv or .parquet",
    f"similar films {'UM' * 7}U 42": "at most 12 steps",
    "why films 42": "Give two nodes",
    "why films UMU 42 43": "No User has the id or name '43'",
    "why films 42 nobody": "No node has the id or name 'nobody'",
    "why films 42 7 --from Person": "There is no node type 'Person'",
    "paths films --max-length 13": "from 1 to 12 steps",
    "paths films --to X": "There is no node type 'X'",
    "export films UMU --out scores.csv": "must end in .npz",
    "export films UMU --out missing/scores.npz": "a folder that exists",
    "export films UM --out scores.npz": "PathSim needs",
}


def test_bad_input_gets_a_message_and_writes_nothing(cli, stored_films, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.iterdir())
    for line, message in BAD.items():
        finished = cli(*line.split())
        assert (finished.status, finished.out) == (2, ""), line
        assert message in finished.err, line
    assert set(tmp_path.iterdir()) == before


def test_one_changed_rating_gives_a_fresh_answer(cli, module_db, stored_films, tmp_path):
    """Last, since it changes the films."""

    def answers():
        kept = [stored_films.why(SAME, 42, 7, engine=engine).score for engine in ("cypher", "matrix")]
        drawn = stored_films.subgraph(SAME, 42, 7).count / 3
        return [*kept, drawn, cli("why", "films", SAME, 42, 7, "--json").json["score"]]

    assert answers() == pytest.approx([1 / 3] * 4)
    module_db.load(write_films(tmp_path, RATINGS.replace("7,2,1", "7,2,5")))
    assert answers() == pytest.approx([2 / 3] * 4)
