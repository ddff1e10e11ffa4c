"""The schema that a manifest declares, checked before any file is read."""

from collections.abc import Mapping
from dataclasses import replace

from pathrec.errors import InputError, choices
from pathrec.graph_schema.schema import NodeType, Relation, Schema
from pathrec.loaders.manifest import Manifest, RelationSpec


def declared_schema(manifest: Manifest, previous: Schema | None, append: bool) -> Schema:
    """Without what only the data can tell: levels, features' widths and spare columns."""
    base = previous if append else None
    if not manifest.relations and not append:
        raise InputError("The manifest has no [[relations]]. Add one, or draft a manifest with `pathrec init`.")
    relations: dict[str, Relation] = {}
    for spec in manifest.relations:
        if spec.type in relations:
            raise InputError(
                f"The relation {spec.type} is declared twice. Rename one, or list both files in one `file`."
            )
        relations[spec.type] = _relation(spec, base.relations.get(spec.type) if base else None)

    ends = [end for relation in relations.values() for end in (relation.source, relation.target)]
    known = [*manifest.nodes, *(base.node_types if base else ())]
    for end in ends:
        # A type that is not declared is fine, unless it looks like a slip for one that nothing uses.
        hint = choices(end, [name for name in manifest.nodes if name not in ends])
        if end not in known and hint.startswith("Did you mean"):
            raise InputError(f"There is no node type {end!r}. {hint} Or declare it as [nodes.{end}].")
    names = list(dict.fromkeys([*manifest.nodes, *ends]))
    given = {name: spec.letter for name, spec in manifest.nodes.items() if spec.letter}
    fixed = {t.name: t.letter for t in previous.node_types.values()} if previous else {}
    letters = choose_letters(list(dict.fromkeys([*names, *known])), {**given, **fixed} if base else given, fixed)
    node_types = {name: NodeType(name, letters[name]) for name in names}
    for name, nodes in manifest.nodes.items():
        properties = {key: kept.type for key, kept in nodes.properties.items()}
        node_types[name] = replace(node_types[name], properties=properties)
    return Schema(node_types, relations, base.interactions if base else _interactions(manifest, relations))


def _relation(spec: RelationSpec, stored: Relation | None) -> Relation:
    counted = spec.repeats == "count"
    feedback = spec.feedback or ("rating" if spec.weight and not spec.bins and not counted else "implicit")
    weight = spec.weight
    if counted or isinstance(weight, int):
        weight = "count" if counted else "rating" if feedback == "rating" else "weight"
    relation = Relation(
        spec.type,
        spec.source.node,
        spec.target.node,
        symmetric=bool(spec.symmetric),
        weight=weight,
        feedback=feedback,
        bins=spec.bins if isinstance(spec.bins, tuple) else None,
        quantiles=spec.bins if isinstance(spec.bins, int) else None,
        timed=spec.order is not None,
        positions=spec.position is not None,
        repeats=spec.repeats,
    )
    if stored is None:
        return relation
    needs = {
        f"go from {stored.source} to {stored.target}": (relation.source, relation.target)
        == (stored.source, stored.target),
        f"have {'a' if stored.weight else 'no'} `weight`": stored.repeats == "count"
        or bool(relation.weight) == bool(stored.weight),
        f"have {'a' if stored.positions else 'no'} `position`": relation.positions == stored.positions,
        f"have {'a' if stored.timed else 'no'} `time`": relation.timed == stored.timed,
        "have no `basket`": stored.has_baskets or not spec.basket,
        f'have repeats = "{stored.repeats}"': spec.repeats == stored.repeats or "repeats" not in spec.model_fields_set,
    }
    for need, met in needs.items():
        if not met:
            raise InputError(f"Rows appended to {stored.name} must {need}, like those already loaded.")
    return stored


def _interactions(manifest: Manifest, relations: Mapping[str, Relation]) -> Mapping[str, float]:
    interactions = manifest.interactions or dict.fromkeys(list(relations)[:1], 1.0)
    for name in interactions:
        if name not in relations:
            raise InputError(f"`interactions` names {name!r}, which is no relation. {choices(name, relations)}")
    if len({(relations[name].source, relations[name].target) for name in interactions}) > 1:
        raise InputError(
            f"The interactions {', '.join(interactions)} must all lead from one node type to one other. "
            "Check their `from` and `to`."
        )
    return interactions


def choose_letters(names: list[str], given: Mapping[str, str], earlier: Mapping[str, str]) -> dict[str, str]:
    """The letter given, else that of an earlier load, else the shortest prefix that no other name has."""
    letters: dict[str, str] = {}
    for name, letter in given.items():
        if letter in letters.values() or (letter in names and letter != name):
            raise InputError(f"The letter {letter!r} of {name} also stands for another node type. Choose another.")
        letters[name] = letter
    for name in sorted((name for name in names if name not in letters), key=lambda name: name not in earlier):
        others = [other for other in names if other != name]
        prefixes = (name[:size] for size in range(1, len(name)))
        unique = (prefix for prefix in prefixes if not any(other.startswith(prefix) for other in others))
        options = [earlier[name], *unique] if name in earlier else unique
        letters[name] = next((o for o in options if o not in others and o not in letters.values()), name)
    return letters
