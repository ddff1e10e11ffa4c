"""A real Dask scheduler with two worker processes, on loopback."""

import os
import socket
import sys
import types
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
from pandas.testing import assert_frame_equal

from pathrec.algorithms.blocks import Threads, running
from pathrec.algorithms.neighbours import nearest
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError, ServerError
from pathrec.models.paths import Route
from tests.jobs.on_workers import Counted, reach_or_death, strongest_or_death, whereabouts
from tests.jobs.own_models import AlongPaths, Favours

distributed = pytest.importorskip("distributed")
from pathrec.algorithms.cluster import Cluster  # noqa: E402

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # The workers' home is not the tests', as on another machine.
    elsewhere = {"PATHREC_HOME": str(tmp_path_factory.mktemp("workers"))}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, env=elsewhere, **LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def address(client, monkeypatch):
    """The scheduler's. The test must give the workers something to do."""
    monkeypatch.setattr("pathrec.algorithms.blocks.BLOCK_BYTES", 2000)
    client.wait_for_workers(2)
    before = client.cluster.scheduler.n_tasks
    yield client.scheduler.address
    assert client.cluster.scheduler.n_tasks > before + 1


def test_blocks_come_back_in_order_and_each_worker_gets_the_shared_part_once(address):
    with running(address) as cluster:
        done = [row for _ in range(2) for row in cluster.map(whereabouts, Counted(), range(40))]
    assert [row[0] for row in done] == [*range(40)] * 2
    assert len({row[1:] for row in done}) == len({row[1] for row in done} - {os.getpid()}) == 2


def test_similarity_and_neighbour_search_equal_the_local_ones(address, rich):
    here, there = (rich.matrix("U(i)MGM(j)U|i=j", k=5, scheduler=place).matrix for place in (None, address))
    assert here.nnz and not (there != here).nnz
    vectors = np.random.default_rng(0).normal(size=(90, 8))
    with running(address) as cluster:
        assert not (nearest(vectors, 4, cluster)[0] != nearest(vectors, 4, Threads())[0]).nnz


@pytest.mark.parametrize(
    ("model", "settings"),
    [("semrec", {"paths": ["U(i)M(j)U|i=j", "UMGMU"]}), ("itemknn", {"shrink": 1}), ("hoprec", {"walks": 2000})],
)
def test_training_and_lists_equal_the_local_ones(address, rich, cli, model, settings):
    here, there = (rich.train(model, settings=settings, threads=1, scheduler=place) for place in (None, address))
    assert there.metrics == here.metrics
    listed = cli("recommend", there.name, "--all", "--json", "--scheduler", address).json
    assert listed == cli("recommend", here.name, "--all", "--json").json


@pytest.fixture
def cramped(monkeypatch):
    """Sets the room of every worker, in bytes."""
    monkeypatch.setattr("pathrec.algorithms.shards._LEAST_BYTES", 0)
    return lambda room: monkeypatch.setattr(Cluster, "_rooms", lambda self: dict.fromkeys(self.workers(), room))


def test_workers_share_out_users_who_would_not_fit_on_one_and_outlive_a_kill(address, cramped, client, tmp_path):
    seen = sp.random_array((3000, 20), density=0.5, format="csr", rng=0)
    route = Route("UMUM", [seen, seen.T.tocsr(), seen.copy()])
    size, blocks = 3 * 12 * seen.nnz, np.arange(40).reshape(-1, 4) * 75
    cramped(0.4 * size)
    with running(address) as cluster, pytest.raises(ServerError, match=r"Start at least [34] workers"):
        list(cluster.map(reach_or_death, (route, tmp_path / "killed"), blocks))
    cramped(0.7 * size)
    before = set(client.run(os.getpid).values())
    with running(address) as cluster:
        reached = list(cluster.map(reach_or_death, (route, tmp_path / "killed"), blocks))
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert np.allclose(reached, [route.reach(users) for users in blocks])


def test_trials_folds_and_ablations_equal_the_local_ones(address, rich):
    run = rich.train(AlongPaths(paths=["UMGM", "UMDM"]))
    for job in [
        lambda place: rich.tune("itemknn", trials=3, parallel=2, scheduler=place).trials,
        lambda place: rich.tune(Favours(), trials=10, scheduler=place).trials,
        lambda place: rich.cross_validate("ease", folds=3, scheduler=place),
        lambda place: rich.ablate(run, scheduler=place).table,
    ]:
        assert_frame_equal(job(address).drop(columns="seconds"), job(None).drop(columns="seconds"))


def test_a_workers_error_reaches_the_caller(address, rich, monkeypatch):
    with pytest.raises(InputError, match="X"):
        rich.cross_validate(AlongPaths(paths=["UXM"]), scheduler=address)
    module = types.ModuleType("only_here")
    module.Mine = type("Mine", (Favours,), {"__module__": "only_here"})
    monkeypatch.setitem(sys.modules, "only_here", module)
    with pytest.raises(InputError, match=r"worker lacks code.*only_here"):
        rich.cross_validate(module.Mine(), scheduler=address)


@pytest.mark.parametrize("everyone", [False, True])
def test_workers_killed_halfway_change_nothing(address, client, graph, tmp_path, everyone):
    counts, before = PathCounts(graph), set(client.run(os.getpid).values())
    similarity = counts.similarity(counts.path("UMU"))
    shared = similarity, tmp_path / "killed", before if everyone else None
    with running(address) as cluster:
        parts = list(cluster.map(strongest_or_death, shared, [slice(row, row + 1) for row in range(61)]))
    assert len(before - set(client.run(os.getpid).values())) == 1 + everyone
    assert not (sp.vstack(parts) != similarity.neighbours(5)).nnz


def test_workers_that_are_listed_and_do_not_answer_are_waited_for_but_not_for_ever(monkeypatch):
    monkeypatch.setattr("pathrec.algorithms.cluster._POLL_SECONDS", 0)
    worker, client = "tcp://127.0.0.1:1", Mock(status="running")
    client.nthreads.return_value = {worker: 1}
    client.run.side_effect = [OSError] * sys.getrecursionlimit() + [{worker: 7}]
    assert Cluster(client, "here")._rooms() == {worker: 7}
    monkeypatch.setattr("pathrec.algorithms.cluster.WORKER_SECONDS", 0)
    client.run.side_effect = OSError
    with pytest.raises(ServerError, match="No worker of the Dask scheduler at here answers"):
        list(Cluster(client, "here").map(whereabouts, None, [0]))


def test_a_scheduler_that_cannot_serve(movies, cli, home, monkeypatch):
    monkeypatch.setattr("pathrec.algorithms.cluster.CONNECT_SECONDS", 0.3)
    monkeypatch.setattr("pathrec.algorithms.cluster.WORKER_SECONDS", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = cli("train", "movies", "ease", "--scheduler", place)
        assert done.status == 1 and "No Dask scheduler answers" in done.err and not list(home.iterdir())
        for wrong in (f"http://{place}", ""):
            assert cli("train", "movies", "ease", "--scheduler", wrong).status == 2
    monkeypatch.setattr("pathrec.algorithms.cluster.CONNECT_SECONDS", 10)
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty, pytest.raises(ServerError, match="dask worker"):
        movies.train("ease", scheduler=empty.scheduler_address)
