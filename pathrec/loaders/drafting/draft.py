"""A manifest in the making, with the account of what became of every file and column."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pathrec.loaders import words
from pathrec.loaders.declared import choose_letters
from pathrec.loaders.drafting.exports import Export, some
from pathrec.loaders.drafting.fields import Field
from pathrec.loaders.manifest import VERSION
from pathrec.loaders.manifest_text import Section, manifest_text


class Draft:
    def __init__(self, exports: Sequence[Export], folder: Path, notes: Sequence[str]) -> None:
        self.top = Section({"version": VERSION, "name": None})
        self.nodes: dict[str, Section] = {}
        self.node_files: list[Section] = []
        self.relations: list[Section] = []
        self.notes = list(notes)  # what the user must hear: files left out, and doubts
        self.account: list[str] = []
        self._exports, self._folder = exports, folder
        self._uses: dict[Field, list[str]] = {}
        self._reasons: dict[Field | Export, str] = {}

    def reading(self, export: Export, splits: bool = False) -> dict[str, Any]:
        return export.keys(self._folder, splits)

    def use(self, field: Field, how: str) -> None:
        self._uses[field] = list(dict.fromkeys([*self._uses.get(field, ()), how]))

    def is_used(self, field: Field) -> bool:
        return field in self._uses

    def set(self, section: Section, key: str, field: Field, remark: str) -> None:
        """Name a column under a key such as `time`."""
        section.set(key, field.label, f"guess: {remark}")
        self.use(field, f"the {key}")
        self.read_numbers(section, field)

    @staticmethod
    def read_numbers(section: Section, field: Field) -> None:
        """Write down the decimal mark, unless the section's columns leave a doubt or disagree."""
        if field.decimal_mark is not None:
            agreed = section.keys.get("decimal", field.decimal_mark) == field.decimal_mark
            section.keys["decimal"] = field.decimal_mark or None if agreed else None

    def leave_out(self, what: Field | Export, reason: str) -> None:
        """A column's first reason counts, if nothing uses it. For a table, the reason is a whole sentence."""
        self._reasons.setdefault(what, reason)
        if isinstance(what, Export):
            self.doubt(f"Left out: {reason}")

    def doubt(self, text: str) -> None:
        self.notes += [text] * (text not in self.notes)

    def relation_name(self, name: str, source: str) -> str:
        taken = {section.keys.get("type") for section in self.relations}
        longer = words.relation_name(f"{source} {name}")
        return next(n for n in [name, longer, *(f"{longer}_{at}" for at in range(2, len(taken) + 3))] if n not in taken)

    def text(self, name: str) -> str:
        """The first relation's ends come first, and get the shortest letters."""
        ends = (self.relations[0].keys[key].get("node") for key in ("from", "to"))
        order = list(dict.fromkeys([*filter(None, ends), *self.nodes]))
        initials = {node[0]: node for node in reversed(order) if node[0] not in order or len(node) == 1}
        letters = choose_letters(order, {node: letter for letter, node in initials.items()}, {})
        nodes = {
            node: Section({"letter": letters[node], **self.nodes[node].keys}, self.nodes[node].comments)
            for node in order
        }
        self.top.set("name", name)
        return manifest_text(self.top, nodes, self.relations, self.node_files)

    def close(self) -> None:
        """Write the account, and let go of the tables."""
        lines = self.account
        joined = {other: export for export in self._exports for _, other, _ in export.joins}
        for export in self._exports:
            if export in self._reasons or export in joined:
                fate = f"joined to {joined[export]}" if export in joined else "left out"
                lines.append(f"{export}: {len(export.table):,} rows, {fate}")
                continue
            lines.append(f"{export}: {len(export.table):,} rows")
            by_fate: dict[str, list[str]] = {}
            for field in export.columns:
                reason = self._reasons.get(field, "nothing shows what it is for")
                reason = export.flaw(field) or ("it has one value" if len(field.distinct) == 1 else reason)
                fate = " and ".join(self._uses[field]) if field in self._uses else f"left out: {reason}"
                by_fate.setdefault(fate, []).append(str(field.label if field.header else field)[:60])
            lines += [f"    {some(names, 50)}: {fate}" for fate, names in by_fate.items()]
        self._exports, self._uses, self._reasons = [], {}, {}
