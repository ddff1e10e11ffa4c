"""From the columns that describe nodes to names, properties and attribute relations."""

from pathrec.loaders import words
from pathrec.loaders.drafting.exports import Export
from pathrec.loaders.drafting.fields import SUPPORT, Field
from pathrec.loaders.drafting.joins import FITS, Listing, references
from pathrec.loaders.drafting.links import End, Links
from pathrec.loaders.manifest_text import Section, spelled
from pathrec.loaders.table import header_key

_MOST_NUMBERS = 30


class NodeDrafter:
    def __init__(self, links: Links) -> None:
        self._links, self._draft = links, links.draft

    def add_listings(self, further: list[Listing]) -> None:
        """Describing one may reach another, as products do their categories."""
        done: set[Listing] = set()
        while listing := next((one for one in self._links.listings if one not in done and self._is_linked(one)), None):
            self._links.reached.add(listing)
            done.add(listing)
            for one in [listing, *(other for other in further if other.node == listing.node)]:
                self.describe(one, [field for field in one.export.fields if field not in (one.key, one.kinds)])
        for listing in [*self._links.listings, *further]:
            if listing not in done and not any(listing.node == one.node != "" for one in done):
                self._draft.leave_out(listing.export, f"no other table refers to the rows of {listing.export}.")

    def _is_linked(self, listing: Listing) -> bool:
        """Named things also count if they refer to the others, as albums do to the artists that users play."""
        fields, reached = listing.export.fields, list(self._links.reached)
        if listing in reached or not listing.node or not any(field.says(words.NAMES) for field in fields):
            return listing in reached
        ids = [field for field in fields if field.is_key and field is not listing.key]
        return any(found.strength > FITS for field in ids for found in references(field, field.subject, reached))

    def describe(self, listing: Listing, fields: list[Field], where: str | None = None) -> None:
        """Make these columns the name, the properties and the attributes of the nodes that `listing.key` names."""
        export, key, draft = listing.export, listing.key, self._draft
        main = next((one for one in self._links.listings if one.node == listing.node != ""), listing)
        owner = End(key, listing.node)
        is_first = main is listing and "id" not in draft.nodes.get(listing.node, Section()).keys
        section = draft.nodes.setdefault(listing.node, Section()) if is_first and listing.node else Section()
        section.keys.update(draft.reading(export))
        section.select(where)
        section.set("id", key.label, f"guess: each value is one {listing.node or 'node'}")
        draft.use(key, f"{listing.node or 'node'} ids")
        if listing.kinds:
            draft.use(listing.kinds, "the type of node")
        if listing.kinds and not listing.node:
            section.set("type_column", listing.kinds.label, "guess: one node type for each value")
            draft.node_files.append(section)
            draft.nodes |= {name: Section() for name in listing.types if name not in draft.nodes}
        if is_first and (name := _name_field(fields, key)):
            draft.set(section, "name", name, "the name to show")
            fields = [field for field in fields if field is not name]
        vector = [field for field in fields if field.is_number and not field.words]
        for field in fields:
            if len(vector) > _MOST_NUMBERS and field in vector:
                draft.leave_out(field, "so many numbers without a header look like a vector, which `features` takes")
                continue
            if main is not listing and any(field.words == other.words for other in main.export.fields):
                draft.leave_out(field, f"{main.export} has it too")
                continue
            is_wanted = main is listing or key.is_unique or field.is_id or field.says(words.CATEGORIES)
            if listing.node and is_wanted and self._is_attribute(field, listing):
                self.add_attribute(export, owner, field).select(where)
            if is_first:
                self._add_property(section, field, listing)
            draft.leave_out(field, f"the properties of {listing.node} nodes come from another table")

    def _is_attribute(self, field: Field, listing: Listing) -> bool:
        """Whether a column's values are nodes, through which paths can pass."""
        if field.list_mark or _is_parent(field, listing.key):
            return True
        is_shared = 1 < len(field.distinct) <= len(listing.key.distinct) / 2
        if field.is_id or field.is_key:
            others = [one for one in self._links.listings if one.export is not listing.export]
            refers = any(found.strength > FITS for found in references(field, field.subject, others))
            return is_shared or refers or (field.says(words.CATEGORIES) and not field.is_unique)
        return field.is_text and not field.is_prose and (is_shared or field.says(words.CATEGORIES))

    def add_attribute(self, export: Export, owner: End, field: Field) -> Section:
        hint = field.subject or [*words.nouns(owner.node), "group", str(field.label)]
        is_own = field.list_mark and not field.says(words.CATEGORIES) and field.is_distinctive
        if (is_own and field.share_in(owner.field) >= 0.3) or _is_parent(field, owner.field):
            end = End(field, owner.node)
        elif field.is_id or field.is_key:
            end = self._links.end(field, hint, "Group", owner)
        else:
            name = words.type_name(hint)
            end = End(field, f"{name}Group" if name == owner.node else name)
        section = self._links.relate("HAS_" + words.relation_name(" ".join(hint)), export, owner, end)
        section.comments["type"] = "guess: these values are nodes, so that paths can pass through them"
        if end.node == owner.node and "friend" in field.words:
            section.set("symmetric", True, "guess: friendship is mutual")
        is_listed = self._draft.nodes[owner.node].keys.get("file") == section.keys["file"]
        is_listed &= section is not self._draft.relations[0]  # interactions may have no gaps
        gaps = field.placeholders + [""] * (not is_listed and field.filled < 1)
        section.set("missing", gaps or None, "guess: cells that name nothing" if gaps else "")
        return section

    def _add_property(self, section: Section, field: Field, listing: Listing) -> None:
        kind, doubt, draft = field.kind, field.doubt, self._draft
        key = ("_".join(words.split(field.title)) if field.words else f"column_{field.label}")[:60]
        is_shared = len(field.distinct) <= len(listing.key.distinct) / 2 or field.says(words.CATEGORIES)
        if doubt and kind == "float" and len(field.distinct) <= SUPPORT and "is not a number" in doubt:
            kind, doubt = "str", ""  # levels such as 1, 2 and 3+
        properties = section.keys.get("properties", {})
        if field.list_mark or field.is_id or key in properties or _is_parent(field, listing.key):
            draft.leave_out(field, "it is another id, which no other table uses" if field.is_id else "it is a list")
        elif field.is_prose:
            draft.leave_out(field, "it is long text")
            feature = f"features.{key} = {spelled({'text': field.label})}"
            section.comments[f"text {key}"] = f"For LATTICE to use this text, add: {feature}"
        elif doubt and kind != "date":
            draft.leave_out(field, doubt)
            draft.doubt(f"Left out: column {field.label!r} of {listing.export}, {doubt}")
        elif kind in ("date", "empty") or (field.is_text and not is_shared):
            reason = "dates are no properties" if kind == "date" else "few nodes share a value"
            draft.leave_out(field, f'{reason}; list it in `properties` as "str" to keep it')
        else:
            plain = isinstance(field.label, str) and header_key(key) == header_key(field.label)
            kept = kind if plain else {"type": kind, "column": field.label}
            section.set("properties", {**properties, key: kept}, "guess: types, from the values")
            draft.use(field, "a property")
            draft.read_numbers(section, field)
            if kind != "str" and field.placeholders:
                gaps = sorted({*section.keys.get("missing", ()), *field.placeholders})
                section.set("missing", gaps, "guess: placeholders")


