"""Reading a manifest's files into a checked graph."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pathrec._progress import track
from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import PROVENANCE, Schema
from pathrec.loaders.declared import declared_schema
from pathrec.loaders.edge_rows import EdgeRows, read_edges
from pathrec.loaders.features import read_feature
from pathrec.loaders.inputs import Inputs, given_parts
from pathrec.loaders.ledger import held_files
from pathrec.loaders.manifest import Manifest, NodeSpec, parse_manifest
from pathrec.loaders.mixed import Unmixer
from pathrec.loaders.node_rows import Listed, read_nodes
from pathrec.loaders.opening import ManifestSource, open_source, source_name
from pathrec.loaders.provenance import Siblings
from pathrec.loaders.rejected import check_replaceable
from pathrec.loaders.report import Report
from pathrec.loaders.rows import Rows
from pathrec.loaders.sources import Source
from pathrec.loaders.stored import Forgotten, Stored
from pathrec.loaders.table import Column
from pathrec.loaders.values import warn_of_spellings

log = logging.getLogger(__name__)


def dataset_name(source: ManifestSource = None, *, name: str | None = None, preset: str | None = None) -> str:
    """The name that `read_graph` will give, found without reading any data."""
    if name is not None or preset is not None:
        return name if name is not None else str(preset)
    return source_name(source)


def read_graph(
    source: ManifestSource = None,
    *,
    name: str | None = None,
    preset: str | None = None,
    frames: Mapping[str, Source] | None = None,
    skip_bad_rows: bool = False,
    rejects: str | PathLike[str] | None = None,
    append: bool = False,
    stored: Stored | None = None,
    again: bool = False,
    forgotten: Forgotten | None = None,
    dry_run: bool = False,
    finish: bool = True,
) -> tuple[MemoryGraph, Report]:
    """`source` is a manifest's path or content, data to draft one for, or with a preset the data's folder.

    With `append` the graph holds the new rows alone: none of a file that `stored` holds, unless `again`.
    A dry run reports bad rows without refusing them, and writes them only to `rejects`.
    Without `finish`, the rejected rows wait in the report until the caller knows that the load goes ahead.
    """
    if rejects is not None:
        check_replaceable(Path(rejects))
    report = Report(dataset_name(source, name=name, preset=preset))
    if preset is None:
        manifest, folder, own, report.draft = open_source(source, report.dataset, stored.schema if stored else None)
        only_given, frames = bool(append and frames), {**own, **(frames or {})}
    else:
        from pathrec.loaders.presets import open_preset

        plan = open_preset(preset, source)
        manifest = parse_manifest(plan.manifest, f"The {preset} preset for {plan.folder}")
        folder, only_given, frames = plan.folder, False, {**plan.frames, **(frames or {})}
    report._given_letters = {key for key, spec in manifest.nodes.items() if spec.letter}
    inputs = Inputs(manifest, folder, frames)
    whole = Unmixer(manifest, inputs, report, stored, forgotten, only_given).plain()
    manifest = given_parts(whole, inputs) if only_given else whole
    if report.bad_rows and not manifest.relations:
        raise InputError(report.refusal())
    schema = declared_schema(manifest, stored.schema if stored else None, append)
    listed, drafts = _read_parts(manifest, whole, schema, inputs, report, append, stored, forgotten)
    if rejects is not None and inputs.has_read(Path(rejects)):
        raise InputError(f"{rejects} is one of the files to load. Name another file for the rejected rows.")
    if report.bad_rows and not skip_bad_rows and not dry_run:
        raise InputError(report.refusal())
    if not append and not len(drafts[schema.main.name].rows) and not (dry_run and report.bad_rows):
        reasons = "".join(f"\n  {problem}" for problem in report.problems[:3])
        spec = next(spec for spec in manifest.relations if spec.type == schema.main.name)
        raise InputError(
            f"There are no usable rows for {spec.type}, which models learn from, in {drafts[spec.type].files}. "
            f"Check the export{' and `where`' if spec.where else ''}.{reasons}"
        )
    if forgotten:
        _leave_out_forgotten(schema, stored.schema if stored else schema, listed, drafts, forgotten, report)
    _leave_out_held(schema, drafts, None if again else stored, forgotten, report)
    graph = _assemble(report.dataset, manifest, folder, schema, listed, drafts)
    for key in schema.node_types if preset is None else ():
        ids = pd.Index(graph.nodes(key).ids, dtype="str")
        warn_of_spellings(key, ids, listed[key].texts.index if key in listed else None)
    report.nodes = {key: graph.size(key) for key in schema.node_types}
    report.relations = {key: graph.edge_count(key) for key in schema.relations}
    report._banded = {r.type: at for r in manifest.relations for at, end in enumerate((r.source, r.target)) if end.bins}
    if finish:
        report._finish(rejects, dry_run=dry_run, forgotten=forgotten)
    return graph, report


def _read_parts(
    manifest: Manifest,
    whole: Manifest,
    schema: Schema,
    inputs: Inputs,
    report: Report,
    append: bool,
    stored: Stored | None,
    forgotten: Forgotten | None,
) -> tuple[dict[str, Listed], dict[str, EdgeRows]]:
    listed, drafts, held = {}, {}, stored.schema.relations if stored else {}
    integers = {key for key, spec in whole.nodes.items() if spec.id_type == "int"}
    with_files = {key for key, spec in whole.nodes.items() if inputs.sources(key, spec)}
    declared = [spec for name in schema.interactions for spec in whole.relations if spec.type == name]
    with track("Reading files", len(manifest.nodes) + len(manifest.relations)) as advance:
        for name, nodes in manifest.nodes.items():
            has_rows = bool(inputs.sources(name, nodes))
            if (has_rows and not nodes.id) or (nodes.needed and not has_rows):
                raise InputError(f"nodes.{name} needs both `file` and `id`, the column that holds the ids.")
            if has_rows:
                keys = [e.key for r in manifest.relations for e in (r.source, r.target) if e.key and e.node == name]
                listed[name] = read_nodes(Rows(name, inputs.tables(name, nodes), nodes, report), nodes, keys)
            advance(1)
        for spec in manifest.relations:
            relation = schema.relations[spec.type]
            spec = spec.model_copy(update={"repeats": relation.repeats, "symmetric": relation.symmetric})
            is_interaction = spec.type in schema.interactions
            sources = inputs.sources(spec.type, spec)
            drafts[spec.type] = read_edges(
                Rows(spec.type, inputs.tables(spec.type, spec), spec, report),
                spec,
                # With no data set to ask, an end that the new files lack may be loaded already.
                {} if append and not stored else {key: listed.get(key) for key in with_files},
                describes=[
                    not is_interaction
                    and end.node in listed
                    and inputs.sources(end.node, manifest.nodes[end.node]) == sources
                    for end in (spec.source, spec.target)
                ],
                integers=integers,
                spare=held[spec.type].columns if spec.type in held else is_interaction,
                neighbours=Siblings(
                    declared,
                    [other for other in manifest.relations if inputs.sources(other.type, other) == sources],
                ),
                stored=stored,
                forgotten=forgotten,
            )
            if not len(drafts[spec.type].rows) and not append and spec.type != schema.main.name:
                log.warning(f"The relation {spec.type} has no rows.")
            pa.default_memory_pool().release_unused()
            advance(1)
    return listed, drafts


def _leave_out_forgotten(
    schema: Schema,
    whole: Schema,
    listed: dict[str, Listed],
    drafts: Mapping[str, EdgeRows],
    forgotten: Forgotten,
    report: Report,
) -> None:
    for key, nodes in listed.items():
        if (going := forgotten.marks(key, nodes.texts.index)).any():
            listed[key] = nodes.without(going)
            report.forgotten += int(going.sum())
    for key, draft in drafts.items():
        if (going := draft.naming(schema.relations[key], forgotten.marks)).any():
            report.forgotten += draft.count(going)
            draft.remove(going)
        if PROVENANCE[0] in draft.rows.columns:
            draft.blank_provenance(whole.main, forgotten)


def _leave_out_held(
    schema: Schema, drafts: Mapping[str, EdgeRows], stored: Stored | None, forgotten: Forgotten | None, report: Report
) -> None:
    """Rows that add up and have no times are known again only by their file. Timed ones are compared as they merge."""
    known = {key: draft.digests for key, draft in drafts.items() if stored and key in stored.schema.relations}
    held = held_files(known, stored.digests) if stored else set()
    # A file of which no row goes in, as when all its nodes are unlisted, may be appended later.
    taken = {draft.file_names[at] for draft in drafts.values() for at in pd.unique(draft.origins)}
    for key, draft in drafts.items():
        relation, new = schema.relations[key], taken - held if key in known else taken
        report._digests[key] = [digest for file, digest in draft.digests.items() if file in new]
        if held and key in known and not relation.timed and (relation.repeats != "latest" or relation.has_events):
            going = draft.coming_from(held)
            if forgotten:
                going &= ~draft.naming(relation, forgotten.readmits)
            count = draft.count(going)
            draft.remove(going)
            draft.tally.merged += count
            report.repeated += count
        report._row_counts[key] = draft.count()


def _assemble(
    name: str,
    manifest: Manifest,
    folder: Path,
    schema: Schema,
    listed: Mapping[str, Listed],
    drafts: dict[str, EdgeRows],
) -> MemoryGraph:
    named: dict[str, list[pd.Index]] = {
        key: [listed[key].texts.index] if key in listed else [] for key in schema.node_types
    }
    shown: dict[str, list[pd.Series]] = {key: [] for key in schema.node_types}
    for key, draft in drafts.items():
        for at, end in enumerate((schema.relations[key].source, schema.relations[key].target)):
            named[end].append(draft.ends[at])
            shown[end] += [draft.names[at]] if at in draft.names else []
    # Arrow sorts UTF-8 bytes, which is code-point order.
    ids = {key: pd.Index([], dtype="str").append(parts).unique().sort_values() for key, parts in named.items()}

    node_types, nodes, properties, features = {}, {}, {}, {}
    for key, node_type in schema.node_types.items():
        spec = manifest.nodes.get(key, NodeSpec())

        def column(label: Column, key: str = key) -> Array:
            return listed[key].texts[label].reindex(ids[key], fill_value="").to_numpy(object)

        own = names = ids[key].to_numpy(object)
        for source in [*shown[key], *([listed[key].texts[spec.name]] if spec.name else [])]:
            given = source.reindex(ids[key], fill_value="").to_numpy(object)
            names = np.where(given == "", names, given)
        nodes[key] = Nodes(key, own, names)
        if spec.properties:
            properties[key] = listed[key].properties.reindex(ids[key]).reset_index(drop=True)
        kinds = {}
        for label, feature in spec.features.items():
            kinds[label], features[key, label] = read_feature(label, feature, ids=own, column=column, folder=folder)
        node_types[key] = replace(node_type, features=kinds)

    relations, edges = {}, {}
    for key, relation in schema.relations.items():
        edges[key] = drafts.pop(key).edges(relation, ids)
        relations[key] = replace(relation, columns=tuple(edges[key].columns)).fitted(edges[key].weight)
    return MemoryGraph(name, Schema(node_types, relations, schema.interactions), nodes, edges, properties, features)
