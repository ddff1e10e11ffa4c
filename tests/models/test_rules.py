"""Path search: its measures against enumeration, what it finds, and what it says."""

import itertools
import math

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime

import pathrec
from pathrec.jobs.experiment import prepare
from pathrec.models.auto.candidates import AutoSettings, candidates
from pathrec.models.rules.chains import strongest_chains
from pathrec.models.rules.discovery import joining_paths
from pathrec.models.rules.network import Link, Network, Plan
from pathrec.models.rules.questions import Questions
from pathrec.models.rules.weights import Lists, Loss
from pathrec.models.training import Options, Training
from pathrec.runs.storage import read_state, write_state
from tests.graphs import as_dataset, make_graph
from tests.jobs.test_forgetting import files_holding, forget

SIZES = {"A": 6, "B": 5}
PATHS = [(0,), (2, 0), (0, 1, 0), (2, 2, 0), (2, 3, 0, 4), (0, 4, 4), (0, 1, 2, 0)]


def random_links(seed):
    random, links = np.random.default_rng(seed), []
    for name in "AB", "AA", "BB":
        mask = random.random([SIZES[end] for end in name]) < 0.35
        links.append(Link(name, *name, name == "BB", sp.csr_array(mask | mask.T if name == "BB" else mask)))
    return links


