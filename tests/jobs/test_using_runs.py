from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pathrec
from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.nodes import Nodes
from tests.graphs import as_dataset, make_graph


@pytest.fixture
def run(movies):
    return movies.train("ease", settings={"penalty": 5}, run="r")


@pytest.mark.parametrize("model", ["ease", "bias"])
def test_recommend_predict_and_explain_give_one_score(movies, cli, tmp_path, model):
    movies.train(model, run="r")
    listed = cli("recommend", "r", "4", "idle", "-k", 3, "--json").json
    assert [(row["user"], row["rank"]) for row in listed] == [
        (user, rank) for user in ("4", "idle") for rank in (1, 2, 3)
    ]
    assert [row["fallback"] for row in listed] == [False] * 3 + [True] * 3
    pd.DataFrame(listed[::-1]).to_csv(tmp_path / "pairs.csv", index=False)
    for row, predicted in zip(listed[::-1], cli("predict", "r", tmp_path / "pairs.csv", "--json").json, strict=True):
        assert predicted == pytest.approx({key: row[key] for key in predicted}, abs=1e-6)
        assert ("rating" in predicted) == (model == "bias")
        explained = cli("explain", "r", row["user"], row["name"], "--json").json
        assert explained["score"] == pytest.approx(row["score"], abs=1e-6)
        assert sum(part["contribution"] for part in explained["parts"]) == pytest.approx(row["score"], abs=1e-6)


def test_an_explanation_scores_all_items_once(run, monkeypatch):
    item, asked, usual = run.recommend(4)["item"][0], [], type(run.model).scores
    monkeypatch.setattr(type(run.model), "scores", lambda model, users: asked.append(users) or usual(model, users))
    assert run.explain(4, item).rank == 1 and len(asked) == 1


def test_a_run_finds_only_users_and_items(run):
    with pytest.raises(InputError, match="Did you mean 'item'"):
        run.find("items", "Film")


def test_evidence_names_the_users_own_items(run, rows):
    explanation = run.explain(4, run.recommend(4)["item"][0])
    named = explanation.evidence.dropna(subset="id")
    assert len(named) and set(named["id"]) <= {item for user, item, _ in rows if user == "4"}
    assert f"item {named['name'][0]} ({named['id'][0]})" in repr(explanation)


def test_predict_answers_every_row_in_order(run, caplog):
    pairs = [(4, "m1"), ("who", "m1"), ("4", "what"), (4.0, "m1")]
    answers = run.predict(pairs)
    assert answers["user"].tolist() == ["4", "who", "4", "4"] and answers["score"][0] == answers["score"][3]
    assert answers["fallback"].tolist() == [False, True, True, False] and "2 of 4 pairs" in caplog.text
    assert len(run.predict(pairs, unknown="skip")) == 2
    with pytest.raises(NotFoundError, match="'who'"):
        run.predict(pairs, unknown="error")


def test_known_unknown_and_filtered_out_users(caplog):
    rows = [("a", "x", 5), ("b", "x", 5), ("b", "y", 5), ("harsh", "x", 1)]
    run = as_dataset(make_graph({"RATED": ("User", "Item", rows)})).train("itemknn", split="none", min_rating=4)
    batch = ["a", "nobody", "harsh"]
    for unknown in (None, "error"):
        with pytest.raises(NotFoundError, match="nobody"):
            run.recommend(batch, unknown=unknown)
    assert run.recommend(batch, unknown="skip")["user"].tolist() == ["a"]
    assert run.recommend(["nobody"], unknown="skip").empty
    marked = run.recommend(batch, unknown="fallback")[["user", "item", "fallback"]].to_numpy().tolist()
    assert marked == [["a", "y", False], ["nobody", "x", True], ["nobody", "y", True], ["harsh", "y", True]]
    assert "2 of 3 users" in caplog.text


def test_lists_are_exactly_as_long_as_they_can_be():
    rows = [("some", item) for item in range(5)] + [("all", item) for item in range(12)]
    run = as_dataset(make_graph({"LIKED": ("User", "Item", rows)})).train("popular", split="random:0.4")
    assert len(run.recommend("some", 3, deny=[5, 6])) == 3
    assert sorted(run.recommend("some", 10, deny=[5, 6])["item"].astype(int)) == [7, 8, 9, 10, 11]
    assert run.recommend("all").empty and len(run.recommend("all", 10**9, include_seen=True)) == 12


