"""Manifests and fixed splits for the SemRec paper's two data sets."""

from pathlib import Path

import tomli_w

# (relation, file, source, target); the first holds the ratings.
_RELATIONS = {
    "yelp": [
        ("RATED", "user_business.dat", "User", "Business"),
        ("FRIEND", "user_user.dat", "User", "User"),
        ("COMPLIMENTED", "user_compliment.dat", "User", "Compliment"),
        ("IN_CATEGORY", "business_category.dat", "Business", "Category"),
        ("IN_CITY", "business_city.dat", "Business", "City"),
    ],
    "douban": [
        ("RATED", "user_movie.dat.gz", "User", "Movie"),
        ("IN_GROUP", "user_group.dat.gz", "User", "Group"),
        ("FOLLOWS", "user_user.dat", "User", "User"),
        ("WITH_ACTOR", "movie_actor.dat", "Movie", "Actor"),
        ("DIRECTED_BY", "movie_director.dat", "Movie", "Director"),
        ("OF_TYPE", "movie_type.dat", "Movie", "Type"),
    ],
}
_FOLDERS = {"yelp": "yelp-hin", "douban": "douban-movie-hin"}

PAPER_PATHS = {
    "yelp": ["UUU", "UCoU", "U(i)B(j)U|i=j", "U(i)BCaB(j)U|i=j", "U(i)BCiB(j)U|i=j"],
    "douban": ["UGU", "U(i)M(j)U|i=j", "U(i)MDM(j)U|i=j", "U(i)MAM(j)U|i=j", "U(i)MTM(j)U|i=j"],
}


def manifest(name: str, data_dir: Path, folder: Path) -> Path:
    """Write the manifest of "yelp" or "douban" into a folder. `data_dir` holds data/ and splits/."""
    files = Path(data_dir).resolve() / "data" / _FOLDERS[name]
    relations = [
        {
            "type": relation,
            "file": str(files / file),
            "from": {"node": source, "column": 1},
            "to": {"node": target, "column": 2},
            **{"RATED": {"weight": 3}, "FRIEND": {"symmetric": True}}.get(relation, {}),
        }
        for relation, file, source, target in _RELATIONS[name]
    ]
    nodes = {node: {} for _, _, *ends in _RELATIONS[name] for node in ends}
    path = Path(folder) / f"{name}.toml"
    path.write_text(tomli_w.dumps({"name": name, "nodes": nodes, "relations": relations}))
    return path


def fixed_split(name: str, data_dir: Path) -> str:
    folder = Path(data_dir).resolve() / "splits" / name
    return f"files:{folder / 'train.csv.gz'},{folder / 'test.csv.gz'}"
