"""From a file to its text."""

import codecs
import gzip
import io
import itertools
import logging
import re
import tomllib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chardet

from pathrec.errors import InputError
from pathrec.loaders import limits
from pathrec.loaders.spool import Spool

log = logging.getLogger(__name__)

# Left to choose among all encodings, the detector misreads Latin-1.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# The TOML parser needs memory in the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{limits.KEY_DEPTH}}}""")


def media_type(head: bytes) -> str:
    return str(chardet.detect(head, include_encodings=_ENCODINGS, max_bytes=4096)["mime_type"])


def first_lines(path: Path) -> list[str]:
    """Only to tell the file's shape, so a letter may be misread."""
    head = next(unpacked(path))[: limits.LINE_BYTES // 16]
    encoding = chardet.detect(head, include_encodings=_ENCODINGS, max_bytes=len(head))["encoding"] or "utf-8"
    text = head.decode(encoding, errors="replace").removeprefix("\ufeff")
    return re.split("\r\n|[\r\n]", text)[: 2 * limits.HEADER_SEARCH_ROWS]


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


def unpacked(path: Path, limit: int | None = None) -> Iterator[bytes]:
    """The content of a file, gzipped or not."""
    limit, size, lines = limit or limits.FILE_BYTES, 0, 0
    try:
        check_size(path, path.stat().st_size, limit)
        has_lines = ending(path) not in (".parquet", ".json")
        packed = path.suffix.lower() == ".gz"
        with path.open("rb") as file, gzip.open(file) if packed else file as stream:
            while chunk := stream.read(2 * limits.LINE_BYTES):
                size, lines = size + len(chunk), lines + chunk.count(b"\n")
                check_size(path, size, limit)
                if packed:
                    Budget(path, file.tell()).spend(size)
                if has_lines and len(chunk) > limits.LINE_BYTES and b"\n" not in chunk and b"\r" not in chunk:
                    raise long_line(path, lines + 1)
                yield chunk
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
    if not size:
        raise InputError(f"{path} is empty. Export it again.")


def long_line(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}, is longer than the limit of {limits.size_text(limits.LINE_BYTES)}. "
        "A table has one row on each line."
    )


def detect_encoding(content: Spool, path: Path) -> str:
    first = next(iter(content))
    # Only UTF-16 and UTF-32 have NUL bytes, and their start tells them. Others may be ASCII for a long while.
    telling = first if b"\0" in first or first.startswith(codecs.BOM_UTF8) else _not_utf8(content) or first
    found = chardet.detect(telling, include_encodings=_ENCODINGS, max_bytes=len(telling))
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


def _not_utf8(content: Spool) -> bytes | None:
    """The first piece that is not."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    for piece in content:
        try:
            decoder.decode(piece)
        except UnicodeError:
            return piece
    return piece if decoder.getstate()[0] else None


def decode(content: Spool, path: Path, encoding: str) -> Iterator[bytes]:
    """The same text as UTF-8, with Unix line ends and no byte-order mark."""
    # cp1252 decodes any bytes, so a later export in UTF-8 would pass with its accents garbled.
    encoding = "utf-8" if encoding == "cp1252" and _not_utf8(content) is None else encoding
    decoder, line = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True), 1
    for piece, following in itertools.pairwise(itertools.chain(content, [b""])):
        try:
            # Exports that were joined end to end keep each one's mark, and Windows's `copy` adds a Ctrl-Z.
            decoded = decoder.decode(piece, final=not following).replace("\ufeff", "")
            text = (decoded if following else decoded.removesuffix("\x1a")).encode()
        except UnicodeError as error:
            line += piece.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{path}, line {line}, is not {encoding} text. Save the file as UTF-8, or set its `encoding`."
            ) from None
        if (at := text.find(b"\0")) >= 0:
            line += text.count(b"\n", 0, at)
            raise InputError(f"{path}, line {line}, holds a NUL byte, so it is binary or damaged. Save it as text.")
        line += text.count(b"\n")
        yield text


def read_text(path: Path, limit: int | None = None) -> str:
    content = Spool(unpacked(path, limit))
    return b"".join(decode(content, path, detect_encoding(content, path))).decode()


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
