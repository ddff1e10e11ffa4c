"""A data set, in Neo4j or in memory."""

from typing import Any

from pathrec.api.dataset_exporting import Exporting
from pathrec.api.dataset_paths import PathQueries
from pathrec.api.dataset_training import Trainable


class Dataset(PathQueries, Trainable, Exporting):
    """Comes from `Database.load`, `Database.dataset` or `pathrec.read`."""

    def schema(self) -> dict[str, Any]:
        """Node types and relations with their counts, as `pathrec schema --json` prints them."""
        from pathrec.api.describing import describe

        return describe(self._graph)

    def __repr__(self) -> str:
        graph = self._graph
        nodes = ", ".join(f"{graph.size(name):,} {name}" for name in graph.schema.node_types)
        edges = ", ".join(f"{graph.edge_count(name):,} {name}" for name in graph.schema.relations)
        return f"<Dataset {self.name!r}: {nodes}; {edges}>"
