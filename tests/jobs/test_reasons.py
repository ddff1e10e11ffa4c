"""Reasons in words, the events that they name, and why an item is not listed."""

import re
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp
from pandas.testing import assert_frame_equal

import pathrec
from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.base import Model, Term
from pathrec.models.baselines.item_based import ItemKnn
from pathrec.models.sequence.hops import Hops
from pathrec.models.sequence.ordered import Log
from pathrec.runs.forget import forget_in_runs
from pathrec.runs.reasons import Reasoner
from tests.graphs import as_dataset, make_graph

CART = {"m1": 5, "m4": 4, "m7": 5, "m2": 1}
MODELS = {
    "ease": {"penalty": 5},
    "pathscore": {},
    "factors": {"sweeps": 20},
    "semrec": {},
    "auto": {"task": "ranking", "members": ["rp3beta", "pathscore", "ease"]},
}


def named(explanation):
    return explanation.events.query("kind == 'item'")


@pytest.mark.parametrize("model", MODELS)
def test_lists_and_explanations_give_one_reason_whose_events_add_up(rich, model):
    run = rich.train(model, settings=MODELS[model])
    for users, options in [(["4"], {}), (["4", "5"], {}), (["4"], {"history": CART}), (["new"], {"history": CART})]:
        listed = run.recommend(users, 2, why=True, **options)
        assert_frame_equal(listed.drop(columns="reason"), run.recommend(users, 2, **options))
        row = listed.iloc[-1]
        why = run.explain(row["user"], row["item"], **options)
        assert (why.reason, why.rank, why.kept_out, why.why_not) == (row["reason"], 2, None, None)
        assert why.events["amount"].sum() == pytest.approx(row["score"], abs=1e-4)
        assert why.events["share"].abs().sum() == pytest.approx(1) == why.parts["share"].abs().sum()
        assert not re.search(r"[{}]|UM|rp3|ease|bias", " ".join([why.reason, *why.parts["reading"]]))
        assert all(f'"{name}"' in why.reason for name in named(why).query("amount > 0")["name"])


@pytest.mark.parametrize(
    ("model", "settings"),
    [("ease", {"penalty": 5}), ("itemknn", {"shrink": 1}), ("spectral", {"rank": 3, "beta": 0.1})],
)
def test_an_events_amount_is_what_a_linear_score_loses_without_it(movies, model, settings):
    run, history = movies.train(model, settings=settings), ["m0", "m3", "m6", "m9", "m1"]
    losses = {}
    for item in [None, *history]:
        score = run.predict([("new", "m12")], history=[one for one in history if one != item])["score"][0]
        losses[item] = losses[None] - score if item else score
    events = named(run.explain(None, "m12", history=history))
    assert events["id"].tolist()[:2] == sorted(history, key=lambda item: -losses[item])[:2]
    assert events["amount"].tolist() == pytest.approx([losses[item] for item in events["id"]], rel=1e-4)


@pytest.mark.parametrize(("model", "settings"), [("hoprec", {"dimensions": 32, "walks": 100_000}), ("sequence", {})])
def test_other_models_name_the_events_that_are_like_the_item(rows, model, settings):
    timed = [(*row, time) for time, row in zip(np.random.default_rng(0).permutation(len(rows)), rows, strict=True)]
    run = as_dataset(make_graph({"RATED": ("User", "Movie", timed)})).train(model, settings=settings, threads=1)
    for item, alike, other in [("m12", {"m0", "m3"}, "m1"), ("m13", {"m1", "m4"}, "m2")]:
        events = named(run.explain(None, item, history=[*sorted(alike), other]))
        assert set() < set(events["id"][events["amount"] > 0]) <= alike


def shop(model="itemknn", user="Customer", **job):
    log = [("ann", "tea", 1, day * 86400) for day in (0, 7, 14)] + [("ann", "cup", 1, 9), ("cy", "jam", 1, 9)]
    log += [("bob", item, 1, 9) for item in ("tea", "pot")]
    brands = [("tea", "Alder"), ("pot", "Alder"), ("jam", "Rowan"), ("cup", "Rowan")]
    relations = {"PURCHASES": (user, "Product", log), "OF_BRAND": ("Product", "Brand", brands)}
    graph = make_graph(relations, name="shop", options={"PURCHASES": {"feedback": "implicit"}})
    return as_dataset(graph).train(model, split="none", **job)


