"""Worked values, large counts and large answers."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec.algorithms import count_cache, path_counts
from tests.graphs import as_dataset, make_graph


def rated(ratings, hub="Director"):
    """`ratings` gives each user's for the movies 0, 1, ... (None for none); all the movies share one hub."""
    rows = [(user, at, value) for user, held in ratings.items() for at, value in enumerate(held) if value]
    hubs = [(movie, "hub") for movie in {row[1] for row in rows}]
    return as_dataset(make_graph({"RATED": ("User", "Movie", rows), "HAS": ("Movie", hub, hubs)}))


def whole(data, path, **options):
    return data.matrix(path, **options).matrix.toarray().tolist()


def test_the_semrec_papers_figure_3():
    data = rated({"u1": (5, 5), "u2": (1, 1), "u3": (5, 5)})
    assert whole(data, "UMU") == [[1, 1, 1]] * 3
    assert whole(data, "U(i)M(j)U|i=j") == [[1, 0, 1], [0, 1, 0], [1, 0, 1]]


def test_counts_are_added_before_they_are_normalised():
    assert rated({"u1": (5, 5), "u2": (5, 1)}).why("U(i)M(j)U|i=j", "u1", "u2").score == 1 / 2


@pytest.mark.parametrize(
    ("path", "counts", "score"), [("UMU", [[2, 1], [1, 1]], 2 / 3), ("UMGMU", [[4, 2], [2, 1]], 0.8)]
)
def test_a_walk_may_use_an_edge_twice(path, counts, score):
    data = rated({"u1": (3, 3), "u2": (3,)}, "Genre")
    assert whole(data, path, measure="count") == counts
    assert data.why(path, "u1", "u2").score == pytest.approx(score)


def test_pathsim_may_exceed_one():
    data = rated({"u1": (1, 3), "u2": (None, None, 2)})
    assert data.why("U(i)MDM(j)U|abs(i-j)<=1", "u1", "u2").score == pytest.approx(4 / 3)


@pytest.mark.parametrize(("first", "score"), [((5, 1), 1), ((5, 5), 0.5**0.5)])
def test_hetesim(first, score):
    data = rated({"u1": first, "u2": (5, 1)})
    assert data.why("U(i)MDM(j)U|i=j", "u1", "u2", measure="hetesim").score == pytest.approx(score)


def test_a_conditioned_walk_loses_the_chance_of_other_levels():
    assert rated({"u1": (5, 1, 1, 1)}).similar("U(5)MD", "u1", measure="pcrw")["score"].tolist() == [1 / 4]


def test_pathsim_needs_a_middle_node():
    data = as_dataset(make_graph({"KNOWS": ("User", "User", [(1, 2)])}, options={"KNOWS": {"symmetric": True}}))
    with pytest.raises(pathrec.InputError, match="Try UUU"):
        data.similar("UU", 1)


@pytest.mark.parametrize("kind", [bool, np.uint8])
def test_counts_do_not_wrap_around(db, kind):
    rows = pd.DataFrame(
        {"user": np.repeat([1, 2], 300), "item": np.tile(np.arange(300), 2), "seen": np.ones(600, kind)}
    )
    ends = {"from": {"node": "User", "column": "user"}, "to": {"node": "Movie", "column": "item"}}
    relation = {"type": "SAW", "file": "rows", "weight": "seen", **ends}
    data = db.load({"name": "wide", "nodes": {"User": {}, "Movie": {}}, "relations": [relation]}, frames={"rows": rows})
    for engine in ("cypher", "matrix"):
        assert data.similar("U(1)M(1)U", 1, measure="count", engine=engine)["score"].tolist() == [300]
        why = data.why("UMUMUMUMU", 1, 2, measure="count", engine=engine)
        assert why.score == why.atomic["count"].item() == 300**4 * 2**3 > 2**31


def test_a_genre_of_100_000_items():
    data = as_dataset(make_graph({"IN": ("Item", "Genre", [(item, "all") for item in range(100_000)])}))
    tracemalloc.start()
    try:
        assert data.similar("IGI", 5)["score"].tolist() == [1] * 10
        with pytest.raises(pathrec.InputError, match=r"about 10,000,000,000 scores \(111.8 GB\).*-k 100"):
            data.matrix("IGI")
        with pytest.raises(pathrec.InputError, match="The half path IGI would hold about 10,000,000,000 counts"):
            data.similar("IGIGI", 5)
        assert data.similar("IGIGI", 5, 1, measure="count")["score"].tolist() == [100_000]
        for_all = data.matrix("IGI", k=10).matrix
        assert (for_all.nnz, for_all.sum(), for_all.trace()) == (10**6, 10**6, 0)
        assert tracemalloc.get_traced_memory()[1] < 200 * 2**20
    finally:
        tracemalloc.stop()


def test_the_best_for_all_items_come_in_blocks():
    rows = [(item, genre) for item in range(9000) for genre in ("all", item)]
    data = as_dataset(make_graph({"IN": ("Item", "Genre", rows)}))
    data.similar("IGI", 0)
    tracemalloc.start()
    try:
        found = data.matrix("IGI", k=10).matrix
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (np.diff(found.indptr) == 10).all()
    assert not found.diagonal().any()
    assert peak < 9000**2 * 8 / 2


def test_a_damaged_file_of_counts_is_made_again(tmp_path):
    graph = rated({"u1": (5, 5), "u2": (5, 1)})._graph

    def ask():
        counts = path_counts.PathCounts(graph, folder=tmp_path)
        return counts.similarity(counts.path("UMU")).rows(np.array([0])).tolist()

    first = ask()
    (file,) = tmp_path.glob("*.npz")
    saved = file.read_bytes()
    for damaged in (b"", b"not an archive", saved[: len(saved) // 2]):
        file.write_bytes(damaged)
        assert ask() == first
        assert file.stat().st_size == len(saved)


def test_the_caches_keep_to_their_budgets(tmp_path, monkeypatch):
    monkeypatch.setattr(count_cache, "MEMORY_BYTES", 25)
    monkeypatch.setattr(count_cache, "DISK_BYTES", 1)
    cache = count_cache.MemoryCache()
    for key in "abac":
        cache.get(key, object, lambda value: 10)
    assert [key in cache for key in "abc"] == [True, False, True]
    counts = path_counts.PathCounts(rated({"u1": (5, 5)})._graph, folder=tmp_path)
    for path in ("UMU", "MUM", "MDM"):
        counts.similarity(counts.path(path))
    assert len(list(tmp_path.glob("*.npz"))) == 1
