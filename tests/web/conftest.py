import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from pathrec.graph_schema.nodes import Nodes
from tests.graphs import as_dataset, make_graph
from tests.web.names import DATASET, MARKUP, ODD_ITEMS, ODD_USERS
from tests.web.serving import listening

OURS = ("http://127.0.0.1:", "blob:http://127.0.0.1:")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def ratings():
    """Thirty users, who rate mostly the films of their own third. User "0" has rated every odd film."""
    random = np.random.default_rng(0)
    users, films = [*map(str, range(26)), *ODD_USERS], [*(f"m{number}" for number in range(26)), *ODD_ITEMS]
    chance = np.where(np.arange(30)[:, None] % 3 == np.arange(30) % 3, 0.8, 0.15)
    chance[0, 26:] = 1
    return [(users[u], films[m], int(random.integers(1, 6))) for u, m in np.argwhere(random.random((30, 30)) < chance)]


@pytest.fixture(scope="session")
def graph(ratings):
    films = sorted({film for _, film, _ in ratings})
    graph = make_graph(
        {
            "RATED": ("User", "Movie", ratings),
            "IN_GENRE": (
                "Movie",
                "Genre",
                [(film, ["drama", "comedy", MARKUP][at % 3]) for at, film in enumerate(films)],
            ),
            "FRIEND": ("User", "User", [("0", "1"), ("1", "2"), ("2", "2")]),
        },
        name=DATASET,
        nodes={"User": ["idle"]},
        properties={"Movie": {"year": {film: 1990 + at for at, film in enumerate(films)}}},
        features={
            ("Movie", name): np.random.default_rng(len(name)).random((30, 4), "f") for name in ["plot", "poster"]
        },
        options={"FRIEND": {"symmetric": True}},
    )
    ids = graph.nodes("Movie").ids
    # One film's title is another's id.
    titles = {id: f"{MARKUP} {id}" for id in ODD_ITEMS} | {"m25": "007 (1962)"}
    names = np.array([titles.get(id, f"Film {id[1:]}") for id in ids], object)
    return replace(graph, node_tables={**graph.node_tables, "Movie": Nodes("Movie", ids, names)})


@pytest.fixture
def films(graph):
    """The data set in memory, for training runs."""
    return as_dataset(graph)


@pytest.fixture(scope="module")
def stored(module_db, graph):
    """The data set in Neo4j."""
    return module_db._write(graph)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
        yield browser


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(
        viewport={"width": 1400, "height": 1000},
        permissions=["clipboard-read", "clipboard-write"],
        reduced_motion="reduce",
    )


@pytest.fixture
def page(context):
    """A test that takes it also fails on a script error or a request to another host."""
    faults = []
    with context.new_page() as page:
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(OURS) or faults.append(request.url))
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        yield page
        assert page.evaluate("window.hit") is None
    assert faults == []


@pytest.fixture(scope="module")
def site(module_db, stored):
    with listening(module_db) as address:
        yield address
