"""What the user attached. It is kept on this machine, since nothing is written to their database."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pathrec._atomic import replacing
from pathrec.errors import InputError
from pathrec.graph_schema.schema import Schema
from pathrec.store.binding import Binding, NodeBinding, RelationBinding

FORMAT = 1


@dataclass(frozen=True)
class Attachment:
    name: str
    schema: Schema  # without levels, which follow the data
    binding: Binding

    def save(self, path: Path) -> None:
        stored = {"format": FORMAT, "name": self.name, "schema": self.schema.to_json(), **asdict(self.binding)}
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(json.dumps(stored, indent=1))

    @classmethod
    def read(cls, path: Path) -> "Attachment | None":
        try:
            stored = json.loads(path.read_text())
        except FileNotFoundError:
            return None
        if stored["format"] > FORMAT:
            raise InputError(f"The data set {stored['name']!r} was attached by a newer pathrec. Upgrade pathrec.")
        binding = Binding(
            {name: NodeBinding(**nodes) for name, nodes in stored["nodes"].items()},
            {name: RelationBinding(**relation) for name, relation in stored["relations"].items()},
        )
        return cls(stored["name"], Schema.from_json(stored["schema"]), binding)