def test_reasons_speak_in_the_graphs_own_words():
    run = shop()
    said = 'Because {} bought "tea", and customers who bought it also bought this one. Nothing else counts.'
    assert run.recommend("ann", 1, why=True)["reason"][0] == said.format("you")
    assert run.recommend("pot", 1, why=True, reverse=True)["reason"][0] == said.format("they")
    assert run.explain("ann", "pot").parts["reading"][0] == "what customers with the same products bought"
    fallback = run.recommend("who", 1, why=True, unknown="fallback")["reason"][0]
    assert fallback == "Because it is popular. The model knows nothing of you that bears on it."
    assert shop("frequent").explain("ann", "tea").reason.startswith("Because you bought it 3 times, about every week.")
    assert run.recommend([], why=True)["reason"].empty


def test_a_shared_neighbour_is_named_until_it_is_forgotten():
    shop("pathscore", settings={"paths": ["CPBP"]}, run="brands")
    run = pathrec.open_run("brands")
    assert 'you bought "tea", and this one shares the brand "Alder" with it.' in run.explain("ann", "pot").reason
    assert forget_in_runs("shop", "Brand", "Alder", name=None, server=None)["runs"] == ["brands"]
    assert "this one shares a brand with it." in run.explain("ann", "pot").reason
    assert "Alder" not in (run.folder / "nodes.json").read_text()


def test_a_predicted_link_is_told_as_a_chain_of_facts():
    binds = [(f"c{at}", f"g{at % 10}") for at in range(40)]
    causes = [(f"g{at}", f"d{at}") for at in range(10)]
    treats = [(f"c{at}", f"d{at % 10}") for at in range(1, 40)]
    relations = {"BINDS": ("Compound", "Gene", binds), "CAUSES": ("Gene", "Disease", causes)}
    graph = make_graph(relations | {"TREATS": ("Compound", "Disease", treats)})
    run = as_dataset(graph).train("rules", target="TREATS", settings={"max_length": 2}, split="none")
    why = run.explain("c0", "d0")
    assert why.reason.startswith('Because "c0" binds "g0", which causes "d0". ')
    assert run.recommend("d0", 1, reverse=True, why=True)["reason"][0] == why.reason
    assert [node["relation"] for node in why.events["chain"][0]] == [None, "BINDS", "CAUSES"]
    assert why.parts["reading"][0] == 'the diseases caused by the genes bound by "c0"'


def test_evidence_against_is_told_as_such(movies):
    run = movies.train("ease", settings={"penalty": 5})
    weights = run.model.weights[:, run.items.rows(["m12"])[0]]
    best, worst = (run.items.ids[run.model.items[at]] for at in (weights.argmax(), weights.argmin()))
    why = run.explain(None, "m12", history=[best, worst])
    assert np.sign(named(why).set_index("id")["share"]).to_dict() == {best: 1, worst: -1}
    assert re.search(rf'% speaks against it \("=Film {worst[1:]}"\)', why.reason)
    assert run.explain(None, "m12", history=[worst]).reason.startswith("It scores low because")


class Opaque(ItemKnn):
    name = ""
    explain, terms = Model.explain, Model.terms


def test_a_model_that_does_not_explain_itself_gets_no_invented_reason(movies):
    reasons = set(movies.train(Opaque()).recommend("4", why=True)["reason"])
    assert reasons == {f"The model {__name__}:Opaque gives it this score, and does not say why."}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("popularity", "history", "said"),
    [(0.6, 0, "That is 60%"), (0.01, 0.06, "no single event"), (0.01, 0, "be traced"), (0, -0.06, "be traced")],
)
def test_no_cause_is_named_that_is_negligible_or_goes_the_other_way(
    movies, monkeypatch, sign, popularity, history, said
):
    run = movies.train("ease", settings={"penalty": 5})
    own = run.histories.of_user(0).item
    terms = [
        Term("popularity", np.full((1, 1), sign * popularity)),
        Term("ease", np.full((len(own), 1), sign * history / len(own)), own),
    ]
    monkeypatch.setattr(type(run.scorer), "terms", lambda *_: terms)
    (reason,) = Reasoner(run, "0", 0, 0).reasons(np.array([44]), np.array([sign]), np.zeros(1), [])
    assert said in reason.text