def _name_field(fields: list[Field], key: Field) -> Field | None:
    """Of several, the one that most nodes have; then the plainest header."""
    texts = [field for field in fields if not field.is_id and not field.is_time and not field.stored_as_list]
    own = [f for f in texts if f.is_text and not f.is_prose and len(f.distinct) >= 0.7 * len(key.distinct) * f.filled]
    named = [f for f in texts if f.says(words.NAMES) and (f in own or not f.says(words.CATEGORIES))]
    described = [field for field in own if field.says({"description"}) or (not field.words and _has_letters(field))]
    spaced = [
        f for f in own if f.distinct.str.contains(" ").mean() > 0.5 and not f.says(words.CATEGORIES | {"address"})
    ]
    worded = [f for f in own if f.is_unique and _has_letters(f) and not f.distinct.str.contains("[@/]").any()]
    is_only = len(worded) == 1 and (len(fields) == 1 or worded[0].words == ["code"])
    return max(
        named or described or (worded if is_only else spaced if len(key.distinct) > SUPPORT else []),
        key=lambda f: (not f.says(words.CATEGORIES), round(f.filled, 2), f in own, -len(f.words)),
        default=None,
    )


def _is_parent(field: Field, key: Field) -> bool:
    """Whether it names another row of its own table."""
    is_named = field.says(words.PARENTS) or (field.words and field.words[0].removesuffix("id") in words.PARENTS)
    return bool(is_named) and not field.list_mark and field.share_in(key) >= 0.8


def _has_letters(field: Field) -> bool:
    return bool(field.distinct.str.contains(r"[^\W\d]").mean() > 0.5)
