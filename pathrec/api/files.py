"""Working with files, with no database."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pathrec.algorithms.path_counts import PathCounts
from pathrec.api.dataset import Dataset
from pathrec.loaders.build import read_graph
from pathrec.loaders.opening import ManifestSource
from pathrec.loaders.report import Report


def read(
    source: ManifestSource = None,
    *,
    name: str | None = None,
    preset: str | None = None,
    frames: Mapping[str, pd.DataFrame | str | PathLike[str]] | None = None,
    skip_bad_rows: bool = False,
    rejects: str | PathLike[str] | None = None,
) -> Dataset:
    """Read a data set into memory. Its `report` tells what was read, merged and rejected.

    `source` is a manifest's path, a manifest as a dict or, with a `preset`, the data's folder. For a DataFrame,
    a data file, a folder or a networkx graph, a manifest is drafted, and is then `report.draft`.
    `frames` supplies the rows of a file, node type or relation that the manifest names.
    Bad rows raise `InputError`, unless `skip_bad_rows` sends them to the file `rejects`.
    """
    graph, report = read_graph(
        source, name=name, preset=preset, frames=frames, skip_bad_rows=skip_bad_rows, rejects=rejects
    )
    engines = {"matrix": PathCounts(graph)}
    dataset = Dataset(lambda: engines)
    dataset.report = report
    return dataset


def check(source: ManifestSource, **options: Any) -> Report:
    """What a load with these options would find. Bad rows are reported, not refused.

    With `db=`, a `Database`, the rows are also compared with what it holds, and a load that would drop data is refused.
    """
    from pathrec.api.database import check_mode
    from pathrec.api.load import dry_run
    from pathrec.store.layout import check_names

    db, replace, readmit = options.pop("db", None), options.pop("replace", False), options.pop("readmit", ())
    check_mode(options.setdefault("append", False), replace, options.get("again", False))
    if db is None:
        graph, report = read_graph(source, dry_run=True, **options)
    else:
        graph, report = dry_run(db, source, replace=replace, readmit=readmit, **options)
    check_names(graph.name, graph.schema)
    return report


def init(
    *files: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Draft a manifest for these files or folders, with a comment on each guess, and give its path.

    `name` defaults to that of `out` or of the files' folder, and `out` to NAME.toml in the current folder.
    """
    from pathrec.loaders.drafting import write_draft

    return write_draft(files, out, name, overwrite)
