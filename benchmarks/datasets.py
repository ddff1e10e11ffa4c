"""The benchmarks' data: manifests and fixed splits for the SemRec paper's two sets, and the sets that have times."""

import tempfile
from pathlib import Path

import pandas as pd
import tomli_w

import pathrec
from pathrec.loaders.presets import open_preset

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


_SEQUENCES = {
    "beauty": "amazon-sequences/Beauty.txt",
    "sports": "amazon-sequences/Sports_and_Outdoors.txt",
    "ml-1m-order": "ml-1m-order/sequences.txt.gz",
}
TIMED = ["beauty", "beauty-plain", "sports", "ml-1m-order", "tafeng", "complete-journey", "ml-latest-small", "ml-100k"]


def timed(name: str, data_dir: Path) -> tuple[pathrec.Dataset, dict]:
    """One of TIMED in memory, and the options of `train` that set its task. NAME-plain has no attributes."""
    data = Path(data_dir).resolve() / "data"
    if file := _SEQUENCES.get(name.removesuffix("-plain")):
        if name.endswith("-plain"):
            events = open_preset("sequences", data / file).relations[0] | {"file": str(data / file)}
            return pathrec.read({"name": name, "relations": [events]}), {"split": "leave-one-out"}
        return pathrec.read(data / file, preset="sequences", name=name), {"split": "leave-one-out"}
    if name == "tafeng":
        return pathrec.read(data / name, preset="baskets", name=name), {"split": "last-basket:1", "include_seen": True}
    if name == "complete-journey":
        with tempfile.TemporaryDirectory() as folder:
            dataset = pathrec.read(pathrec.init(data / name, out=Path(folder) / f"{name}.toml"))
        return dataset, {"split": f"time:{last_days(data_dir).isoformat()}", "include_seen": True}
    split = {"ml-latest-small": "last:1", "ml-100k": f"files:{data / name / 'u1.base'},{data / name / 'u1.test'}"}
    return pathrec.read(data / name, preset="movielens", name=name), {"split": split[name]}


def last_days(data_dir: Path, days: int = 28) -> pd.Timestamp:
    """When Complete Journey's last days begin."""
    file = Path(data_dir) / "data" / "complete-journey" / "transactions.parquet"
    return pd.read_parquet(file, columns=["transaction_timestamp"]).iloc[:, 0].max() - pd.Timedelta(days=days)
