"""What the user attached. It is kept on this machine, since nothing is written to their database."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pathrec._files import replacing
from pathrec.errors import check_format
from pathrec.graph_schema.schema import Schema
from pathrec.store.binding import Binding

FORMAT = 1
_LOADED_ONLY = ("edited", "midway", "twins")


@dataclass(frozen=True)
class Attachment:
    name: str
    schema: Schema  # without levels, which follow the data
    binding: Binding

    def save(self, path: Path) -> None:
        binding = asdict(self.binding, dict_factory=lambda items: {k: v for k, v in items if k not in _LOADED_ONLY})
        stored = {"format": FORMAT, "name": self.name, "schema": self.schema.to_json(), **binding}
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(json.dumps(stored, indent=1))

    @classmethod
    def read(cls, path: Path) -> "Attachment | None":
        try:
            stored = json.loads(path.read_text())
        except FileNotFoundError:
            return None
        check_format(stored["format"], FORMAT, f"The attachment {stored['name']!r}")
        return cls(stored["name"], Schema.from_json(stored["schema"]), Binding.from_json(stored))
