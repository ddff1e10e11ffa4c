"""Text and images: finding each node's own, and encoding what was not encoded before."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from pathrec import _files
from pathrec._progress import track
from pathrec._types import Array
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.loaders.features.encoders import Encoder, ImageEncoder, TextEncoder
from pathrec.loaders.features.source import FeatureInput, some
from pathrec.loaders.table import Column

IMAGE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff")
_BATCH = 32

FORMAT = 1


def encode(feature: FeatureInput, column: Callable[[Column], Array]) -> tuple[Array, str]:
    """The vectors, and the name of their encoder."""
    encoder: Encoder
    contents: dict[int, Any]
    if feature.source.form == "text":
        # Texts of like length share a batch, which then needs little padding.
        contents = dict(sorted(_texts(feature, column).items(), key=lambda entry: -len(entry[1])))
        keys = {row: hashlib.sha256(text.encode()).digest() for row, text in contents.items()}
        encoder = TextEncoder(feature)
    else:
        contents = _image_files(feature, column)
        keys = _file_digests(feature, contents)
        encoder = ImageEncoder(feature)
    with VectorCache(encoder.fingerprint) as cache:
        known = cache.read(keys.values())
        wanted = list({key: contents[row] for row, key in keys.items() if key not in known}.items())
        with track(f"Encoding {feature.name}", len(wanted)) as advance:
            for start in range(0, len(wanted), _BATCH):
                batch = wanted[start : start + _BATCH]
                ready = {key: got for key, content in batch if (got := encoder.prepare(content)) is not None}
                if ready:
                    encoded = dict(zip(ready, encoder.encode(list(ready.values())), strict=True))
                    cache.write(encoded)
                    known |= encoded
                advance(len(batch))
    if not known:
        raise feature.error("none of the images could be read. Check `images` and `image`, which name local files.")
    vectors = np.zeros((len(feature.ids), len(next(iter(known.values())))), np.float32)
    for row, key in keys.items():
        vectors[row] = known.get(key, 0)
    return vectors, encoder.name


def _texts(feature: FeatureInput, column: Callable[[Column], Array]) -> dict[int, str]:
    source = feature.source
    rows: Iterable[int]
    if source.file is None or source.id is None:
        rows, columns = range(len(feature.ids)), [column(name) for name in source.text]
    else:
        table = feature.table(source.file, [source.id, *source.text], header=False)
        rows = feature.rows(table[source.id].to_numpy(object), table.file)
        columns = [table[name].to_numpy(object) for name in source.text]
    joined = (" ".join(" ".join(cells).split()) for cells in zip(*columns, strict=True))
    texts = {row: text for row, text in zip(rows, joined, strict=True) if text and row != UNKNOWN}
    if not texts:
        raise feature.error(f"no node has any text in {some(source.text)}. Check the column.")
    return texts


def _image_files(feature: FeatureInput, column: Callable[[Column], Array]) -> dict[int, Path]:
    folder = feature.path(feature.source.images)
    if not folder.is_dir():
        raise feature.error(f"there is no folder {folder}. `images` is relative to the manifest.")
    if feature.source.image is not None:
        # Tables made on Windows hold its separator.
        return {row: folder / name.replace("\\", "/") for row, name in enumerate(column(feature.source.image)) if name}
    # macOS leaves a hidden "._NAME" beside each file on other systems' disks.
    files = sorted(f for f in folder.iterdir() if f.suffix.lower() in IMAGE_ENDINGS and not f.name.startswith("._"))
    if not files:
        raise feature.error(
            f"{folder} holds no image. Each needs the name ID.jpg, or another of {', '.join(IMAGE_ENDINGS)}."
        )
    # It also stores a name's accents apart from their letters.
    spelled = {normalize("NFC", known): known for known in feature.ids}
    stems = [spelled.get(normalize("NFC", file.stem), file.stem) for file in files]
    rows = feature.rows(np.array(stems, object), folder)
    return {row: file for row, file in zip(rows, files, strict=True) if row != UNKNOWN}


def _file_digests(feature: FeatureInput, files: dict[int, Path]) -> dict[int, bytes]:
    digests, absent = {}, []
    for row, file in files.items():
        try:
            if not file.is_file():
                raise FileNotFoundError
            with file.open("rb") as opened:
                digests[row] = hashlib.file_digest(opened, "sha256").digest()
        except OSError:
            absent.append(file)
    if absent:
        feature.warn(f"skipped images that are missing or cannot be opened: {some(absent)}.")
    return digests


class VectorCache:
    """Vectors by the hash of their content, in one file for each encoder. Damage or a full disk only costs time."""

    def __init__(self, encoder: str) -> None:
        self._file = _files.downloads() / "encoded" / f"{FORMAT}-{encoder}.sqlite"

    def __enter__(self) -> Self:
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._file, timeout=30)
        except (OSError, sqlite3.Error):
            self._database = sqlite3.connect(":memory:")
        with suppress(sqlite3.Error):
            self._database.execute("CREATE TABLE IF NOT EXISTS vectors (content BLOB PRIMARY KEY, vector BLOB)")
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def read(self, keys: Iterable[bytes]) -> dict[bytes, Array]:
        found = {}
        with suppress(sqlite3.Error):
            for key in keys:
                for (vector,) in self._database.execute("SELECT vector FROM vectors WHERE content = ?", (key,)):
                    found[key] = np.frombuffer(vector, "<f4")
        return found

    def write(self, vectors: Mapping[bytes, Array]) -> None:
        rows = [(key, vector.astype("<f4").tobytes()) for key, vector in vectors.items()]
        with suppress(sqlite3.Error), self._database:
            self._database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
