"""Writing a data set out for other tools."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pathrec.api.dataset_base import DatasetBase

if TYPE_CHECKING:
    import networkx as nx


class Exporting(DatasetBase):
    def dump(self, folder: str | PathLike[str]) -> Path:
        """Write everything to Parquet in a new folder, and give the manifest that loads it back equal."""
        from pathrec.loaders.exporting.folder import new_folder
        from pathrec.loaders.exporting.parquet import MANIFEST, write_parquet

        with new_folder(Path(folder)) as draft:
            write_parquet(self._graph, draft)
        return Path(folder, MANIFEST)

    def to_recbole(self, folder: str | PathLike[str]) -> Path:
        """Write RecBole's atomic files to a new folder. They take its name, as RecBole expects."""
        from pathrec.loaders.exporting.folder import new_folder
        from pathrec.loaders.exporting.recbole import write_recbole

        with new_folder(Path(folder)) as draft:
            write_recbole(self._graph, draft, Path(folder).resolve().name)
        return Path(folder)

    def to_networkx(self) -> "nx.MultiDiGraph[tuple[str, str]]":
        """Nodes are (type, id), and an edge's key is its relation. Symmetric edges go both ways."""
        from pathrec.loaders.exporting.networkx_graph import to_networkx

        return to_networkx(self._graph)
