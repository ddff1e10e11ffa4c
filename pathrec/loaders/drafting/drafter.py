"""From described tables to the sections of a manifest."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders import words
from pathrec.loaders.declared import choose_letters
from pathrec.loaders.drafting import measures
from pathrec.loaders.drafting.exports import Export, Field
from pathrec.loaders.drafting.joins import Listing, find_listings, pair_ends, referent, role
from pathrec.loaders.manifest import VERSION, Section, manifest_text, spelled
from pathrec.loaders.table import header_key


class Drafter:
    def __init__(self, exports: Sequence[Export], folder: Path, left_out: Sequence[str]) -> None:
        self.left_out = list(left_out)
        self._folder = folder
        self._nodes: dict[str, Section] = {}
        self._relations: list[Section] = []
        self._candidates: list[tuple[tuple[Any, ...], float, Section]] = []  # for the interactions
        self._columns: dict[str, Field] = {}  # a column of ids for each type that has no file
        self._listings: dict[str, Listing] = {}
        self._id_fields: dict[str, list[Field]] = {}

        listings = find_listings(exports)
        for listing in listings:
            if self._listings.setdefault(listing.node, listing) is not listing:
                self.left_out.append(f"Left out: {listing.export} is a second table of {listing.node} nodes.")
        self._nodes = {node: Section() for node in self._listings}
        others = [export for export in exports if all(listing.export is not export for listing in listings)]
        for export in sorted(others, key=lambda export: -len(export.table)):
            self._add_pairs(export)
        if not self._candidates:
            raise InputError(
                f"No file among {', '.join(map(str, exports))} has two columns of ids, such as user and item. "
                "Add the ratings or events, with a row for each pair. For published data, use `load --preset`."
                + "".join(f"\n  {note}" for note in left_out)
            )
        self._candidates.sort(key=lambda candidate: candidate[0], reverse=True)
        for listing in self._listings.values():
            self._add_listing(listing)
        for node, fields in self._id_fields.items():
            if any(f.is_widened for f in fields) and all(f.ids.str.fullmatch("0|[1-9][0-9]*").all() for f in fields):
                self._nodes[node].set("id_type", "int", "guess: 7.0 is the id 7")

    @property
    def doubts(self) -> list[str]:
        """What the draft leaves out only because it could not be read for sure."""
        remarks = (text for section in [*self._nodes.values(), *self._relations] for text in section.comments.values())
        return list(dict.fromkeys(text for text in remarks if text.startswith("Left out")))

    def manifest(self, name: str) -> str:
        _, best, main = self._candidates[0]
        top = Section({"version": VERSION, "name": name})
        confidences = {
            section.keys["type"]: round(confidence / best, 3) if best else 1.0
            for _, confidence, section in self._candidates
            if section is main or (confidence and _ends(section) == _ends(main) and not _is_rated(main))
        }
        if len(confidences) > 1:
            top.set("interactions", confidences, "guess: what models learn from, and how much; the first is evaluated")
        else:
            top.set("interactions", main.keys["type"], "guess: what models learn from")
        order = list(dict.fromkeys([*_ends(main), *self._nodes]))
        nodes = {node: self._nodes[node] for node in order}
        initials = {node[0]: node for node in reversed(order) if node[0] not in order or len(node) == 1}
        for node, letter in choose_letters(order, {node: letter for letter, node in initials.items()}, {}).items():
            nodes[node].keys = {"letter": letter, **nodes[node].keys}
        return manifest_text(top, nodes, sorted(self._relations, key=lambda section: section is not main))

    def example_path(self) -> str:
        main = self._candidates[0][2]
        source, target = _ends(main)
        letters = [self._nodes[node].keys["letter"] for node in (source, target, source)]
        rivals = sum({source, target} == set(_ends(section)) for section in self._relations)
        step = f"[{main.keys['type']}]"
        return "".join(letters) if rivals == 1 and source != target else f"{source}-{step}->{target}<-{step}-{source}"

    def _file_keys(self, export: Export) -> dict[str, Any]:
        files = [
            Path(os.path.relpath(path, self._folder) if path.is_relative_to(self._folder.parent) else path).as_posix()
            for path in export.paths
        ]
        return {"file": files[0] if len(files) == 1 else files, **export.options, **export.dialect}

    def _relate(self, name: str, export: Export, *ends: tuple[str, Field]) -> Section:
        taken = {section.keys["type"] for section in self._relations}
        names = (name or "RELATED", words.relation_name(f"{ends[0][0]} {name}"))
        name = next(n for n in [*names, *(f"{names[1]}_{at}" for at in range(2, len(taken) + 3))] if n not in taken)
        section = Section({"type": name, **self._file_keys(export)})
        for key, (node, field) in zip(("from", "to"), ends, strict=True):
            self._nodes.setdefault(node, Section())
            end: dict[str, Any] = {"node": node, "column": field.label}
            listing = self._listings.get(node)
            self._id_fields.setdefault(node, [listing.key] if listing else []).append(field)
            remarks = []
            if field.list_mark and key == "to":
                end["split"] = None if field.stored_as_list else field.list_mark
                remarks.append("each cell is a list")
            if listing and listing.key is not field:
                remarks.append(f"these are the ids of {listing.export}")
                if absent := int((~field.ids.isin(listing.key.ids)).sum()):
                    end["unlisted"] = "add"
                    remarks[-1] += f", which lacks {absent:,} of them"
            section.set(key, end, f"guess: {'; '.join(remarks)}" if remarks else "")
        self._relations.append(section)
        return section

    def _node_of(self, field: Field, hint: list[str], default: str, beside: str | None = None) -> str:
        """The node type of a column. `beside` is the type of the row's other end."""
        if beside and self._is_peer(field, hint, beside):
            return beside
        free = [listing for listing in self._listings.values() if hint or listing.node != beside]
        if listing := referent(field, hint, free):
            return listing.node
        hint = [word for word in hint if word not in words.PEERS]
        name = words.type_name(hint) or default
        for node, column in self._columns.items():
            akin = role(words.nouns(name)) and role(words.nouns(name)) is role(words.nouns(node))
            if name not in self._columns and akin and node != beside and field.share_in(column) > 0.8:
                return node
        self._columns.setdefault(name, field)
        return name

    def _is_peer(self, field: Field, hint: list[str], node: str) -> bool:
        """Whether a column holds nodes of the same type as the row's other end."""
        known = self._listings[node].key if node in self._listings else None
        if words.PEERS.intersection(hint) or role(hint) is role(words.nouns(node)) is words.USERS:
            return field.kind[0] == "int" or known is None or field.share_in(known) > 0
        known = known or self._columns.get(node)
        return not hint and field.kind[0] == "str" and known is not None and field.share_in(known) >= 0.8

    def _add_pairs(self, export: Export) -> None:
        ends = pair_ends(export)
        if len(ends) < 2:
            self.left_out.append(f"Left out: {export} has no two columns of ids.")
            return
        hints = [end.subject for end in ends]
        if export.table.header is None and len(export.words) == 2 and role(export.words[:1]):
            hints = [export.words[:1], export.words[1:]]
        social = any(word.startswith(("friend", "follow", "trust")) for word in export.words)
        source = self._node_of(ends[0], hints[0], "User")
        target = self._node_of(ends[1], hints[1] or (["friend"] if social else []), "Item", source)

        spare = [field for field in export.fields if field not in ends]
        if tags := [field for field in spare if "tag" in field.words and not field.is_number and self._candidates]:
            self._add_attribute(export, (target, ends[1]), tags[0])  # who gave a tag matters less than the tag
            return
        event = measures.event_field(spare)
        for value in sorted(event.distinct.str.lower().unique()) if event else [None]:
            rows = event.cells.str.lower() == value if event else pd.Series(True, export.table.cells.index)
            name = words.relation_name(value or " ".join(w for w in words.split(export.stem) if not w.isdigit()))
            section = self._relate(name, export, (source, ends[0]), (target, ends[1]))
            if event:
                section.set("where", {event.label: value}, "guess: one relation for each kind of event")
            measures.describe(section, export, ends, spare, rows)
            if source == target:
                measures.judge_symmetry(section, export, ends)
            rated = _is_rated(section)
            if rated and not event and all(other.keys["type"] != "RATED" for other in self._relations):
                section.keys["type"] = "RATED"
            self._finish(section, export)
            confidence = words.confidence(section.keys["type"])
            usual = role(words.nouns(source)) is words.USERS, role(words.nouns(target)) is words.ITEMS
            rank = (source != target, *usual, rated, confidence, int(rows.sum()))
            self._candidates.append((rank, confidence, section))
        if source != target:
            self._add_item_columns(export, (target, ends[1]), [field for field in spare if field is not event])

    def _add_item_columns(self, export: Export, item: tuple[str, Field], spare: list[Field]) -> None:
        """What a file of events says about its items: their names, brands and tags."""
        node, key = item
        for field in spare:
            if field.kind[0] != "str" or field.says(words.USERS):
                continue
            is_fixed = (field.cells.groupby(key.cells.array).nunique() == 1).all()
            names = field.says(words.NAMES) or ("description" in field.words and not field.is_prose)
            if names and is_fixed and node not in self._listings and not self._nodes[node].keys:
                self._nodes[node].keys.update(self._file_keys(export), id=key.label)
                self._nodes[node].set("name", field.label, "guess: the name to show")
                self._finish(self._nodes[node], export)
            elif field.says(words.CATEGORIES) and ("tag" in field.words or (is_fixed and node not in self._listings)):
                self._add_attribute(export, item, field)

    def _add_attribute(self, export: Export, owner: tuple[str, Field], field: Field) -> Section:
        hint = field.subject or [*words.nouns(owner[0]), "group", str(field.label)]
        node = self._node_of(field, hint, "Group", owner[0]) if field.is_id else words.type_name(hint)
        if field.list_mark and not field.says(words.CATEGORIES) and field.share_in(owner[1]) >= 0.3:
            node = owner[0] if field.kind[0] == "str" and not field.ids.str.fullmatch("[0-9]{1,4}").all() else node
        section = self._relate("HAS_" + words.relation_name(" ".join(hint)), export, owner, (node, field))
        section.comments["type"] = "guess: these values are nodes, so that paths can pass through them"
        if node == owner[0] and "friend" in field.words:
            section.set("symmetric", True, "guess: friendship is mutual")
        gaps = field.placeholders + [""] * (owner[0] not in self._listings and bool((field.cells == "").any()))
        section.set("missing", gaps or None, "guess: cells that name nothing" if gaps else "")
        self._finish(section, export)
        return section

    def _add_listing(self, listing: Listing) -> None:
        export, section = listing.export, self._nodes[listing.node]
        section.keys.update(self._file_keys(export))
        section.set("id", listing.key.label, f"guess: each row is one {listing.node}")
        spare = [field for field in export.fields if field is not listing.key]
        names = [field for field in spare if field.says(words.NAMES)] or [
            field
            for field in spare
            if field.kind[0] == "str" and field.is_unique and not field.words and not field.is_prose
        ]
        if names:
            name = max(names, key=lambda field: (not field.says(words.CATEGORIES), field.is_unique))
            section.set("name", name.label, "guess: the name to show")
            spare.remove(name)

        properties: dict[str, Any] = {}
        gaps: set[str] = set()
        for field in spare:
            kind, doubt = field.kind
            key = "_".join(words.split(str(field.label))) if field.words else f"column_{field.label}"
            shared = 1 < len(field.distinct) <= len(field.cells) / 2 or field.says(words.CATEGORIES)
            linked = field.is_id and (shared or referent(field, field.subject, list(self._listings.values())))
            if field.list_mark or linked or (kind == "str" and shared and not field.is_prose):
                self._add_attribute(export, (listing.node, listing.key), field)
            if field.list_mark or field.is_id:
                continue
            if field.is_prose:
                feature = f"features.{key} = {spelled({'text': field.label})}"
                section.comments[f"text {key}"] = f"For LATTICE to use this text, add: {feature}"
            elif doubt and kind != "date":
                section.comments[f"unused {key}"] = f"Left out: column {field.label!r} of {export}, {doubt}"
            elif kind in ("date", "empty") or (kind == "str" and not shared):
                section.comments[f"unused {key}"] = f"Not kept: column {field.label!r}."
            else:
                plain = isinstance(field.label, str) and header_key(key) == header_key(field.label)
                properties[key[:60]] = kind if plain and len(key) <= 60 else {"type": kind, "column": field.label}
                gaps.update(field.placeholders if kind != "str" else ())
        section.set("properties", properties, "guess: types, from the values" if properties else "")
        section.set("missing", sorted(gaps) or None, "guess: placeholders" if gaps else "")
        self._finish(section, export)

    @staticmethod
    def _finish(section: Section, export: Export) -> None:
        kept = section.keys.get("properties", {}).items()
        labels = [section.keys.get("weight"), *(k["column"] if isinstance(k, dict) else name for name, k in kept)]
        read = {header_key(str(label)) for label in labels if label}
        marks = {f.decimal_mark for f in export.fields if header_key(str(f.label)) in read} - {None}
        if marks in ({"."}, {","}):
            section.set("decimal", marks.pop())
        if export.table.escape:
            section.set("escape", export.table.escape, "guess: a backslash marks quotes within quotes")
        if export.table.header and any(isinstance(field.label, int) for field in export.fields):
            section.keys["header"] = True
        if export.table.header is None:
            section.comments["header"] = "guess: the first row is data"


def _is_rated(section: Section) -> bool:
    return "weight" in section.keys and "feedback" not in section.keys


def _ends(section: Section) -> tuple[str, str]:
    return section.keys["from"]["node"], section.keys["to"]["node"]
