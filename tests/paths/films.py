"""A few films with names, small enough to work answers out by hand."""

MOVIES = """id,title,year,genre
1,Toy Story,1995,Animation
2,Toy Story 2,1999,Animation
3,The Matrix,1999,Science Fiction
4,Ocean's Eleven,2001,Crime
5,<script>$5 or $10</script>,2010,Animation
6,Route 42,2012,Crime
"""
RATINGS = """user,movie,rating
42,1,5
42,2,5
42,3,1
7,1,5
7,2,1
7,4,4
8,3,1
8,4,4
8,5,2
9,6,3
1,1,4
"""
MANIFEST = """name = "films"
[nodes.User]
[nodes.Movie]
file = "movies.csv"
id = "id"
name = "title"
properties = { year = "int" }
[nodes.Genre]
[[relations]]
type = "RATED"
file = "ratings.csv"
from = { node = "User", column = "user" }
to = { node = "Movie", column = "movie" }
weight = "rating"
[[relations]]
type = "IN_GENRE"
file = "movies.csv"
from = { node = "Movie", column = "id" }
to = { node = "Genre", column = "genre" }
"""


def write_films(folder, ratings=RATINGS):
    for name, text in {"movies.csv": MOVIES, "ratings.csv": ratings, "films.toml": MANIFEST}.items():
        (folder / name).write_text(text)
    return folder / "films.toml"
