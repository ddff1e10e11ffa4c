import pytest

import pathrec
from tests.paths.films import write_films


@pytest.fixture(scope="session")
def films(tmp_path_factory):
    """In memory."""
    return pathrec.read(write_films(tmp_path_factory.mktemp("films")))


@pytest.fixture
def stored_films(db, tmp_path):
    return db.load(write_films(tmp_path))
