"""Copies of a data set's tables on disk, so that a new process need not read them from Neo4j again."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from pathrec._files import home, replacing

FORMAT = 1  # part of the folder's name: copies in another format are never opened, only made again
_DIGITS = 20


def file_name(text: str) -> str:
    """Users' names may hold any character, and some disks ignore letter case."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGITS]


def dataset_folder(server: str, name: str) -> Path:
    return home() / "copies" / server / file_name(name)


def folders_by_address(name: str) -> list[Path]:
    """Where release 0.1 kept a data set's copies: under a server's address, which is shorter than its identity."""
    return [folder for folder in home().glob(f"copies/*/{file_name(name)}") if len(folder.parent.name) <= _DIGITS]


def agree(name: str, stamp: str, tables: Iterable[tuple[str, pd.DataFrame]]) -> bool:
    """Whether these tables equal whatever copies of them release 0.1 kept."""
    for key, table in tables:
        for root in folders_by_address(name):
            with suppress(OSError, ValueError):  # missing or damaged
                kept = pd.read_feather(root / f"1-{file_name(stamp)}" / f"{file_name(key)}.arrow")
                if not kept.astype(table.dtypes).equals(table):
                    return False
    return True


def version_folder(root: Path, stamp: str) -> Path:
    """The folder for one stored version of the data set at `root`. The other versions' folders go."""
    folder = root / f"{FORMAT}-{file_name(stamp)}"
    for other in root.glob("*-*/"):
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
    return folder


def kept_table(folder: Path, name: str, read: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    path = folder / f"{file_name(name)}.arrow"
    with suppress(OSError, ValueError):  # missing or damaged
        return pd.read_feather(path)
    table = read()
    with suppress(OSError):  # a full disk costs only the copy
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as draft:
            table.to_feather(draft)
    return table
