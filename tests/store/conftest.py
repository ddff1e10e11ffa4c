import pytest

from pathrec.store import loaded


@pytest.fixture
def readings(monkeypatch):
    """The names of the data sets that were read whole."""
    names, inspect = [], loaded.inspect
    monkeypatch.setattr(loaded, "inspect", lambda *given: names.append(given[1]) or inspect(*given))
    return names
