"""Where pathrec keeps things on disk."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """State: the local database, the runs and the kept counts."""
    return Path(os.environ.get("PATHREC_HOME") or platformdirs.user_data_dir("pathrec")).expanduser().resolve()


def downloads() -> Path:
    """Things that can be fetched or computed again, shared by every home."""
    return platformdirs.user_cache_path("pathrec")
