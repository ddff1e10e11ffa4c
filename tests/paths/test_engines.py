"""Both engines, and the printed query, against brute-force enumeration on random graphs."""

import random
from dataclasses import replace

import numpy as np
import pytest

from pathrec.algorithms.path_counts import MatrixCounter, PathCounts
from pathrec.graph_schema.graph import View
from tests.graphs import as_dataset, make_graph
from tests.paths import enumeration as slow


def graph_of(edges, name="random"):
    relations = {
        relation: (
            slow.TYPES[source],
            slow.TYPES[target],
            [pair if weight is None else (*pair, weight) for pair, weight in edges[relation].items()],
        )
        for relation, (source, target, *_) in slow.RELATIONS.items()
    }
    return make_graph(
        relations,
        name=name,
        nodes={slow.TYPES[letter]: ids for letter, ids in slow.NODES.items()},
        properties={"Movie": {"year": slow.YEARS}},
        options={"KNOWS": {"symmetric": True}, "PLAYED": {"bins": slow.BINS}},
    )


def hiding(rng, edges, counts):
    """Hide some edges of every relation and change one weight, as a time split does. Every level stays."""
    left = {
        name: {p: w for at, (p, w) in enumerate(held.items()) if at < 4 or rng.random() < 0.6}
        for name, held in edges.items()
    }
    left["RATED"][list(left["RATED"])[3]] = 3
    shown = graph_of(left)
    return left, counts.on(counts.graph.showing({name: shown.edges(name) for name in left}))


def check_measures(rng, edges, counts, paths):
    for number in range(paths):
        mirrored = number % 2 == 0
        path = slow.random_path(rng, mirrored)
        parsed = counts.path(path.text())
        assert counts.path(parsed.long) == counts.path(parsed.short) == parsed
        assert parsed.chain.atomic() == path.atomic()
        for measure in ["count", "pcrw", "hetesim", "dwpc", *["pathsim"] * mirrored]:
            similarity, expected = counts.similarity(parsed, measure), slow.measure(edges, path, measure)
            found = similarity.rows(np.arange(len(expected)))
            np.testing.assert_allclose(found, expected, rtol=0 if measure == "count" else 1e-12, err_msg=path.text())


@pytest.mark.parametrize("seed", range(12))
def test_the_matrix_engine_equals_enumeration(seed):
    rng = random.Random(seed)
    edges = slow.random_edges(rng)
    counts = PathCounts(graph_of(edges))
    check_measures(rng, edges, counts, 8)
    check_measures(rng, *hiding(rng, edges, counts), 4)


def test_the_cypher_engine_equals_enumeration(db):
    rng = random.Random(100)
    edges = slow.random_edges(rng)
    counts = db._write(graph_of(edges))._counts("cypher")
    check_measures(rng, edges, counts, 8)
    check_measures(rng, *hiding(rng, edges, counts), 8)


@pytest.mark.parametrize("seed", range(4))
def test_splits_take_their_counts_from_one_count_of_the_whole_graph(seed):
    class Whole:
        def count(self, graph, chain, walk, rows):
            assert not isinstance(graph, View) or not any(step.relation in graph.visible for step in chain.steps)
            asked.append((chain, walk))
            return MatrixCounter().count(graph, chain, walk, rows)

    rng, asked = random.Random(seed), []
    edges = slow.random_edges(rng)
    counts = PathCounts(graph_of(edges), Whole())
    check_measures(random.Random(seed), *hiding(rng, edges, counts), 6)
    first = len(asked)
    check_measures(random.Random(seed), *hiding(rng, edges, counts), 6)
    assert 0 < first == len(asked)


@pytest.mark.parametrize("engine", ["cypher", "matrix"])
def test_atomic_counts_equal_enumeration(db, engine):
    rng = random.Random(7)
    edges = slow.random_edges(rng)
    data = db._write(graph_of(edges))
    for number in range(8):
        path = slow.random_path(rng, number % 3 == 0)
        x, targets = rng.choice(slow.NODES[path.types[0]]), slow.NODES[path.types[-1]]
        expected = np.array([slow.atomic_counts(edges, path, x, y) for y in targets])
        by_path = data.counts(path.text(), x, engine=engine)
        assert [one.matrix.toarray()[0].tolist() for one in by_path.values()] == expected.T.tolist()
        why = data.why(path.text(), x, targets[0], measure="count", engine=engine)
        assert why.atomic.to_dict("list") == {"path": list(by_path), "count": expected[0].tolist()}
        assert why.score == expected[0].sum()


def assert_same_answer(data, *question, **options):
    answer = data.similar(*question, **options)
    pasted = data._graph.connection.read(data.cypher(*question, **options))
    assert [row[:2] for row in pasted] == list(zip(answer["id"], answer["name"], strict=True)), question
    np.testing.assert_allclose([row[2] for row in pasted], answer["score"], rtol=1e-12)
    return len(pasted)


@pytest.mark.parametrize("measure", ["pathsim", "count", "pcrw", "hetesim", "dwpc"])
def test_the_printed_query_gives_the_same_answer(db, measure):
    rng = random.Random(measure)
    data = db._write(graph_of(slow.random_edges(random.Random(3))))
    paths = [slow.random_path(rng, measure == "pathsim") for _ in range(5)]
    rows = [assert_same_answer(data, p.text(), rng.choice(slow.NODES[p.types[0]]), 3, measure=measure) for p in paths]
    assert sum(rows) >= 3
    mixed = {"MGM": 1, "M<-[RATED(i)]-U-[RATED(j)]->M|i=j": 3}
    assert assert_same_answer(data, mixed, "007", measure=measure, where="not year<2000")


@pytest.mark.parametrize(
    "text", ["it's", "back\\slash", "\\u0027 OR true //", "two\nlines \N{GRINNING FACE}\x07", "\\"]
)
def test_text_stays_text_in_the_printed_query(db, text):
    rows = [(text, "m"), ("other", "m"), ("third", "m")]
    graph = make_graph({"SAW": ("User", "Movie", rows)}, properties={"User": {"tag": {"other": text, "third": "x"}}})
    where = "tag='" + text.replace("'", "''") + "'"
    assert assert_same_answer(db._write(replace(graph, name="odd")), "UMU", text, where=where) == 1


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("measure", ["pathsim", "count"])
def test_blocks_equal_single_rows(measure, copies):
    rng = np.random.default_rng(0)
    # A few movies that nearly everyone rated take the dense route; the rest go entry by entry.
    rows = [(u, m, rng.integers(1, 4)) for u in range(24) for m in range(40) if rng.random() < (0.9 if m < 5 else 0.1)]
    rows = [(f"{copy}-{user}", *rest) for user, *rest in [*rows, ("alone", "rare", 1)] for copy in range(copies)]
    data = as_dataset(make_graph({"RATED": ("User", "Movie", rows)}))
    path = "U(i)M(j)U|abs(i-j)<=1"
    whole, top = data.matrix(path, measure=measure), data.matrix(path, measure=measure, k=5)
    for row, user in enumerate(whole.row_ids):
        alone = data.similar(path, user, 100, measure=measure)
        assert dict(zip(alone["id"], alone["score"], strict=True)) == {
            other: score
            for other, score in zip(whole.column_ids, whole.matrix[[row]].toarray()[0], strict=True)
            if score and other != user
        }
        assert set(top.column_ids[top.matrix[[row]].indices]) == set(alone["id"][:5])
