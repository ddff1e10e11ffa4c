from dataclasses import replace

import numpy as np
import pytest

from pathrec.errors import InputError
from pathrec.jobs.experiment import make_split
from tests.graphs import as_dataset, make_graph

KINDS = ["random:0.2", "per-user:0.2", "last:2", "time:800", "kfold:2/5", "cold-items:0.2", "cold-users:0.2"]
random = np.random.default_rng(0)
ROWS = [
    (f"u{user}", f"i{item}", random.integers(1, 6), random.integers(1000))
    for user, item in np.argwhere(random.random((60, 40)) < 0.3)
]


def graph_of(rows=ROWS, **options):
    return make_graph({"RATED": ("User", "Item", rows)}, **options)


def pairs(split, edges):
    return set(zip(split.user_ids[edges.source], split.item_ids[edges.target], strict=True))


def parts(split):
    return [pairs(split, edges) for edges in (split.inner.edges("RATED"), split.validation, split.test)]


@pytest.mark.parametrize("spec", [*KINDS, "none"])
def test_the_three_parts_share_out_every_pair(spec):
    split = make_split(graph_of(), spec)
    train, valid, test = parts(split)
    assert train | valid | test == {row[:2] for row in ROWS}
    assert len(train) + len(valid) + len(test) == len(ROWS)
    assert valid and bool(test) == (spec != "none")
    assert split.included and pairs(split, split.graph.edges("RATED")) == train | valid


@pytest.mark.parametrize("spec", KINDS)
def test_a_split_depends_on_ids_and_seed_alone(spec):
    other = graph_of([(u, i, 6 - r, t) for u, i, r, t in reversed(ROWS)], nodes={"User": ["a"], "Item": ["a"]})
    assert parts(make_split(other, spec, 3)) == parts(make_split(graph_of(), spec, 3))
    if not spec.startswith(("last", "time")):
        assert make_split(graph_of(), spec, 3).fingerprint != make_split(graph_of(), spec, 4).fingerprint


def test_the_draw_is_the_same_in_every_process_and_release():
    assert make_split(graph_of(), "random:0.2").fingerprint == "ac6e3188b22c825d"


def test_each_kind_holds_out_what_it_says():
    graph, time_of = graph_of(), {row[:2]: row[3] for row in ROWS}
    assert len(make_split(graph, "random:0.3").test) == round(0.3 * len(ROWS))
    counts = np.bincount(graph.edges("RATED").source)
    assert np.abs(np.bincount(make_split(graph, "per-user:0.25").test.source) - counts / 4).max() <= 0.5
    assert make_split(graph, "per-user:0.99").graph.edge_count("RATED") == 60
    folds = [parts(make_split(graph, f"kfold:{fold}/3"))[2] for fold in (1, 2, 3)]
    assert sorted(pair for fold in folds for pair in fold) == sorted(time_of)
    for end, spec, count in [(0, "cold-users:0.2", 12), (1, "cold-items:0.2", 8)]:
        train, valid, test = ({pair[end] for pair in part} for part in parts(make_split(graph, spec)))
        assert len(test) == count and not (train & valid or train & test or valid & test)
    for user in graph.nodes("User").ids:
        times = [sorted(time_of[p] for p in part if p[0] == user) for part in parts(make_split(graph, "last:2"))]
        assert len(times[2]) == 2 and times[0][-1] <= times[1][0] <= times[1][-1] <= times[2][0]
    train, valid, test = (
        [time_of[pair] for pair in part] for part in parts(make_split(graph, "time:1970-01-01T00:10"))
    )
    assert max(train) < min(valid) <= max(valid) < 600 <= min(test)


@pytest.mark.parametrize("spec", KINDS)
def test_held_out_pairs_are_hidden_in_other_relations(spec):
    everything = [row[:2] for row in ROWS]
    graph = make_graph(
        {
            "RATED": ("User", "Item", ROWS),
            "REVIEWED": ("User", "Item", everything),
            "SHOWN_TO": ("Item", "User", [(item, user) for user, item in everything]),
            "IN": ("Item", "Genre", [("i1", "g")]),
        }
    )
    split = make_split(graph, spec)
    for view in (split.graph, split.inner):
        visible = view.adjacency("RATED")
        assert not (view.adjacency("REVIEWED") != visible).nnz and not (visible != view.adjacency("SHOWN_TO").T).nnz
        assert "IN" not in view.visible


def test_cold_items_have_no_interaction_of_any_kind():
    views = [("viewer", f"i{item}") for item in range(40)]
    relations = {"RATED": ("User", "Item", ROWS), "VIEWED": ("User", "Item", views)}
    split = make_split(make_graph(relations, interactions={"RATED": 1, "VIEWED": 0.1}), "cold-items")
    assert set(split.graph.edges("VIEWED").target) == set(range(40)) - set(split.test.target)


