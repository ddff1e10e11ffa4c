"""Reproducing a paper."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pathrec.api.dataset import Dataset
from pathrec.api.files import read
from pathrec.errors import InputError, choices
from pathrec.jobs.reproduce import reproduction
from pathrec.jobs.reproduce.papers import PUBLISHED, published_on
from pathrec.jobs.reproduce.reproduction import Reproduction
from pathrec.loaders.sources import expanded

# A file that tells each layout from those after it.
_PRESET_OF = {
    "user_business.dat*": "yelp",
    "movie_actor.dat*": "douban",
    "citations.dat*": "citeulike",
    "users.dat*": "movielens-1m",
    "ratings.*": "movielens",
    "u.data*": "movielens",
    "train.json*": "lattice",
    "*core/train.json*": "lattice",
    "i_id_mapping.csv": "mmrec",
}


def reproduce(
    paper: str,
    data: Dataset | str | PathLike[str],
    *,
    preset: str | None = None,
    published: str | None = None,
    seeds: int = 3,
    split: str | None = None,
    only: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    device: str = "auto",
    keep: str | PathLike[str] | None = None,
    train: bool = True,
) -> Reproduction:
    """Run the protocol of "semrec", "hoprec" or "lattice" on a data set, a folder or a manifest.

    `published` names the paper's data set whose figures and settings apply; by default the data's name tells.
    `split` and `only` narrow the protocol to one split and to some models. `settings` go on top of the paper's.
    `keep` is a folder for each finished result, from which a later call goes on. Without `train`, only those are shown.
    """
    if paper not in PUBLISHED:
        raise InputError(f"There is no paper {paper!r}. {choices(paper, PUBLISHED)}")
    name = ""
    if not isinstance(data, Dataset):
        path = expanded(data)
        if path.is_dir():
            preset = preset or _preset(path)
            # CiteULike has two releases of one layout, which only the folder's name tells apart.
            name = path.resolve().name + ("" if preset == "citeulike" else f" {preset}")
        data = read(path, preset=preset)
    figures = published_on(paper, published, name or data.name)
    models, options = [only] if isinstance(only, str) else only, {"threads": threads, "device": device}
    folder = None if keep is None else expanded(keep)
    return reproduction.reproduce(
        data._counts(), paper, figures, seeds, split, models, settings or {}, options, folder, train
    )


def _preset(folder: Path) -> str:
    for pattern, preset in _PRESET_OF.items():
        if any(folder.glob(pattern)):
            return preset
    raise InputError(
        f"{folder} is not laid out like any of the papers' data. Name its --preset, or give a manifest instead "
        "of the folder: `pathrec init` drafts one."
    )
