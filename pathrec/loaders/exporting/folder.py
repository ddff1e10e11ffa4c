"""Filling a new folder so that it appears whole or not at all, and to its owner alone."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pathrec.errors import InputError, PathrecError


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    final = path.resolve()
    draft = final.with_name(f".{uuid.uuid4().hex[:12]}-{final.name}")
    try:
        if final.exists() and (not final.is_dir() or any(final.iterdir())):
            raise InputError(f"{path} exists and is not an empty folder. Name a new one.")
        draft.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Name another folder.") from None
    try:
        yield draft
        if final.exists():
            final.rmdir()
        draft.rename(final)
    except OSError as error:
        raise PathrecError(f"Cannot write {path}: {error.strerror or error}. Nothing was left there.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
