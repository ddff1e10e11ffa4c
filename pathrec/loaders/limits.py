"""How much input is accepted. Each limit is far above what real exports hold."""

import os

FILE_BYTES = 4 << 30  # after decompression
EXPANSION = 100  # how many times its own size a file may unpack to
SMALL_BYTES = 64 << 20  # what any file may unpack to
CELL_BYTES = 8  # what a cell takes beside its text
REPEATED_CELLS = 1 << 30  # of a Parquet file whose runs of equal rows are counted, and not unpacked
LINE_BYTES = 4 << 20
MANIFEST_BYTES = 1 << 20
COLUMNS = 20_000
BROKEN_LINES = 100_000  # with more, the file is not the table that it was taken for
HEADER_SEARCH_ROWS = 100
KEY_DEPTH = 50  # of a manifest
NAME_LENGTH = 200
TYPES = 2_000  # of node or of relation, in one file
ID_BYTES = 2_000  # Neo4j cannot index much longer text
PIXELS = 40_000_000


def is_trusted() -> bool:
    """Whether the user vouches for files that unpack hugely. No manifest can: it may come with them."""
    return os.environ.get("PATHREC_TRUST_FILES") == "1"


def size_text(size: int) -> str:
    return f"{size >> 30} GiB" if size >= 1 << 30 else f"{size >> 20} MiB"
