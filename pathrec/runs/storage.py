"""Where runs live, how one folder takes another's place, and their files: JSON and arrays, never a pickle."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from filelock import FileLock

from pathrec._files import home
from pathrec._types import Array
from pathrec.errors import InputError, NotFoundError, PathrecError, TrainingError, choices

RECORD = "run.json"
_NAME = re.compile(r"\w(?:[\w.+=@-]*[\w+=@-])?")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and len(text.encode()) <= 200


def run_folder(name: str) -> Path:
    if not is_name(name):
        raise InputError(
            f"{name!r} cannot name a run. Use letters, digits and _ . - in at most 200 bytes, "
            "and start with a letter or a digit."
        )
    return home() / "runs" / name


def work_folder(folder: Path) -> Path:
    """Beside a run: its training's checkpoint, and the new and the old folder while one replaces the other."""
    return folder.parent / ".work" / folder.name


def present(folder: Path) -> Path | None:
    """The folder that holds this run now. Halfway through a replacement, that is the old one, set aside."""
    places = [folder, work_folder(folder) / "old", folder]
    return next((place for place in places if (place / RECORD).is_file()), None)


def run_names() -> list[str]:
    """Of finished and unfinished runs."""
    runs = home() / "runs"
    folders = [*runs.glob("*"), *runs.glob(".work/*")]
    return sorted({folder.name for folder in folders if folder.is_dir() and is_name(folder.name)})


def locate(run: str | os.PathLike[str]) -> Path:
    """The folder of a finished run, given its name or its path."""
    text = os.fspath(run)
    named = [run_folder(text)] if isinstance(run, str) and is_name(text) else []
    for folder in [*named, Path(text).expanduser().absolute()]:
        if len(folder.name.encode()) < 256 and present(folder):
            return folder
    if named and work_folder(named[0]).exists():
        raise NotFoundError(f"The run {text!r} has not finished. See: pathrec runs show {text}")
    raise NotFoundError(f"There is no run {text!r}. {choices(text, run_names())}")


@contextmanager
def saving(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PathrecError(
            f"Cannot save a run in {folder.parent}: {error.strerror}. Any earlier run of that name is unchanged. "
            "Make room there, or set PATHREC_HOME to another folder."
        ) from error


def changing_runs() -> FileLock:
    """Held to write a run or a checkpoint and to clear a work folder, so that forgetting meets none half done."""
    return FileLock(home() / "runs" / ".work" / ".lock")


def swap_in(draft: Path, folder: Path) -> None:
    """Make `draft` the run. Killed at any point, this leaves the old run or the new one, whole."""
    for file in filter(Path.is_file, draft.rglob("*")):
        with file.open("rb+") as written:
            os.fsync(written.fileno())
    old = work_folder(folder) / "old"
    if folder.exists():
        folder.rename(old)
    draft.rename(folder)


def clear_work(folder: Path, keep: Sequence[str] = ()) -> None:
    """Remove a run's work folder, or all of it but `keep`, after undoing a replacement that stopped halfway."""
    work = work_folder(folder)
    if (work / "old").exists() and not folder.exists():
        (work / "old").rename(folder)
    for entry in [entry for entry in work.iterdir() if entry.name not in keep] if keep else [work]:
        if entry.is_file():
            entry.unlink()
        shutil.rmtree(entry, ignore_errors=True)


def write_state(path: Path, state: dict[str, Any]) -> None:
    """One .npz file. Its member "json" holds the state, with a reference in place of each array."""
    text, arrays = _packed(state)
    np.savez(path, json=np.frombuffer(text, np.uint8), **arrays)


def read_state(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return _unpacked(arrays["json"].tobytes(), arrays)


def copied(state: dict[str, Any]) -> dict[str, Any]:
    """As it would be read back."""
    text, arrays = _packed(state)
    return _unpacked(text, {name: array.copy() for name, array in arrays.items()})


def _packed(state: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    arrays: dict[str, Any] = {}

    def reference(value: object) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if sp.issparse(value):
            csr = sp.csr_array(value)
            return {"$csr": [csr.data, csr.indices, csr.indptr], "shape": csr.shape}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays[name := str(len(arrays))] = value
            return {"$array": name}
        raise TrainingError(
            f"A model's state cannot hold this {type(value).__name__}: only numeric numpy arrays, "
            "scipy sparse arrays and what JSON can hold."
        )

    return json.dumps(state, default=reference).encode(), arrays


def _unpacked(text: bytes, arrays: Mapping[str, Array]) -> dict[str, Any]:
    def resolved(entry: dict[str, Any]) -> Array | dict[str, Any]:
        if "$csr" in entry:
            matrix: Any = sp.csr_array(tuple(entry["$csr"]), shape=tuple(entry["shape"]))
            # Kernels index with these numbers unchecked.
            matrix.check_format(full_check=True)
            return matrix
        return arrays[entry["$array"]] if "$array" in entry else entry

    return json.loads(text, object_hook=resolved)
