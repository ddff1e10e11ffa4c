"""Text and images: finding each node's own, and encoding what was not encoded before."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from pathrec._progress import track
from pathrec._types import Array
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.loaders.features.cache import VectorCache
from pathrec.loaders.features.encoders import Encoder, ImageEncoder, TextEncoder
from pathrec.loaders.features.place import Place, some
from pathrec.loaders.features.source import Column

IMAGE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff")
_BATCH = 32


def encode(place: Place, column: Callable[[Column], Array]) -> tuple[Array, str]:
    """The vectors, and the name of their encoder."""
    encoder: Encoder
    contents: dict[int, Any]
    if place.source.form == "text":
        # Texts of like length share a batch, which then needs little padding.
        contents = dict(sorted(_texts(place, column).items(), key=lambda entry: -len(entry[1])))
        keys = {row: hashlib.sha256(text.encode()).digest() for row, text in contents.items()}
        encoder = TextEncoder(place)
    else:
        contents = _image_files(place, column)
        keys = _file_digests(place, contents)
        encoder = ImageEncoder(place)
    with VectorCache(encoder.fingerprint) as cache:
        known = cache.read(keys.values())
        wanted = list({key: contents[row] for row, key in keys.items() if key not in known}.items())
        with track(f"Encoding {place.name}", len(wanted)) as advance:
            for start in range(0, len(wanted), _BATCH):
                batch = wanted[start : start + _BATCH]
                ready = {key: got for key, content in batch if (got := encoder.prepare(content)) is not None}
                if ready:
                    encoded = dict(zip(ready, encoder.encode(list(ready.values())), strict=True))
                    cache.write(encoded)
                    known |= encoded
                advance(len(batch))
    if not known:
        raise place.error("none of the images could be read. Check `images` and `image`, which name local files.")
    vectors = np.zeros((len(place.ids), len(next(iter(known.values())))), np.float32)
    for row, key in keys.items():
        vectors[row] = known.get(key, 0)
    return vectors, encoder.name


def _texts(place: Place, column: Callable[[Column], Array]) -> dict[int, str]:
    source = place.source
    rows: Iterable[int]
    if source.file is None or source.id is None:
        rows, columns = range(len(place.ids)), [column(name) for name in source.text_columns]
    else:
        table = place.table(source.file, [source.id, *source.text_columns], header=False)
        rows = place.rows(table[source.id].to_numpy(object), table.file)
        columns = [table[name].to_numpy(object) for name in source.text_columns]
    joined = (" ".join(" ".join(cells).split()) for cells in zip(*columns, strict=True))
    texts = {row: text for row, text in zip(rows, joined, strict=True) if text and row != UNKNOWN}
    if not texts:
        raise place.error(f"no node has any text in {some(source.text_columns)}. Check the column.")
    return texts


def _image_files(place: Place, column: Callable[[Column], Array]) -> dict[int, Path]:
    folder = place.path(place.source.images)
    if not folder.is_dir():
        raise place.error(f"there is no folder {folder}. `images` is relative to the manifest.")
    if place.source.image is not None:
        # Tables made on Windows hold its separator.
        return {row: folder / name.replace("\\", "/") for row, name in enumerate(column(place.source.image)) if name}
    # macOS leaves a hidden "._NAME" beside each file on other systems' disks.
    files = sorted(f for f in folder.iterdir() if f.suffix.lower() in IMAGE_ENDINGS and not f.name.startswith("._"))
    if not files:
        raise place.error(
            f"{folder} holds no image. Each needs the name ID.jpg, or another of {', '.join(IMAGE_ENDINGS)}."
        )
    # It also stores a name's accents apart from their letters.
    spelled = {normalize("NFC", known): known for known in place.ids}
    stems = [spelled.get(normalize("NFC", file.stem), file.stem) for file in files]
    rows = place.rows(np.array(stems, object), folder)
    return {row: file for row, file in zip(rows, files, strict=True) if row != UNKNOWN}


def _file_digests(place: Place, files: dict[int, Path]) -> dict[int, bytes]:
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
        place.warn(f"skipped images that are missing or cannot be opened: {some(absent)}.")
    return digests
