"""The layouts of published data sets, so that they load with no manifest."""

from collections.abc import Callable
from os import PathLike

from pathrec.errors import InputError, choices
from pathrec.loaders.presets import graphs, movielens, multimodal, networks, recbole, sequences
from pathrec.loaders.presets.movielens import fetch_movielens
from pathrec.loaders.presets.plan import Plan
from pathrec.loaders.sources import expanded

PRESETS: dict[str, Callable[[Plan], None]] = {
    "movielens": movielens.any_release,
    "movielens-100k": movielens.release_100k,
    "movielens-1m": movielens.release_1m,
    "movielens-small": movielens.csv_release,
    "movielens-hin": networks.movielens,
    "yelp": networks.yelp,
    "douban": networks.douban,
    "amazon": networks.amazon,
    "citeulike": networks.citeulike,
    "recbole": recbole.recbole,
    "lattice": multimodal.lattice,
    "mmrec": multimodal.mmrec,
    "sequences": sequences.sequences,
    "timed-sequences": sequences.timed_sequences,
    "baskets": sequences.baskets,
    "lightgcn": graphs.lightgcn,
    "hetionet": graphs.hetionet,
    "triples": graphs.triples,
}
_OF_ONE_FILE = ("sequences", "timed-sequences", "baskets")


def open_preset(name: str, folder: object) -> Plan:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. {choices(name, PRESETS)}")
    if folder is None and name == "movielens-small":
        folder = fetch_movielens()
    path = expanded(folder) if isinstance(folder, str | PathLike) else None
    if path and path.is_file() and name in _OF_ONE_FILE:
        plan = Plan(name, path.parent, path.name)
    elif path and path.is_dir():
        plan = Plan(name, path)
    else:
        found = "" if folder is None else f", and {folder} is no folder"
        raise InputError(f"The {name} preset needs the folder of the unpacked data{found}.")
    PRESETS[name](plan)
    return plan