@pytest.mark.parametrize(("rule", "earlier"), [("latest", 4), ("mean", 4.5), ("sum", 9), ("count", 2)])
def test_nothing_later_leaks_across_a_time_split(rule, earlier):
    rated = [("a", "x", 5, 1), ("a", "x", 4, 2), ("a", "x", 1, 20), ("b", "x", 3, 10)]
    relations = {"RATED": ("User", "Item", rated), "KNOWS": ("User", "User", [("a", "b", 1, 3), ("b", "a", 1, 30)])}
    graph = make_graph(relations, options={"RATED": {"repeats": rule}})
    split = make_split(graph, "time:10")
    assert split.graph.edges("RATED").weight.tolist() == [earlier] and split.test.weight[0] == 1
    assert split.graph.edges("KNOWS").time.tolist() == [3]
    if rule == "latest":
        assert make_split(graph, "time:10", min_rating=3).graph.edges("RATED").weight.tolist() == [4]


def test_the_threshold_and_the_core_apply_before_the_split():
    kept = {row[:2] for row in ROWS if row[2] >= 3}
    passes = 0
    while thin := {p for p in kept if min(sum(p[end] == q[end] for q in kept) for end in (0, 1)) < 6}:
        kept, passes = kept - thin, passes + 1
    split = make_split(graph_of(), "random:0.2", min_rating=3, core=6)
    assert passes > 1 and set.union(*parts(split)) == kept
    assert set(split.item_ids[split.candidates]) == {item for _, item in kept}


def with_column(labels):
    graph = graph_of()
    edges = graph.edges("RATED")
    column = np.resize(np.array(labels, object), len(edges))
    return replace(graph, edge_tables={"RATED": replace(edges, columns={"part": column})})


def test_a_named_validation_part_is_not_trained_on():
    split = make_split(with_column(["train", "Train", "val", "TEST "]), "column:part")
    assert not split.included and split.graph.edge_count("RATED") == len(ROWS[::4]) + len(ROWS[1::4])
    assert len(split.validation) == len(ROWS[2::4])
    assert make_split(with_column(["train", "test"]), "column:part").included
    with pytest.raises(InputError, match="'holdout'"):
        make_split(with_column(["train", "holdout"]), "column:part")


def test_written_files_give_the_same_split_back(tmp_path):
    rows = as_dataset(graph_of()).split("last:1")
    for part, table in rows.groupby("part"):
        table.to_csv(tmp_path / f"{part}.csv", index=False)
    rows[rows["part"] != "test"].to_csv(tmp_path / "both.csv", index=False)
    original = make_split(graph_of(), "last:1")
    three = make_split(graph_of(), f"files:{tmp_path}/train.csv,{tmp_path}/valid.csv,{tmp_path}/test.csv")
    assert parts(three) == parts(original) and not three.included
    two = make_split(graph_of(), f"files:{tmp_path}/both.csv,{tmp_path}/test.csv")
    assert two.fingerprint == original.fingerprint and two.included


def test_files_may_hold_what_the_data_set_lacks(tmp_path, caplog):
    graph = graph_of([("a", "x", 5), ("a", "y", 4), ("b", "x", 2), ("b", "y", 1)])
    (tmp_path / "train.csv").write_text("user,item\na,x\na,y\nb,x\nc,x\n")
    (tmp_path / "test.csv").write_text("user,item,rating\na,y,3\nnew,x,2\nb,newer,1\n")
    split = make_split(graph, f"files:{tmp_path}/train.csv,{tmp_path}/test.csv")
    assert parts(split) == [{("a", "x"), ("b", "x")}, set(), {("a", "y"), ("new", "x"), ("b", "newer")}]
    assert sorted(split.test.weight) == [1, 2, 3]
    assert "1 of the 4 pairs" in caplog.text and "1 training pairs are also held out" in caplog.text
    assert "an id that test lacks, such as user 'b' with item 'newer'" in caplog.text
    (tmp_path / "train.csv").write_text("item,user\na,x\nb,x\n")
    with pytest.raises(InputError, match="check its columns"):
        make_split(graph, f"files:{tmp_path}/train.csv,{tmp_path}/test.csv")


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("randm:0.2", {}, "Did you mean 'random'"),
        ("random:20", {}, "between 0 and 1"),
        ("random:nan", {}, "between 0 and 1"),
        ("random:0.0001", {}, "no test rows"),
        ("kfold:5", {}, "kfold:1/5"),
        ("last:0", {}, "1 or more"),
        ("time:01/02/2024", {}, "2015-01-31"),
        ("time:2030-01-01", {}, "between 1970-01-01T00:00:0"),
        ("files:one.csv", {}, "TRAIN,TEST"),
        ("column:part", {}, "keeps no column"),
        ("none", {"min_rating": 6}, "highest value in RATED is 5"),
        ("none", {"core": 50}, "leaves no edges"),
    ],
)
def test_a_split_that_cannot_work_says_why(spec, options, message):
    with pytest.raises(InputError, match=message):
        make_split(graph_of(), spec, **options)


@pytest.mark.parametrize(
    ("times", "spec", "message"),
    [
        ([np.nan, np.nan], "time:5", "No event of RATED has a time"),
        ([np.nan, np.nan], "last:1", "No event of RATED has a time"),
        ([0, 0], "time:5", "Every event of RATED is at 1970-01-01T00:00:00"),
        ([0], "leave-one-out", "has 1 interaction. It tests only a User that has earlier ones"),
    ],
)
def test_a_split_by_time_says_what_the_times_lack(times, spec, message):
    rows = [("u", f"m{at}", 1, time) for at, time in enumerate(times)]
    with pytest.raises(InputError, match=message):
        make_split(make_graph({"RATED": ("User", "Movie", rows)}), spec)