def test_filters(run, cli, tmp_path, rows):
    (tmp_path / "allow.csv").write_text("item\nm2\nm40\nm41\nm43\nm44\ngone\n")
    (tmp_path / "deny.txt").write_text("m41\r\n")
    lists = ["--allow", tmp_path / "allow.csv", "--deny", tmp_path / "deny.txt", "--deny", "=Film 43"]
    done = cli("recommend", "r", "0", *lists, "--where", "year >= 2000", "--json")
    assert [row["item"] for row in done.json] == ["m40"] and "'gone'" in done.err
    assert cli("recommend", "r", "0", "--deny", "missing.csv").status == 2
    (tmp_path / "deny.txt").write_text("")
    assert len(cli("recommend", "r", "0", "--deny", tmp_path / "deny.txt", "--json").json) == 10
    assert "Did you mean 'year'" in cli("recommend", "r", "0", "--where", "yaer > 1").err
    assert cli("recommend", "r").status == cli("recommend", "r", "0", "--all").status == 2
    assert not set(run.recommend(k=45)[["user", "item"]].itertuples(index=False)) & {row[:2] for row in rows}


def test_lists_for_everyone_are_streamed(run, cli, tmp_path, monkeypatch):
    whole = run.recommend(k=2)
    monkeypatch.setattr("pathrec.algorithms.blocks.BLOCK_BYTES", 2000)
    assert len(list(run.recommend_batches())) > 3
    assert_frame_equal(pd.DataFrame(cli("recommend", "r", "--all", "-k", 2, "--json").json), whole)
    for name in ("all.parquet", "all.csv"):
        assert "122 rows" in cli("recommend", "r", "--all", "-k", 2, "--out", tmp_path / name).out
    assert_frame_equal(pd.read_parquet(tmp_path / "all.parquet"), whole)
    assert pd.read_csv(tmp_path / "all.csv")["name"].tolist() == ("'" + whole["name"]).tolist()


def test_a_new_users_history_gives_a_personal_list(movies, cli, tmp_path):
    run = movies.train("ease", run="r", min_rating=2, split="none")
    before = run.recommend()
    liked = run.recommend(history={"m1": 5, "m4": 4, "=Film 7": 5, "m10": 1}, k=5)
    numbers = liked["item"].str[1:].astype(int)
    assert (numbers % 3 == 1).all() and not {1, 4, 7, 10} & set(numbers) and not liked["fallback"].any()
    assert_frame_equal(run.recommend(history=["m1", "m4", "m7"], k=5, deny="m10"), liked)
    assert_frame_equal(run.recommend(), before)
    (tmp_path / "new.csv").write_text("user,item,rating\nann,m2,5\nbob,m1,1\nann,gone,5\n")
    done = cli("recommend", "r", "--history", tmp_path / "new.csv", "-k", 1, "--json")
    assert [(row["user"], row["fallback"]) for row in done.json] == [
        ("ann", False),
        ("bob", True),
    ] and "'gone'" in done.err


def test_a_rating_model_gives_new_users_ratings_too(movies):
    history = pd.DataFrame({"user": ["ann", "ann", "bob"], "item": ["m0", "m3", "gone"], "rating": [5, 5, 1]})
    run = movies.train("bias", settings={"user_penalty": 0.01})
    listed = run.recommend(history=history, unknown="fallback")
    assert list(listed) == list(run.recommend("1")) and listed["score"].max() > 5
    assert listed["rating"].equals(listed["score"].clip(1, 5))
    careful, bold = (
        movies.train("semrec", settings={"caution": caution}).recommend(history={"m1": 4, "m4": 2}, k=45)
        for caution in (1, 0)
    )
    assert (careful["score"] < careful["rating"]).all()
    assert careful.set_index("item")["rating"].to_dict() == bold.set_index("item")["score"].to_dict()
    assert "rating" not in movies.train("popular").recommend(history=["m1"])


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (["m1"], "a rating"),
        ({"m1": 9}, "from 1 to 5"),
        ({"no": 3}, "no item"),
        ([], "no item"),
        ({"m1": "x"}, "not a number"),
    ],
)
def test_a_history_that_cannot_be_used(movies, history, message):
    with pytest.raises(InputError, match=message):
        movies.train("bias").recommend(history=history)