def instances(links, path, start):
    """The nodes of each walk, and its four measures."""
    walks = [([start], np.ones(4))]
    for step in path:
        mask = links[step // 2].matrix.toarray()
        mask = mask.T if step % 2 else mask
        walks = [
            ([*nodes, end], weights / [1, math.sqrt(out * into), out, into])
            for nodes, weights in walks
            for end in np.flatnonzero(mask[nodes[-1]]).tolist()
            for out, into in [(mask[nodes[-1]].sum(), mask[:, end].sum())]
        ]
    return walks


def repeats(network, path, nodes):
    return len(set(zip(["A", *map(network.reaches, path)], nodes, strict=True))) < len(nodes)


@pytest.mark.parametrize("seed", range(4))
def test_walks_from_either_end_give_the_sums_over_instances(seed):
    network, expected = Network(links := random_links(seed)), np.zeros((len(PATHS), 6, 5, 4))
    for (number, path), start in itertools.product(enumerate(PATHS), range(6)):
        for nodes, weights in instances(links, path, start):
            expected[number, start, nodes[-1]] += weights
    for backwards in False, True:
        plan, found = Plan.of(PATHS, backwards), np.zeros_like(expected)
        for start, (number, place) in itertools.product(range(6 - backwards), enumerate(plan.places)):
            walks, _ = network.walk(plan, start)
            span = slice(*walks.offsets[place : place + 2])
            (found.swapaxes(1, 2) if backwards else found)[number, start, walks.nodes[span]] = walks.values[span]
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_chains_are_the_heaviest_instances_without_repeats(seed):
    network, worth = Network(links := random_links(seed)), np.array([0.1, 1, 2, 0.5])
    for path, start, end in itertools.product(PATHS, range(6), range(5)):
        listed = {tuple(nodes): weights @ worth for nodes, weights in instances(links, path, start) if nodes[-1] == end}
        plain = sorted((share for nodes, share in listed.items() if not repeats(network, path, nodes)), reverse=True)
        found = strongest_chains(network, path, start, end, worth, 2)
        assert [share for _, share in found] == pytest.approx(plain[:2], rel=1e-5)
        assert all(listed[tuple(nodes)] == pytest.approx(share, rel=1e-5) for nodes, share in found)


def test_paths_are_grown_from_instances_without_repeats(monkeypatch):
    monkeypatch.setattr("pathrec.models.rules.discovery._DRAWS", 1500)
    network, random = Network(links := random_links(1)), np.random.default_rng(0)
    pairs = np.argwhere(links[0].matrix.toarray())
    paths, joined = joining_paths(network, ("A", "B"), pairs, 4, random, None)
    expected, walks = set(), [()]
    for _ in range(4):
        walks = [
            (*path, step) for path in walks for step in network.steps_from(network.reaches(path[-1]) if path else "A")
        ]
        for path, (number, (start, end)) in itertools.product(walks, enumerate(pairs)):
            listed = [nodes for nodes, _ in instances(links, path, start) if nodes[-1] == end]
            if network.reaches(path[-1]) == "B" and not all(repeats(network, path, nodes) for nodes in listed):
                expected.add((path, number))
    assert {(paths[row], column) for row, column in zip(*joined.nonzero(), strict=True)} == expected


@pytest.mark.parametrize("target", [0, 2])
def test_an_answer_is_in_no_path_and_no_degree_of_its_question(target):
    questions = Questions(links := random_links(2), target, np.random.default_rng(0))
    assert {place for one in questions.all for place in one.pairs} == set(range(len(questions.pairs)))
    for question in questions.all:
        network, end = questions.without[question.fold], int(not question.backwards)
        (answer,), whole = questions.answers(question), links[target].matrix.toarray()
        pair = (answer, question.node) if question.backwards else (question.node, answer)
        whole[pair] = False
        if links[target].symmetric:
            whole[pair[::-1]] = False
        assert (network.matrix(2 * target).toarray() == whole).all()
        assert (network.matrix(2 * target + 1).toarray() == whole.T).all()
        logarithm = questions.features(end, np.array([question.fold]), np.array([answer]))[0, -1]
        assert logarithm == pytest.approx(np.log1p(whole.sum(axis=1 - end)[answer]))


def test_examples_are_joined_by_other_edges_only_if_the_validation_rows_are():
    own, other = sp.eye_array(100, dtype=bool, format="csr"), sp.csr_array(np.diag(np.arange(100) < 70))
    links = [Link("OWN", "A", "B", False, own), Link("BACK", "B", "A", False, other)]
    for rows, examples in (np.arange(70, 100), range(70, 100)), (np.arange(0, 100, 3), range(100)):
        questions = Questions(links, 0, np.random.default_rng(0), np.column_stack([rows, rows]))
        assert sorted(questions.pairs[:, 0]) == list(examples)


def test_the_loss_is_a_softmax_against_weighted_rivals_with_its_gradient():
    random = np.random.default_rng(0)
    values, degrees = (random.random((9, width)) * (random.random((9, width)) < 0.6) for width in (3, 2))
    chances, knees = np.array([0, 0, 1, 0.5, 0.2, 0, 1, 1, 0.1]), random.random((3, 2)) + 0.1
    loss = Loss(Lists(np.array([0, 5, 9]), chances, sp.csr_array(values), sp.csr_array(degrees)), knees)

    def literal(point):
        heights = (values[:, :, None] / (values[:, :, None] + knees)).reshape(9, 6)
        odds = np.exp(heights @ point[:6] + degrees @ point[12:]) * (1 + heights @ np.exp(point[6:12]))
        lists = [(0, [2, 3, 4]), (1, [2, 3, 4]), (5, [6, 7, 8])]
        return sum(np.log1p((odds[rivals] / chances[rivals]).sum() / odds[answer]) for answer, rivals in lists)

    value, gradient = loss(point := random.normal(size=14))
    assert value == pytest.approx(literal(point), rel=1e-5)
    np.testing.assert_allclose(gradient, approx_fprime(point, literal), atol=1e-4)


RULE = "Compound-[BINDS]->Gene-[IN]->Pathway<-[IN]-Gene<-[NEEDS]-Disease"


def drugs(noise=0):
    """A compound treats the diseases whose gene shares a pathway with its own. Few compounds treat two."""
    random = np.random.default_rng(0)
    treats = [(f"c{c}", f"d{c % 40}") for c in range(100)]
    relations = {
        "TREATS": ("Compound", "Disease", treats),
        "BINDS": ("Compound", "Gene", [(f"c{c}", f"gene-{c}-x") for c in range(120)]),
        "NEEDS": ("Disease", "Gene", [(f"d{d}", f"gene-{d + 120}-x") for d in range(40)]),
        "IN": ("Gene", "Pathway", [(f"gene-{g}-x", f"p{g % 40}") for g in range(160)]),
    }
    for number in range(noise):
        ends = random.integers(120, size=(30, 2))
        relations[f"NOISE{number}"] = ("Compound", "Gene", [(f"c{a}", f"gene-{b}-x") for a, b in ends])
    return make_graph(relations, name="drugs")


def test_a_rule_of_four_steps_is_found_among_many_relations_and_reaches_nodes_without_an_edge():
    run = as_dataset(drugs(noise=100)).train("rules", target="TREATS", threads=1, settings={"max_length": 4})
    assert run.record["summary"][0]["rule"] == RULE
    assert run.metrics["mrr_forward"] > 0.9 > 0.2 > run.record["baselines"]["degree"]["mrr_forward"]
    assert run.recommend("c113", 1)[["item", "fallback"]].to_numpy().tolist() == [["d33", False]]
    best = run.recommend("d33", 1, reverse=True).iloc[0]
    assert best["user"] == "c113" and best["score"] == pytest.approx(run.predict([("c113", "d33")])["score"][0])
    assert (run.model.state()["terms"][3] >= 0).all()


@pytest.mark.parametrize("model", ["rules", "auto"])
def test_explanations_show_chains_and_lose_a_forgotten_node_of_any_type(model, home):
    run = as_dataset(drugs()).train(model, target="TREATS", run="r", threads=1)
    chain = "c113 -[BINDS]-> gene-113-x -[IN]-> p33 <-[IN]- gene-153-x <-[NEEDS]- d33"
    explained = pathrec.open_run("r").explain("c113", "d33")
    assert explained.parts.iloc[0][["source", "reason"]].tolist() == [RULE, chain]
    assert explained.evidence.iloc[0][["kind", "name"]].tolist() == ["chain", chain] and chain in repr(explained)
    assert forget("gene-153-x", "Gene", "drugs")["runs"] == ["r"] and not files_holding(home, "gene-153-x")
    for later in run, pathrec.open_run("r"):
        assert RULE not in set(later.explain("c113", "d33").parts["source"])
        assert later.recommend("c112", 1)["item"][0] == "d32"
    assert forget("c112", "Compound", "drugs")["runs"] == ["r"] and not files_holding(home, '"c112"')


def test_a_refresh_follows_new_edges_and_outlasts_a_lost_relation():
    run, graph = as_dataset(drugs()).train("rules", target="TREATS", threads=1), drugs()
    rows = {
        name: (kind.source, kind.target, list(zip(*ends, strict=True)))
        for name, kind in graph.schema.relations.items()
        for edges in [graph.edges(name)]
        for ends in [(graph.nodes(kind.source).ids[edges.source], graph.nodes(kind.target).ids[edges.target])]
    }
    rows["BINDS"][2].append(("a-new-one", "gene-7-x"))
    later = as_dataset(make_graph(rows, name="drugs")).refresh(run, save=False)
    assert later.explain("a-new-one", "d7").parts["reason"][0].startswith("a-new-one -[BINDS]-> gene-7-x")
    del rows["IN"]
    assert len(as_dataset(make_graph(rows, name="drugs")).refresh(run, save=False).recommend("c1", 3)) == 3


def test_a_symmetric_target_scores_the_same_both_ways_and_loops_are_a_rule():
    people = [f"p{number:02}" for number in range(40)]
    groups = [pair for pair in itertools.combinations(range(40), 2) if pair[0] // 5 == pair[1] // 5 and sum(pair) % 7]
    relations = {
        "KNOWS": ("Person", "Person", [(people[a], people[b]) for a, b in groups]),
        "BOSS": ("Person", "Person", [(people[a], people[a // 5 * 5]) for a in range(40) if a % 5]),
        "IS": ("Person", "Person", [(one, one) for one in people]),
    }
    data = as_dataset(make_graph(relations, options={"KNOWS": {"symmetric": True}}))
    run = data.train("rules", target="KNOWS", threads=1)
    scores = run.model.scores(np.arange(40))
    np.testing.assert_allclose(scores, scores.T, atol=1e-4)
    assert run.metrics["mrr"] > 0.8
    run = data.train("rules", target="IS", threads=1)
    assert run.record["summary"][0]["rule"] == "Person itself" and run.metrics["mrr"] == 1


def test_given_paths_are_only_weighed():
    data = as_dataset(drugs())
    run = data.train("rules", target="TREATS", settings={"paths": ["CGPGD", "CGD"]}, threads=1)
    assert list(run.weights()) == [RULE]
    with pytest.raises(pathrec.InputError, match="needs paths from Compound to Disease"):
        data.train("rules", target="TREATS", settings={"paths": "CG"})


def test_a_search_that_is_out_of_time_ends_after_its_first_round():
    points, model = [], pathrec.make_model("rules", {})
    options = Options(threads=1, record=points.append, should_stop=lambda: True)
    model.fit(prepare(as_dataset(drugs(noise=3))._counts(), "none", options=options)[0])
    assert [point["step"] for point in points] == [1] and model.summary()[0]["rule"] == RULE


@pytest.mark.parametrize("model", ["rules", "auto"])
def test_a_target_that_no_path_reaches_is_refused(model):
    apart = {
        "HAS": ("Author", "Badge", [(a, a) for a in range(40)]),
        "IN": ("Author", "City", [(a, a % 3) for a in [1]]),
    }
    with pytest.raises(pathrec.InputError, match="No path of up to 6 steps joins the two ends of HAS"):
        as_dataset(make_graph(apart)).train(model, target="HAS")


def test_a_state_whose_steps_do_not_fit_is_refused_before_a_kernel_reads_it():
    run = as_dataset(drugs()).train("rules", target="TREATS", run="r", threads=1, refit=False)
    state = read_state(run.folder / "model.npz")
    state["model"]["terms"][0][0].reverse()
    write_state(run.folder / "model.npz", state)
    with pytest.raises(pathrec.InputError, match="is damaged"):
        pathrec.open_run("r")


def test_auto_serves_a_named_target_by_the_rules_own_scores_and_shows_them():
    data, options = as_dataset(drugs(noise=6)), {"target": "TREATS", "split": "random:0.2", "threads": 1}
    auto, rules = (data.train(model, **options) for model in ("auto", "rules"))
    assert auto.metrics == rules.metrics and auto.weights().equals(rules.weights())
    assert f"rules: {RULE}" in [row["part"] for row in auto.record["summary"]]


def test_auto_still_tries_the_other_models_where_a_named_target_is_a_shops():
    random = np.random.default_rng(0)
    liked = [(user, 3 * item + user % 3) for user in range(90) for item in random.choice(20, 8, replace=False)]
    data = as_dataset(make_graph({"LIKED": ("User", "Item", liked), "IN": ("Item", "Genre", [(0, 0), (3, 0)])}))
    run = data.train("auto", target="LIKED", refit=False, settings={"members": ["rules", "rp3beta", "pathscore"]})
    assert {row["part"] for row in run.record["summary"] if row["alone"]} == {
        "rules",
        "rp3beta",
        "UIGI",
        "all together",
    }
    assert "rules" not in [one.kind for one in candidates(Training(data._counts()), "ranking", AutoSettings())]


def test_pairs_as_examples_give_their_path_and_more_pairs_that_it_joins(cli, db):
    data = db._write(drugs(noise=3))
    found = cli("examples", "drugs", "--pairs", "c100", "d20", "c101", "d21", "c102", "d22", "-k", 5, "--json").json
    assert found["paths"][0]["path"] == RULE and len(found["more"]) == 5
    assert all(int(row["id"][1:]) % 40 == int(row["other"][1:]) for row in found["more"])
    assert not {row["id"] for row in found["more"]} & {"c100", "c101", "c102"}
    assert data.similar(RULE, "c100", measure="count")["id"].tolist() == ["d20"]  # the path can be pasted
    for words in ["c1"], ["c1", "c1"], ["--pairs", "c1", "d1", "c2"], ["c1", "d1"]:
        assert cli("examples", "drugs", *words).status == 2


def test_nodes_as_examples_give_what_they_share():
    data = as_dataset(drugs(noise=3))
    found = data.from_examples(["c7", "c47"], k=1)
    assert found.more["id"].tolist() == ["c87"] and "Compound-[TREATS]->Disease<-[TREATS]-Compound" in repr(found)
    assert "No path tells" in repr(data.from_examples(["p1", "p2"], max_length=1))


def test_people_read_the_graphs_own_words_and_programs_the_usual_keys(cli):
    as_dataset(drugs()).train("rp3beta", target="TREATS", run="r")
    assert cli("recommend", "r", "c1").out.split()[:4] == ["Compound", "rank", "Disease", "name"]
    assert cli("recommend", "r", "d1", "--reverse").out.split()[:3] == ["Disease", "rank", "Compound"]
    assert list(cli("recommend", "r", "c1", "--json").json[0])[:3] == ["user", "rank", "item"]
    assert cli("explain", "r", "c1", "d2").out.startswith("d2 for Compound c1: ")
    assert "Tested on 20 rows of 20 compounds" in cli("evaluate", "r").out
    assert "1 of 1 compounds are unknown" in cli("recommend", "r", "c119", "--unknown", "error").err
