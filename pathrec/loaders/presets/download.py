"""Fetching the small MovieLens release from its publisher."""

import hashlib
import http.client
import io
import logging
import os
import re
import urllib.error
import urllib.request
import zipfile
import zlib
from pathlib import Path

from pathrec._downloads import download_folder, failure_cause
from pathrec._files import replacing
from pathrec._progress import track
from pathrec.errors import PathrecError
from pathrec.loaders.text import read_text

log = logging.getLogger(__name__)

URL = "https://files.grouplens.org/datasets/movielens/ml-latest-small.zip"
_MOST_BYTES = 64 << 20  # the archive has about one megabyte
_FILES = ("README.txt", "movies.csv", "tags.csv", "ratings.csv")
_BY_HAND = "Or download and unpack it yourself, and name the folder after --preset movielens-small."


def fetch_movielens() -> Path:
    """The folder of the release, downloaded on first use. Its terms are shown every time."""
    folder = download_folder("ml-latest-small")
    if not all((folder / name).is_file() for name in _FILES):
        url = os.environ.get("PATHREC_MOVIELENS_URL") or URL
        with track("Downloading MovieLens"):
            archive = _get(url)
            if archive is None:
                raise PathrecError(f"{url} is gone. Set PATHREC_MOVIELENS_URL to a mirror. {_BY_HAND}")
            _check(archive, url)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in _unpacked(archive, url).items():
            with replacing(folder / name) as draft:
                draft.write_bytes(content)
    readme = folder / "README.txt"
    terms = re.search(r"(?s)Usage License\n=+\n(.*?)(?:\n[^\n]+\n===|\Z)", read_text(readme))
    log.info(f"MovieLens is by GroupLens Research. Its terms, from {readme}:\n{terms[1].strip() if terms else ''}")
    return folder


def _get(url: str) -> bytes | None:
    """None if the server has no such file."""
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            content = response.read(_MOST_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 404:
            return None
        cure = f"Set PATHREC_MOVIELENS_URL to use a mirror. {_BY_HAND}"
        raise PathrecError(f"Cannot download {url}: {failure_cause(error) or error}. {cure}") from None
    if len(content) > _MOST_BYTES:
        raise PathrecError(f"{url} is far larger than the small MovieLens release. {_BY_HAND}")
    return content


def _check(archive: bytes, url: str) -> None:
    # The publisher replaces this release now and then, so no checksum can be pinned here.
    published = re.search(rb"\b[0-9a-f]{32}\b", (_get(f"{url}.md5") or b"").lower())
    if published is None:
        log.warning(f"{url} has no published checksum, so only the archive's own were checked.")
    elif published[0].decode() != hashlib.md5(archive, usedforsecurity=False).hexdigest():
        raise PathrecError(f"{url} does not match its published checksum. Try again. {_BY_HAND}")


def _unpacked(archive: bytes, url: str) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as packed:
            entries = {name: packed.getinfo(f"ml-latest-small/{name}") for name in _FILES}
            if sum(entry.file_size for entry in entries.values()) > _MOST_BYTES:
                raise zipfile.BadZipFile("it is far too large")
            return {name: packed.read(entry) for name, entry in entries.items()}
    except (zipfile.BadZipFile, KeyError, zlib.error) as error:
        raise PathrecError(f"{url} is not the expected archive ({error}). Try again. {_BY_HAND}") from None