def test_why_not_names_what_keeps_an_item_out(movies, rich, cli):
    run = movies.train("ease", settings={"penalty": 5}, run="r")
    whole = run.recommend("4", 45)
    first, second, sixth = whole["item"][[0, 1, 5]]
    year = f"year = {1980 + int(first[1:])}"
    cases = [
        (run.history("4")["item"][0], {}, "seen", "in the history"),
        (first, {"deny": [first]}, "filter", "deny list"),
        (first, {"allow": [second]}, "filter", "allow list"),
        (first, {"where": "year < 0"}, "filter", "year < 0"),
        (first, {"offset": 1}, "page", "earlier page"),
        (first, {"after": [first]}, "page", "earlier page"),
        (first, {"boost": {year: 1e-3}}, "rule", "from place 1"),
        (first, {"new_share": 1, "new": f"not {year}"}, "rule", "new one"),
        (second, {"diversity": 0.99}, "rule", "diverse"),
        (sixth, {}, "score", "place 6"),
    ]
    for item, rules, cause, text in cases:
        why = run.explain("4", item, 2, **rules)
        assert why.kept_out == cause and text in why.why_not
        assert item not in run.recommend("4", 2, **rules)["item"].tolist()
    assert (why.rank, why.gap) == (6, pytest.approx(whole["score"][1] - whole["score"][5], abs=1e-6))
    assert cli("explain", "r", "4", sixth, "-k", 2, "--json").json["why_not"] == why.why_not
    assert cli("explain", "r", "4", sixth, "-k", 1, "--allow", sixth, "--json").json["rank"] == 1
    assert whole["name"][0] not in cli("recommend", "r", "4", "--why", "--json").json[0]["reason"]
    run = rich.train("ease", settings={"penalty": 5})
    for item in run.recommend("4", 3)["item"][1:]:  # the third is also past k, but above the second one listed
        assert "at most 1 for each Genre" in run.explain("4", item, 2, at_most="Genre:1").why_not


def test_a_notebook_shows_names_as_text(graph):
    ids = graph.nodes("Movie").ids
    hostile = Nodes("Movie", ids, np.array([f"<img {{you}} {{them}} {id}>" for id in ids], object))
    run = as_dataset(replace(graph, node_tables={**graph.node_tables, "Movie": hostile})).train("itemknn")
    why = run.explain("4", run.recommend("4")["item"][0])
    assert named(why)["name"][0] in why.reason
    assert "<img" not in why._repr_html_() and why._repr_html_().count("&lt;img {you} {them}") > 2


def test_a_history_that_does_not_count_is_told_why(movies):
    run = movies.train("ease", settings={"penalty": 5}, min_rating=4)
    with pytest.raises(NotFoundError, match="ratings below 4, the run's --min-rating, do not count"):
        run.recommend(history={"m1": 2}, unknown="error")
    with pytest.raises(InputError, match=r"rates 'm1' 50\. The run's ratings go from 1 to 5"):
        run.recommend(history={"m1": 50})


def test_autos_related_items_are_the_blends(rich):
    model = rich.train("auto", settings={"task": "ranking", "members": ["rp3beta"]}).model
    other = rich.train("pathscore", settings={"paths": ["UMDM"]}).model
    model._members["UMDM"] = other
    model._ensemble = model._ensemble._replace(weights=[np.zeros((1, 3)), *[np.eye(1, 3)] * 2], plain=False)
    rows = [model.related(np.array([0]), "rp3beta").clip(0), other.scores_for(sp.csr_array(np.eye(1, 45)))]
    for row in rows:
        row[0, 0] = 0
    blend, reached = sum((row - row.mean()) / row.std() for row in rows), sum(rows) > 0
    assert model.related(np.array([0])) == pytest.approx(np.where(reached, blend, -np.inf), abs=1e-4)


@pytest.mark.parametrize("most", [0, 1e9])
def test_walks_followed_back_from_an_item_are_those_that_reach_it(monkeypatch, most):
    monkeypatch.setattr("pathrec.models.sequence.hops._MOST_MULTIPLIED", most)
    events = Edges(*np.random.default_rng(0).integers(0, [[20], [45]], (2, 300)), None, np.arange(300.0) // 60)
    hops = Hops(Log(Histories.ordered(20, events), 45, np.ones(1), {}, None))
    for chain in [("next",), ("soon", "soon"), ("before",), ("near", "together"), ("users",)]:
        reached = reduce(lambda values, hop: hops.forward(hop, values), chain, np.eye(45, dtype=np.float32))
        assert hops.between(chain, np.arange(9), np.array([7, 3])) == pytest.approx(reached[[7, 3], :9].T, rel=1e-4)