@pytest.mark.parametrize("history", [[], {"gone": 3}, pd.DataFrame({"item": [], "rating": []})])
def test_a_history_with_nothing_to_go_on_is_an_unknown_user(movies, history):
    run = movies.train("bias")
    listed = run.recommend(history=history, unknown="fallback")
    assert listed["fallback"].all() and listed["item"].equals(run.recommend("who", unknown="fallback")["item"])
    assert run.recommend(history=history, unknown="skip").empty
    with pytest.raises(NotFoundError, match="no item to go on"):
        run.recommend(history=history, unknown="error")


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("who,item,rating\nann,m1,5\nbob,m2,5\n", 0, "no column 'user' among who"),
        ("7,1,5\n8,2,5\n", 2, "user,item,rating"),
        ("user,item,rating\n", 2, "holds no item"),
    ],
)
def test_a_history_file_is_not_misread_in_silence(run, cli, tmp_path, text, status, message):
    (tmp_path / "new.csv").write_text(text)
    done = cli("recommend", "r", "--history", tmp_path / "new.csv")
    assert done.status == status and message in done.err


def test_a_historys_columns_are_found_by_their_usual_headers(run):
    rows = pd.DataFrame({"customer": ["ann", "bob"], "product": ["m1", "m2"], "stars": [5, 5]})
    plain = rows.set_axis(["user", "item", "rating"], axis=1)
    assert run.recommend(history=rows).equals(run.recommend(history=plain))


def test_a_run_keeps_each_users_own_items():
    rated = [("a", "x", 3, 60), ("a", "z", 5, 0), ("b", "x", 1, 0)]
    relations = {"RATED": ("User", "Item", rated), "VIEWED": ("User", "Item", [("a", "y")])}
    as_dataset(make_graph(relations, interactions={"RATED": 1, "VIEWED": 0.1})).train("popular", run="r")
    own = pathrec.open_run("r").history("a")
    assert own["item"].tolist() == ["z", "x", "y"] and own["rating"].fillna(0).tolist() == [5, 3, 0]
    assert own["time"][1] == pd.Timestamp("1970-01-01 00:01Z")


def test_related_items(run, cli):
    related = cli("related", "r", "m1", "=film 5", "-k", 3, "--json").json
    assert [row["source"] for row in related] == ["m1"] * 3 + ["m5"] * 3
    assert all(
        int(row["item"][1:]) % 3 == int(row["source"][1:]) % 3 and row["item"] != row["source"] for row in related
    )
    assert cli("related", "r", "m1", "--by", "image").status == cli("weights", "r").status == 2


def test_a_user_is_an_id_or_a_whole_name_and_nothing_else(cli):
    graph = make_graph({"RATED": ("User", "Movie", [("u1", "x", 5), ("u1", "y", 3), ("aB", "y", 4), ("aB", "z", 1)])})
    users = Nodes("User", graph.nodes("User").ids, np.array(["aB", "Maribel Ortiz"], object))
    graph = replace(graph, node_tables={**graph.node_tables, "User": users})
    run = as_dataset(graph).train("semrec", run="r", split="none")
    questions = [
        run.recommend,
        run.history,
        run.weights,
        lambda user: run.explain(user, "z").parts,
        lambda user: run.predict([(user, "z")], unknown="error")[["score"]],
    ]
    for ask in questions:
        assert ask("maribel ortiz").equals(ask("u1"))
        for text in ["mari", "Maribel", "Ortiz Maribel", "u", "ab"]:
            with pytest.raises(pathrec.NotFoundError) as refusal:
                ask(text)
            assert "Maribel Ortiz" not in str(refusal.value)
    assert cli("recommend", "r", "mari").status == 2
    assert run.recommend("mari", unknown="fallback")["fallback"].all()
