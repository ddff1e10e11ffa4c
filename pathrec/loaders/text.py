"""From a file to its text."""

import codecs
import gzip
import io
import logging
import re
import tomllib
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import chardet

from pathrec.errors import InputError
from pathrec.loaders import limits

log = logging.getLogger(__name__)

# Left to choose among all encodings, the detector misreads Latin-1.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# The TOML parser needs memory in the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{limits.KEY_DEPTH}}}""")


def media_type(content: bytes) -> str:
    return str(chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=4096)["mime_type"])


def ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{path} holds more than the limit of {limits.size_text(limit)} for one such file. Split it.")


class ExpansionError(InputError):
    """A file unpacks to more than its budget."""


class Budget:
    """What a file may unpack to, so that a small one cannot take the machine's memory.

    `tight` is for formats that pack tighter than gzip does, such as Parquet.
    """

    def __init__(self, path: Path, packed: int | None = None, tight: bool = False) -> None:
        packed = path.stat().st_size if packed is None else packed
        small, ratio = (2, 4) if tight else (1, 1)
        self.path, self._spent = path, 0
        self.limit = max(small * limits.SMALL_BYTES, ratio * limits.EXPANSION * packed)

    def spend(self, size: int = 0, cells: int = 0) -> None:
        spent = self._spent + size + limits.CELL_BYTES * cells
        if spent > self.limit and not limits.is_trusted():
            raise ExpansionError(
                f"{self.path} unpacks to more than the limit of {limits.size_text(self.limit)} for a file of its "
                "size. If it is meant to hold so much, and you trust its source, set PATHREC_TRUST_FILES=1."
            )
        self._spent = spent

    @staticmethod
    def least_size(unpacked: int) -> int:
        """Of a tightly packed file that may unpack to so much."""
        return unpacked // (4 * limits.EXPANSION) + 1 if unpacked > 2 * limits.SMALL_BYTES else 0


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """The content of a file, gzipped or not."""
    limit = limit or limits.FILE_BYTES
    try:
        check_size(path, path.stat().st_size, limit)
        has_lines = ending(path) not in (".parquet", ".json")
        packed = path.suffix.lower() == ".gz"
        with path.open("rb") as file, gzip.open(file) if packed else file as stream:
            content = io.BytesIO()
            while chunk := stream.read(2 * limits.LINE_BYTES):
                content.write(chunk)
                check_size(path, content.tell(), limit)
                if packed:
                    Budget(path, file.tell()).spend(content.tell())
                if has_lines and len(chunk) > limits.LINE_BYTES and b"\n" not in chunk and b"\r" not in chunk:
                    raise long_line(path, content.getvalue().count(b"\n") + 1)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the name and the folder.") from None
    except IsADirectoryError:
        raise InputError(f'{path} is a folder. Name its files with a pattern, such as "{path.name}/part-*".') from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy or export it again.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if not content.tell():
        raise InputError(f"{path} is empty. Export it again.")
    return content.getvalue()


def long_line(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}, is longer than the limit of {limits.size_text(limits.LINE_BYTES)}. "
        "A table has one row on each line."
    )


def detect_encoding(content: bytes, path: Path) -> str:
    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content))
    if found["encoding"] is None:
        raise InputError(
            f"{path} is binary ({found['mime_type']}). Unpack it, or save it as UTF-8 text. "
            "If it is text with control characters, set its `encoding`."
        )
    encoding = codecs.lookup(found["encoding"]).name
    if encoding == "cp1252":
        log.warning(
            f"{path} is not UTF-8 and was read as Windows-1252. Other code pages look the same: "
            'if names come out wrong, save it as UTF-8 or set, say, encoding = "cp1251".'
        )
    return "utf-8" if encoding in ("ascii", "utf-8-sig") else encoding


def decode(content: bytes, path: Path, encoding: str) -> bytes:
    """The same text as UTF-8, with Unix line ends and no byte-order mark."""
    if encoding == "cp1252":
        # It decodes any bytes, so a later export in UTF-8 would pass with its accents garbled.
        with suppress(UnicodeError):
            content.decode()
            encoding = "utf-8"
    try:
        # Exports that were joined end to end keep each one's mark, and Windows's `copy` adds a Ctrl-Z.
        text = (
            io.TextIOWrapper(io.BytesIO(content), encoding).read().replace("\ufeff", "").removesuffix("\x1a").encode()
        )
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path}, line {line}, is not {encoding} text. Save the file as UTF-8, or set its `encoding`."
        ) from None
    if (at := text.find(b"\0")) >= 0:
        line = text.count(b"\n", 0, at) + 1
        raise InputError(f"{path}, line {line}, holds a NUL byte, so it is binary or damaged. Save it as text.")
    return text


def read_text(path: Path, limit: int | None = None) -> str:
    content = read_bytes(path, limit)
    return decode(content, path, detect_encoding(content, path)).decode()


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, limits.MANIFEST_BYTES)
    if _DEEP_KEY.search(text):
        raise InputError(f"{path} has a key of more than {limits.KEY_DEPTH} dotted parts. Shorten it.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1].strip()[:100] if at else ""
        cure = "Write paths with / and not \\." if "\\" in line else "Text needs straight quotes and plain spaces."
        raise InputError(f"{path} is not valid TOML: {error}{f', in {line!r}' if at else ''}. {cure}") from None
