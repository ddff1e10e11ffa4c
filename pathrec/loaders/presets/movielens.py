"""GroupLens's MovieLens releases."""

import pandas as pd

from pathrec.loaders.presets.plan import Plan, as_frame, derived
from pathrec.loaders.table import Layout, Table

# The age bands of the 1M release, by their youngest year.
_AGES = [18, 25, 35, 45, 50, 56]
# What the 1M release's occupation codes stand for.
_OCCUPATIONS = (
    "other,academic/educator,artist,clerical/admin,college/grad student,customer service,doctor/health care,"
    "executive/managerial,farmer,homemaker,K-12 student,lawyer,programmer,retired,sales/marketing,scientist,"
    "self-employed,technician/engineer,tradesman/craftsman,unemployed,writer"
)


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
        plan.frames["tags"] = as_frame(tags, list(tags.header or ()))[tags["tag"] != ""]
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
