"""The demo's film network. All of it is generated: no film, person or rating in it is real."""

import hashlib
from itertools import product
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError

_GENRES = ["Adventure", "Comedy", "Crime", "Documentary", "Drama", "Fantasy", "Romance", "Science Fiction"]
_MOODS = """Silent Hidden Last Crimson Distant Broken Golden Restless Frozen Forgotten Electric Hollow Wandering
Midnight Paper Burning Gentle Endless Borrowed Northern"""
_PLACES = """Harbour Orchard Signal Lantern Frontier Garden Voyage Archive Summer Bridge Letter Island Carnival
Compass Winter Station Mirror Valley Engine Promise"""
_COLOURS = """amber azure beige bronze cobalt copper coral cream crimson ebony golden grey indigo ivory jade lilac
maroon navy ochre olive plum rust sage silver teal"""
_ANIMALS = """otter badger heron lynx marten finch bison gecko ibis koala lemur moose newt osprey panda quail raven
seal tapir vole walrus yak zebra wren"""
_TREES = """Alder Ash Aspen Beech Birch Cedar Cypress Elm Fir Hazel Holly Juniper Larch Laurel Linden Maple Oak Olive
Pine Poplar Rowan Spruce Willow Yew"""
_STONES = """Agate Basalt Beryl Chalk Cobalt Flint Garnet Gneiss Granite Gypsum Jasper Jet Marble Mica Obsidian Onyx
Opal Pumice Pyrite Quartz Ruby Schist Shale Slate Talc Topaz Tuff Zircon Galena Spinel Borax Calcite"""
_CIRCLES = 12
# The first release's demo had other dates. Its ratings.csv may be replaced like this one's.
_FIRST_RATINGS = "b743a99409df5ed04b921d56fd9bc24385f921f3609ff62ca68ca1443ba784b7"

_MANIFEST = """\
# Synthetic data for pathrec's demo: no film, person or rating here is real.
name = "movies"
interactions = "RATED"

[nodes.User]
letter = "U"
file = "users.csv"
id = "user"
name = "handle"

[nodes.Movie]
letter = "M"
file = "movies.csv"
id = "movie"
name = "title"
properties = { year = "int" }

[nodes.Genre]
letter = "G"

[nodes.Director]
letter = "D"

[nodes.Actor]
letter = "A"

[[relations]]
type = "RATED"
file = "ratings.csv"
from = { node = "User", column = "user" }
to = { node = "Movie", column = "movie" }
weight = "rating"
time = "date"

[[relations]]
type = "FRIEND"
file = "friends.csv"
from = { node = "User", column = "user" }
to = { node = "User", column = "friend" }
symmetric = true

[[relations]]
type = "IN_GENRE"
file = "movies.csv"
from = { node = "Movie", column = "movie" }
to = { node = "Genre", column = "genres", split = "|" }

[[relations]]
type = "DIRECTED_BY"
file = "movies.csv"
from = { node = "Movie", column = "movie" }
to = { node = "Director", column = "director" }

[[relations]]
type = "STARS"
file = "movies.csv"
from = { node = "Movie", column = "movie" }
to = { node = "Actor", column = "actors", split = "|" }
"""


