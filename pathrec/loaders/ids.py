"""Ids are kept as written, so say when a spreadsheet or a typist seems to have spelled one in two ways."""

import logging
import unicodedata

import pandas as pd

from pathrec._types import Array

log = logging.getLogger(__name__)

_WHOLE = r"-?[0-9]+(\.0*)?"
# How `cell_text` spells a float so large that it stands for several whole numbers.
INEXACT = r"-?[0-9]\.[0-9]{17}e\+[0-9]+"
EXACT_ID = "an exact id: a float of this size has lost digits. Export the column as text or as integers"


def rounded(ids: pd.Series, from_text: bool) -> Array:
    """Which ids went through a float that was too short for them, so that different nodes would merge."""
    long = ids[(ids.str.len() > 4).to_numpy() & (ids.str.contains("+", regex=False) | ids.str.endswith(".0"))]
    lost = long.str.fullmatch(INEXACT)
    if from_text:  # where an id that is there once has merged with nothing
        lost |= long.str.fullmatch(
            r"[0-9][.,][0-9]+[eE]\+[1-9][0-9]|(9[0-9]{15}|[1-9][0-9]{16,})\.0"
        ) & long.duplicated(False)
    return ids.index.isin(long.index[lost])


def as_integers(ids: pd.Series) -> pd.Series:
    """007, 7 and 7.0 as 7, however many digits they have. What is no whole number becomes empty."""
    return ids.str.replace(r"^(-?)0*([0-9]+)(\.0*)?$", r"\1\2", regex=True).where(ids.str.fullmatch(_WHOLE), "")


def folded(ids: pd.Index) -> pd.Index:
    """What is left of ids without spaces around them, letter case, the form of accents, and the padding of numbers."""
    plain = ids if ids.str.isascii().all() else ids.str.normalize("NFKC")
    return plain.str.strip().str.lower().str.replace(r"^0*([0-9]+)(\.0*)?$|\.$", r"\1", regex=True)


def cure(node_type: str, one: str, other: str) -> str:
    if all(as_integers(pd.Series([one, other], dtype="str")) != ""):
        return f'If they are one node, set id_type = "int" under [nodes.{node_type}].'
    return "If they are one node, spell them the same."


def warn_of_spellings(node_type: str, ids: pd.Index, listed: pd.Index | None) -> None:
    """Ids that the node type's own file lists side by side are meant to differ."""
    if len(short := ids[ids.str.fullmatch(r"[0-9]([.,][0-9]+)?E\+[0-9]{2}")]):
        log.warning(
            f"{node_type} ids such as {short[0]!r} look like long numbers that a spreadsheet rounded. "
            "Export the column as text."
        )
    if len(ids) and ids[0].endswith(".0") and ids.str.fullmatch(r"[0-9]+\.0").all():
        whole = ids[0].removesuffix(".0")
        log.warning(f"{node_type} ids are spelled like {ids[0]!r}, not {whole!r}. {cure(node_type, ids[0], whole)}")
    if listed is not None and len(listed) == len(ids):
        return
    keys = folded(ids)
    alike = keys.duplicated(keep=False)
    doubted = keys[alike & ~ids.isin(listed if listed is not None else [])].unique()
    if len(doubted):
        one, other = ids[keys == doubted[0]][:2]
        more = f", like {len(doubted) - 1:,} more such pairs" if len(doubted) > 1 else ""
        shown = ascii if unicodedata.normalize("NFC", one) == unicodedata.normalize("NFC", other) else repr
        log.warning(
            f"{shown(one[:60])} and {shown(other[:60])} are two {node_type} nodes{more}. {cure(node_type, one, other)}"
        )
