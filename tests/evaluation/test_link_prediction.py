"""A named target: what its splits hide, its filtered ranks, its notes, and reverse lists."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import rankdata

import pathrec
from pathrec.algorithms.blocks import Threads
from pathrec.evaluation.evaluator import Evaluator
from pathrec.evaluation.link_prediction import filtered_ranks, near_copies
from pathrec.graph_schema.edges import Edges
from pathrec.jobs.experiment import make_split
from tests.graphs import as_dataset, make_graph


def pairs(seed, count, left="c", right="d", sizes=(30, 20)):
    drawn = np.random.default_rng(seed).integers(sizes, size=(count, 2))
    return sorted({(f"{left}{a:02}", f"{right}{b:02}") for a, b in drawn})


TREATS = pairs(0, 150)


@pytest.fixture(scope="module")
def graph():
    relations = {
        "BINDS": ("Compound", "Gene", pairs(1, 90, right="g")),
        "TREATS": ("Compound", "Disease", TREATS),
        "EASES": ("Compound", "Disease", TREATS[::2]),
        "RESEMBLES": ("Compound", "Compound", [p for p in pairs(2, 120, right="c", sizes=(30, 30)) if p[0] < p[1]]),
        "RARE": ("Gene", "Disease", pairs(3, 6, left="g")),
    }
    return make_graph(relations, nodes={"Compound": ["idle"]}, options={"RESEMBLES": {"symmetric": True}})


@pytest.mark.parametrize("seed", range(6))
def test_filtered_ranks_are_mean_ranks_among_the_pairs_that_are_not_true(seed, monkeypatch):
    monkeypatch.setattr("pathrec.evaluation.link_prediction._COLUMN_BYTES", 1000)
    random, one_type = np.random.default_rng(seed), seed % 2 == 1
    shape = (25, 25) if one_type else (300, 12)
    part, scores = random.choice(4, shape, p=[0.6, 0.2, 0.1, 0.1]), random.integers(4, size=shape).astype(float)
    if one_type:
        np.fill_diagonal(part, 0)
    source, target = np.nonzero(part == 3)
    rows = Edges(np.r_[source, shape[0] - 1], np.r_[target, shape[1]])  # the last names an unknown item
    evaluator = Evaluator(
        sp.csr_array(part == 1), rows, np.ones(shape[1], bool), one_type, known=sp.csr_array(part > 0)
    )
    found = filtered_ranks(evaluator, lambda users: scores[users], lambda items: scores.T[items], Threads(2))
    rival = (part == 0) & ~(np.eye(*shape, dtype=bool) & one_type)
    for at, (user, item) in enumerate(zip(source, target, strict=True)):
        lists = scores[user, rival[user]], scores[rival[:, item], item]
        assert found[:, at].tolist() == [rankdata(-np.r_[scores[user, item], others])[0] for others in lists]
    assert found[:, -1].tolist() == [np.inf, np.inf]


def test_a_named_target_hides_its_own_edge_and_no_other(graph):
    split = make_split(graph.targeting("TREATS"), "random:0.3")
    assert split.inner.edge_count("EASES") == graph.edge_count("EASES")
    assert split.graph.edge_count("TREATS") == len(TREATS) - len(split.test)
    as_interactions = replace(graph, schema=replace(graph.schema, interactions={"TREATS": 1.0}))
    under_the_manifest = make_split(as_interactions, "random:0.3")
    assert under_the_manifest.graph.edge_count("EASES") < graph.edge_count("EASES")
    assert under_the_manifest.fingerprint != split.fingerprint


def test_a_symmetric_target_loses_the_mirror_too(graph):
    split = make_split(graph.targeting("RESEMBLES"), None)
    assert len(split.test) and not split.graph.adjacency("RESEMBLES")[split.test.source, split.test.target].any()


def marked(graph, *names):
    marks = np.array(["train", "train", "train", "valid", "test"], object)
    tables = {name: graph.edges(name) for name in names}
    edges = {name: replace(one, columns={"split": np.resize(marks, len(one))}) for name, one in tables.items()}
    relations = {name: replace(graph.schema.relations[name], columns=("split",)) for name in names}
    schema = replace(graph.schema, relations=graph.schema.relations | relations)
    return replace(graph, schema=schema, edge_tables=graph.edge_tables | edges)


def test_a_published_split_is_the_default_and_holds_for_every_relation(graph):
    published = marked(graph, "TREATS", "BINDS")
    split = make_split(published.targeting("TREATS"), None)
    assert str(split.spec) == "column:split"
    assert [set(rows.columns["split"]) for rows in (split.validation, split.test)] == [{"valid"}, {"test"}]
    assert [set(split.graph.edges(name).columns["split"]) for name in ("TREATS", "BINDS")] == [{"train"}] * 2
    assert str(make_split(published, None).spec) == "random:0.2"


def test_the_recorded_ranks_are_those_of_the_runs_own_scores(graph):
    data = as_dataset(marked(graph, "TREATS"))
    run, rows = data.train("rp3beta", target="TREATS", refit=False), data.split(target="TREATS")
    everything = [(user, item) for user in run.users.ids for item in run.items.ids]
    table = run.predict(everything).merge(rows, how="left")
    rivals, ranks = table[table["part"].isna()], []
    for row in table[table["part"] == "test"].itertuples():
        items, users = (rivals[rivals[end] == getattr(row, end)] for end in ("user", "item"))
        last = np.where(np.r_[row.fallback, users["fallback"]], -np.inf, np.r_[row.score, users["score"]])
        ranks.append([rankdata(-np.r_[row.score, items["score"]])[0], rankdata(-last)[0]])
    forward, reverse = 1 / np.array(ranks).T
    assert table.query("part == 'test'")["fallback"].any()
    expected = {"mrr_forward": forward.mean(), "mrr_reverse": reverse.mean(), "hits@3": np.mean(np.array(ranks) <= 3)}
    assert {key: run.metrics[key] for key in expected} == pytest.approx(expected)
    again = pathrec.open_run(run.name).evaluate(k=5)
    assert again.metrics["mrr"] == run.metrics["mrr"] and "hits_reverse@5" in again.baselines["degree"]
    popular = data.train("popular", target="TREATS", refit=False)
    assert popular.metrics["mrr_forward"] == pytest.approx(run.record["baselines"]["degree"]["mrr_forward"])
    difference = pathrec.compare(popular, run).table["difference"][1]
    assert difference == pytest.approx(run.metrics["mrr"] - popular.metrics["mrr"])


def test_a_node_is_its_own_candidate_only_if_the_target_has_loops():
    links = [pair for pair in pairs(4, 60, "e", "e", (12, 12)) if pair[0] != pair[1]]
    loops = [(f"e{number:02}",) * 2 for number in range(11)]
    data = as_dataset(make_graph({"PLAIN": ("Entity", "Entity", links), "LOOPS": ("Entity", "Entity", links + loops)}))
    for target, listed in ("PLAIN", False), ("LOOPS", True):
        run = data.train("popular", target=target, split="none")
        assert ("e11" in set(run.recommend("e11", 20)["item"])) == listed
        assert ("e11" in set(run.recommend("e11", 20, reverse=True)["user"])) == listed


def test_copies_and_inverses_are_pointed_out():
    links = pairs(5, 60, "e", "e", (40, 40))
    back = [pair[::-1] for pair in links]
    relations = {"R": links, "SAME": links[3:], "BACK": back[3:], "HALF": links[::2], "BOTH": links[20:] + back[20:]}
    graph = make_graph({name: ("Entity", "Entity", rows) for name, rows in relations.items()})
    notes = [note.partition(":")[0] for name in ("R", "BOTH") for note in near_copies(graph.targeting(name))]
    assert notes == [
        "SAME is nearly the copy of R",
        "BACK is nearly the inverse of R",
        "BOTH is nearly its own inverse",
    ]


def test_unknown_and_tiny_targets_are_told_so(graph):
    data = as_dataset(graph)
    with pytest.raises(pathrec.InputError, match=r"There is no relation 'TREAT'\. Did you mean 'TREATS'"):
        data.train("popular", target="TREAT")
    assert "RARE has too few edges to validate on" in data.train("popular", target="RARE").record["notes"][0]
    with pytest.raises(pathrec.InputError, match=r"leaves no test rows\. RARE has 6 edges\. Choose another split"):
        data.train("popular", target="RARE", split="random:0.01")


def test_reverse_lists_hold_the_best_users_with_the_same_scores(graph, cli):
    run = as_dataset(graph).train("rp3beta", target="TREATS", split="none")
    forward = run.recommend(k=99).query("not fallback")
    expected = forward.sort_values(["item", "score", "user"], ascending=[True, False, True]).groupby("item").head(4)
    found = run.recommend(k=4, reverse=True)
    assert list(found) == ["item", "rank", "user", "name", "score", "fallback"]
    assert (
        found[["item", "user", "score"]].to_numpy().tolist() == expected[["item", "user", "score"]].to_numpy().tolist()
    )
    first, *rest = found.query("item == 'd03'")["user"]
    listed = cli("recommend", run.name, "d03", "--reverse", "--deny", first, "-k", 3, "--json").json
    assert [row["user"] for row in listed] == rest
    assert run.recommend(["nothing"], reverse=True, unknown="skip").empty
    for words, problem in [(["d03", "--diversity", 0.5], "cannot take --diversity"), (["c01"], "No Disease has")]:
        refused = cli("recommend", run.name, "--reverse", *words)
        assert refused.status == 2 and problem in refused.err