def demo_files(folder: str | PathLike[str]) -> Path:
    """Write the demo's synthetic film network into a folder, as CSV files, and give the path of its manifest."""
    folder = Path(folder)
    files = {f"{name}.csv": rows.to_csv(index=False, lineterminator="\n") for name, rows in _tables().items()}
    contents = {folder / name: text.encode() for name, text in {**files, "movies.toml": _MANIFEST}.items()}
    for path, content in contents.items():
        held = path.read_bytes() if path.exists() else content
        if held != content and hashlib.sha256(held).hexdigest() != _FIRST_RATINGS:
            raise InputError(f"{path} exists and is not the demo's. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_bytes(content)
    return folder / "movies.toml"


def _tables() -> dict[str, pd.DataFrame]:
    """Users belong to circles that share a taste for genres and directors, and mostly have friends there."""
    random = np.random.default_rng(0)
    movies, traits = _movies(random)
    handles = ["-".join(words) for words in product(_COLOURS.split(), _ANIMALS.split())]
    users = pd.DataFrame({"user": np.arange(len(handles)) + 1, "handle": random.permutation(handles)})
    circles = random.integers(_CIRCLES, size=len(users))
    tastes = random.normal(size=(_CIRCLES, traits.shape[1]))[circles]
    tastes += 0.4 * random.normal(size=tastes.shape)
    ratings, friends = _ratings(random, tastes @ traits.T), _friends(random, circles)
    return {"users": users, "movies": movies, "ratings": _in_order(random, ratings, movies), "friends": friends}


def _movies(random: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    """The films, and for each a row that marks its genres and its director."""
    titles = random.permutation(["The " + " ".join(words) for words in product(_MOODS.split(), _PLACES.split())])
    directors = np.array([f"Director {tree}" for tree in _TREES.split()])
    # Directors and actors keep to one genre, so that paths through them mean something.
    casts = np.array([f"Actor {stone}" for stone in _STONES.split()]).reshape(len(_GENRES), -1)
    director = random.integers(len(directors), size=len(titles))
    first, second = director % len(_GENRES), random.integers(len(_GENRES), size=len(titles))
    movies = pd.DataFrame({"movie": np.arange(len(titles)) + 1, "title": titles})
    movies["year"] = random.integers(1970, 2025, size=len(titles))
    movies["genres"] = ["|".join(sorted({_GENRES[a], _GENRES[b]})) for a, b in zip(first, second, strict=True)]
    movies["director"] = directors[director]
    movies["actors"] = [
        "|".join(sorted({*random.choice(casts[a], 2), random.choice(casts[b])}))
        for a, b in zip(first, second, strict=True)
    ]
    genres = np.eye(len(_GENRES))
    return movies, np.hstack([genres[first] + 0.5 * genres[second], 0.7 * np.eye(len(directors))[director]])


def _ratings(random: np.random.Generator, liking: Array) -> pd.DataFrame:
    """Users watch what is popular or to their taste, and rate by taste, quality and their own generosity."""
    users, movies = liking.shape
    liking = liking / liking.std()
    counts = np.clip(random.lognormal(3.3, 0.6, users), 5, 150)
    appeal = liking + 0.8 * random.normal(size=movies) + random.gumbel(size=liking.shape)
    user, movie = np.nonzero((-appeal).argsort(axis=1).argsort(axis=1) < counts[:, None])
    stars = 2.9 + 0.8 * liking[user, movie] + random.normal(0, 0.35, (users,))[user]
    stars += random.normal(0, 0.4, (movies,))[movie] + random.normal(0, 0.45, len(user))
    dates = np.datetime64("2024-01-01") + random.integers(730, size=len(user))
    rating = np.clip(stars.round(), 1, 5).astype(int)
    return pd.DataFrame({"user": user + 1, "movie": movie + 1, "rating": rating, "date": dates})


def _in_order(random: np.random.Generator, ratings: pd.DataFrame, movies: pd.DataFrame) -> pd.DataFrame:
    """Deal each user's dates out again: a director's films come in runs, the oldest first, as sequels do.

    From run to run, the user drifts through the genres.
    """
    rows = ratings.join(movies.set_index("movie"), on="movie").sort_values(["user", "director", "year", "movie"])
    user, director = rows["user"].to_numpy(), pd.Index(_TREES.split()).get_indexer(rows["director"].str.split().str[1])
    starts = (np.diff(user, prepend=0) != 0) | (np.diff(director, prepend=-1) != 0) | (random.random(len(rows)) < 0.15)
    run = starts.cumsum()
    phase = director % len(_GENRES) / len(_GENRES) + random.random(user.max() + 1)[user]
    order = np.lexsort((run, (phase + random.normal(0, 0.2, run.max() + 1)[run]) % 1, user))
    dates = ratings.sort_values(["user", "date"])["date"].to_numpy()
    return ratings.assign(date=pd.Series(dates, index=rows.index[order]))


def _friends(random: np.random.Generator, circles: Array) -> pd.DataFrame:
    chance = np.where(circles[:, None] == circles, 0.1, 0.002)
    user, friend = np.nonzero(np.triu(random.random(chance.shape) < chance, 1))
    return pd.DataFrame({"user": user + 1, "friend": friend + 1})
