"""What a data set holds, as far as loads and appends must know: its ids and bands, and the files that made it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.loaders.report import Report
from pathrec.store.binding import KEY
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Connection
from pathrec.store.layout import own_label
from pathrec.store.quoting import quote


@dataclass(frozen=True)
class Ledger:
    """By relation. A data set that release 0.1 stored has none until it is loaded again."""

    digests: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of the files that went in
    rows: Mapping[str, int] = field(default_factory=dict)  # how many went in, which a sum does not tell

    @classmethod
    def of(cls, entry: Entry) -> "Ledger":
        return cls(**entry.notes.get("ledger", {}))

    @classmethod
    def read(cls, report: Report) -> "Ledger":
        return cls({name: sorted(digests) for name, digests in report._digests.items()}, report._row_counts)

    def noted(self, entry: Entry) -> Entry:
        return replace(entry, notes={**entry.notes, "ledger": asdict(self)})

    def appended(self, new: "Ledger") -> "Ledger":
        digests = {name: sorted([*self.digests.get(name, ()), *own]) for name, own in new.digests.items()}
        rows = {name: count + new.rows.get(name, 0) for name, count in self.rows.items()}
        return Ledger({**self.digests, **digests}, rows)

    def covering(self, old: "Ledger") -> "Ledger":
        """The ledger of a load that still has the rows of earlier files, perhaps in one longer export."""
        digests = {name: Counter(own) | Counter(old.digests.get(name, ())) for name, own in self.digests.items()}
        return Ledger({name: sorted(own.elements()) for name, own in digests.items()}, self.rows)


class Holdings:
    """Answers the readers of an append's files. Use it under the lease."""

    def __init__(self, connection: Connection, entry: Entry) -> None:
        self._connection = connection
        self._name = entry.name
        self.schema = entry.schema
        self.digests = Ledger.of(entry).digests

    def holds(self, node_type: str, ids: pd.Index) -> Array:
        if node_type not in self.schema.node_types:
            return np.zeros(len(ids), bool)
        [(found,)] = self._connection.read(
            f"UNWIND $ids AS id MATCH {self._nodes(node_type)} WHERE n.id = id RETURN collect(id)", ids=ids.tolist()
        )
        return ids.isin(found)

    def bands(self, relation: str, node_type: str) -> list[str]:
        if relation not in self.schema.relations:
            return []
        # Another relation may have other bands of the same type. A band without edges has lost them since.
        rows = self._connection.read(
            f"MATCH {self._nodes(node_type)} WHERE EXISTS {{ (n)-[:{quote(relation)}]-() }} "
            f"OR NOT EXISTS {{ (n)--() }} RETURN n.id ORDER BY n.{KEY}"
        )
        return [str(id) for (id,) in rows]

    def _nodes(self, node_type: str) -> str:
        return f"(n:{quote(own_label(self._name, node_type))})"
