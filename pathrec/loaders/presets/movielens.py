"""GroupLens's MovieLens releases, and the download of the small one."""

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

import pandas as pd

from pathrec._downloads import download_folder, failure_cause
from pathrec._files import replacing
from pathrec._progress import track
from pathrec.errors import PathrecError
from pathrec.loaders.presets.plan import Plan, as_frame, derived
from pathrec.loaders.table import Layout, Table
from pathrec.loaders.text import read_text

log = logging.getLogger(__name__)

# The age bands of the 1M release, by their youngest year.
_AGES = [18, 25, 35, 45, 50, 56]
# What the 1M release's occupation codes stand for.
_OCCUPATIONS = (
    "other,academic/educator,artist,clerical/admin,college/grad student,customer service,doctor/health care,"
    "executive/managerial,farmer,homemaker,K-12 student,lawyer,programmer,retired,sales/marketing,scientist,"
    "self-employed,technician/engineer,tradesman/craftsman,unemployed,writer"
)

URL = "https://files.grouplens.org/datasets/movielens/ml-latest-small.zip"
_MOST_BYTES = 64 << 20  # the archive has about one megabyte
_FILES = ("README.txt", "movies.csv", "tags.csv", "ratings.csv")
_BY_HAND = "Or download and unpack it yourself, and name the folder after --preset movielens-small."


def any_release(plan: Plan) -> None:
    found = plan.find("u.data", "ratings*.dat", "ratings.csv")
    (release_100k if found.startswith("u.") else release_1m if ".dat" in found else csv_release)(plan)


def release_100k(plan: Plan) -> None:
    plan.relate("RATED", plan.find("u.data"), ("User", 1), ("Movie", 2), weight=3, time=4)
    bars = Layout(header=False, separator="|", quote="", encoding="latin-1")
    movies, genres, users = (plan.table(plan.find(f"u.{part}"), bars) for part in ("item", "genre", "user"))
    flagged = pd.DataFrame({genre: movies[6 + at] == "1" for at, genre in enumerate(genres[1])})
    _add_movies(plan, movies, movies[1], movies[2], flagged.apply(lambda row: "|".join(row.index[row]), axis=1))
    _add_users(plan, users, id=users[1], age=users[2], gender=users[3], occupation=users[4], zip=users[5])


def release_1m(plan: Plan) -> None:
    """Also the 10M release, which has no users.dat and is UTF-8."""
    colons = Layout(header=False, separator="::", encoding="latin-1" if plan.matches("users.dat") else "utf-8")
    ratings = plan.find("ratings.dat", "ratings*.dat")
    time = None if "no-timestamps" in ratings else 4
    plan.relate("RATED", ratings, ("User", 1), ("Movie", 2), weight=3, time=time, separator="::")
    movies = plan.table(plan.find("movies.dat"), colons)
    _add_movies(plan, movies, movies[1], movies[2], movies[3])
    if plan.matches("users.dat"):
        users = plan.table(plan.find("users.dat"), colons)
        occupations = users[4].replace({str(code): name for code, name in enumerate(_OCCUPATIONS.split(","))})
        _add_users(plan, users, id=users[1], age=users[3], gender=users[2], occupation=occupations, zip=users[5])


def csv_release(plan: Plan) -> None:
    ratings = plan.find("ratings.csv")
    plan.relate("RATED", ratings, ("User", "userId"), ("Movie", "movieId"), weight="rating", time="timestamp")
    movies = plan.table(plan.find("movies.csv"), Layout(("movieId", "title", "genres"), 3, header=True))
    _add_movies(plan, movies, movies["movieId"], movies["title"], movies["genres"])
    if plan.matches("tags.csv"):
        tags = plan.table(plan.find("tags.csv"), Layout(("movieId", "tag"), 2, header=True))
        # With who gave each tag, so that a split hides it with that user's rating.
        plan.frames["tags"] = as_frame(tags)[tags["tag"] != ""]
        plan.letters(Tag="T")
        plan.relate("TAGGED", "tags", ("Movie", "movieId"), ("Tag", "tag"))


def _add_movies(plan: Plan, table: Table, ids: pd.Series, titles: pd.Series, genres: pd.Series) -> None:
    year = titles.str.extract(r".*\((\d{4})\)")[0]
    plan.frames["movies"] = derived(table, {"id": ids, "title": titles, "year": year, "genres": genres})
    plan.letters(User="U", Movie="M", Genre="G")
    plan.nodes["Movie"].update(file="movies", id="id", name="title", properties={"year": "int"})
    plan.relate("IN_GENRE", "movies", ("Movie", "id"), ("Genre", "genres"), split="|", missing="(no genres listed)")


def _add_users(plan: Plan, table: Table, **columns: pd.Series) -> None:
    plan.frames["users"] = derived(table, columns)
    plan.letters(Age="A", Gender="Ge", Occupation="O")
    properties = {"age": "int", "gender": "str", "occupation": "str", "zip": "str"}
    plan.nodes["User"].update(file="users", id="id", properties=properties)
    plan.relate("OF_AGE", "users", ("User", "id"), ("Age", "age"), bins=_AGES)
    plan.relate("OF_GENDER", "users", ("User", "id"), ("Gender", "gender"))
    plan.relate("WORKS_AS", "users", ("User", "id"), ("Occupation", "occupation"))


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
