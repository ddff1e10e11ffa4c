"""The three papers' data sets, and the figures that they report on each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pathrec.errors import InputError, choices
from pathrec.models.lattice.settings import BACKBONES

Figures = Mapping[str, Sequence[float]]  # by model, in the order of the protocol's metrics


@dataclass(frozen=True)
class Published:
    name: str
    pattern: str  # finds the name of such a data set or folder
    figures: Mapping[str, Figures]  # by split
    size: tuple[int, int] | None = None  # users and items, after the protocol's filters
    settings: Mapping[str, Any] = field(default_factory=dict)  # those that the paper sets for each data set


def _table(models: Sequence[str], text: str, unit: float = 1) -> Figures:
    """A row of a paper's table: a cell for each model, with slashes between its metrics."""
    cells = zip(models, text.split(), strict=True)
    return {model: [round(float(x) * unit, 6) for x in cell.split("/")] for model, cell in cells if cell != "-"}


VARIANTS = ["single", "unified", "personal", "regularised"]
_HOPREC_BASELINES = ["als", "bpr", "warp", "kos", "rp3beta"]
HOPREC_SPLIT, LATTICE_SPLIT = "random:0.2", "per-user:0.1"


def _semrec(name: str, size: tuple[int, int], paths: str, rows: Mapping[float, str]) -> Published:
    models = [f"semrec {variant}" for variant in VARIANTS]
    figures = {f"random:{held_out}": _table(models, row) for held_out, row in rows.items()}
    return Published(name, name, figures, size, {"paths": paths.split()})


def _hoprec(name: str, pattern: str, size: tuple[int, int] | None, millions: int, best: int, row: str) -> Published:
    figures = _table([*_HOPREC_BASELINES, f"hoprec K={best}"], row, unit=0.01)
    return Published(name, pattern, {HOPREC_SPLIT: figures}, size, {"walks": millions * 10**6})


def _lattice(name: str, row: str) -> Published:
    models = [*BACKBONES, *(f"lattice {backbone}" for backbone in BACKBONES)]
    return Published(name, name, {LATTICE_SPLIT: _table(models, row)})


PUBLISHED = {
    "semrec": [
        _semrec(
            "douban",
            (13_367, 12_677),
            "UGU U(i)M(j)U|i=j U(i)MDM(j)U|i=j U(i)MAM(j)U|i=j U(i)MTM(j)U|i=j",
            {
                0.8: ".8434/.6506 .8125/.6309 .8753/.6412 .7844/.6054",
                0.6: ".8138/.6351 .7814/.6149 .8083/.6032 .7452/.5808",
                0.4: ".7937/.6172 .7709/.6098 .7729/.5840 .7296/.5698",
                0.2: ".7846/.6142 .7656/.6072 .7540/.5739 .7216/.5639",
            },
        ),
        _semrec(
            "yelp",
            (16_239, 14_284),
            "UUU UCoU U(i)B(j)U|i=j U(i)BCaB(j)U|i=j U(i)BCiB(j)U|i=j",
            {
                0.4: "1.3252/.9657 1.2166/.9040 1.3654/1.0029 1.2025/.8901",
                0.3: "1.2889/.9420 1.1906/.8873 1.3229/.9728 1.1760/.8696",
                0.2: "1.2576/.9224 1.1665/.8723 1.2922/.9517 1.1559/.8548",
                0.1: "1.2331/.9067 1.1496/.8616 1.2658/.9322 1.1423/.8442",
            },
        ),
    ],
    "hoprec": [
        _hoprec(
            "citeulike",
            r"citeulike(?!.a\b)",
            (3_527, 6_339),
            millions=90,
            best=3,
            row="4.1/13.1/6.7 3.8/14.2/6.4 5.4/18.3/9.1 5.6/19.4/9.5 5.9/21.2/3.2 5.9/21.3/10.8",
        ),
        _hoprec(
            "movielens-1m",
            r"(ml|movielens).?1m",
            (6_034, 3_125),
            millions=60,
            best=3,
            row="17.7/13.1/11.7 18.1/13.2/12.5 24.8/18.5/18.5 23.0/17.3/16.4 22.8/17.2/14.2 25.9/20.5/19.6",
        ),
        _hoprec(
            "movielens-20m",
            r"(ml|movielens).?20m",
            None,
            millions=300,
            best=3,
            row="14.9/14.0/11.3 13.3/14.3/10.4 20.7/21.4/17.2 19.6/20.5/15.7 17.3/19.4/10.3 21.2/22.3/17.9",
        ),
        _hoprec(
            "amazon-book",
            r"amazon.?book",
            None,
            millions=800,
            best=2,
            row="0.7/3.7/1.4 1.0/5.3/2.5 1.4/7.6/3.2 1.5/7.9/3.5 - 1.5/7.9/3.6",
        ),
    ],
    "lattice": [
        _lattice("clothing", ".0191/.0088 .0387/.0168 .0470/.0215 .0577/.0246 .0488/.0216 .0710/.0316"),
        _lattice("sports", ".0430/.0202 .0695/.0318 .0782/.0369 .0753/.0336 .0856/.0381 .0915/.0424"),
        _lattice("baby", ".0440/.0200 .0591/.0261 .0698/.0319 .0767/.0339 .0727/.0313 .0836/.0373"),
    ],
}


def published_on(paper: str, asked: str | None, dataset: str) -> Published | None:
    """The paper's data set that was asked for, or else the one that a data set's name suggests."""
    known = {data.name: data for data in PUBLISHED[paper]}
    if asked is None:
        return next((data for data in known.values() if re.search(data.pattern, dataset.lower())), None)
    if asked not in known:
        raise InputError(f"The {paper} paper has no figures for {asked!r}. {choices(asked, known)}")
    return known[asked]
