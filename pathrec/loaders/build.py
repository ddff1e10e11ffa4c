"""Reading a manifest's files into a checked graph."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pathrec._progress import track
from pathrec._row_files import check_destination
from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Relation, Schema
from pathrec.loaders.declared import declared_schema
from pathrec.loaders.edge_rows import Draft, read_edges
from pathrec.loaders.features import read_feature
from pathrec.loaders.ids import warn_of_spellings
from pathrec.loaders.inputs import Inputs
from pathrec.loaders.manifest import Manifest, NodeSpec, parse_manifest, read_manifest
from pathrec.loaders.node_rows import Listed, read_nodes
from pathrec.loaders.provenance import Neighbours
from pathrec.loaders.report import Report
from pathrec.loaders.rows import Rows
from pathrec.loaders.sources import Source, expanded
from pathrec.loaders.table import Column

log = logging.getLogger(__name__)

ManifestSource = str | PathLike[str] | Mapping[str, Any] | None


def dataset_name(source: ManifestSource = None, *, name: str | None = None, preset: str | None = None) -> str:
    """The name that `read_graph` will give, found without reading any data."""
    if name is not None or preset is not None:
        return name if name is not None else str(preset)
    stem = "dataset" if isinstance(source, Mapping | None) else Path(source).stem
    return _manifest(source)[0].name or re.sub(r"[^\w.-]+", "-", stem)


def read_graph(
    source: ManifestSource = None,
    *,
    name: str | None = None,
    preset: str | None = None,
    frames: Mapping[str, Source] | None = None,
    skip_bad_rows: bool = False,
    rejects: str | PathLike[str] | None = None,
    append: bool = False,
    previous: Schema | None = None,
    dry_run: bool = False,
) -> tuple[MemoryGraph, Report]:
    """`source` is a manifest's path or content, or with a preset the data's folder.

    `previous` is the schema now stored under this name. With `append` the graph holds the new rows
    alone. A dry run reports bad rows without refusing them, and writes them only to `rejects`.
    """
    if rejects is not None:
        check_destination(Path(rejects))
    if preset is None:
        manifest, folder = _manifest(source)
    else:
        from pathrec.loaders.presets import open_preset

        plan = open_preset(preset, source)
        manifest = parse_manifest(plan.manifest, f"The {preset} preset for {plan.folder}")
        folder, frames = plan.folder, {**plan.frames, **(frames or {})}
    report = Report(dataset_name(source, name=name, preset=preset))
    report._given_letters = {key for key, spec in manifest.nodes.items() if spec.letter}
    inputs = Inputs(manifest, folder, frames or {})
    integers = {key for key, spec in manifest.nodes.items() if spec.id_type == "int"}
    whole = manifest
    if append and frames and preset is None:
        nodes = {key: spec for key, spec in manifest.nodes.items() if inputs.is_given(key, spec)}
        relations = [spec for spec in manifest.relations if inputs.is_given(spec.type, spec)]
        manifest = manifest.model_copy(update={"nodes": nodes, "relations": relations, "interactions": {}})
    schema = declared_schema(manifest, previous, append)
    stored = previous.relations if append and previous else {}
    listed, drafts = _read_parts(manifest, whole, schema, inputs, report, integers, stored, append)
    if rejects is not None and inputs.has_read(Path(rejects)):
        raise InputError(f"{rejects} is one of the files to load. Name another file for the rejected rows.")
    if report.bad_rows and not skip_bad_rows and not dry_run:
        raise InputError(report._refusal())
    if not append and not len(drafts[schema.main.name].rows) and not (dry_run and report.bad_rows):
        reasons = "".join(f"\n  {problem}" for problem in report.problems[:3])
        spec = next(spec for spec in manifest.relations if spec.type == schema.main.name)
        raise InputError(
            f"There are no usable rows for {spec.type}, which models learn from, in {drafts[spec.type].files}. "
            f"Check the export{' and `where`' if spec.where else ''}.{reasons}"
        )
    graph = _assemble(report.dataset, manifest, folder, schema, listed, drafts)
    for key in schema.node_types if preset is None else ():
        ids = pd.Index(graph.nodes(key).ids, dtype="str")
        warn_of_spellings(key, ids, listed[key].texts.index if key in listed else None)
    report.nodes = {key: graph.size(key) for key in schema.node_types}
    report.relations = {key: graph.edge_count(key) for key in schema.relations}
    report._finish(rejects, write=rejects is not None or not dry_run)
    return graph, report


def _manifest(source: ManifestSource) -> tuple[Manifest, Path]:
    if isinstance(source, Mapping):
        return parse_manifest(source), Path()
    if not isinstance(source, str | PathLike):
        raise InputError("Name a manifest, or a preset. `pathrec init FILE...` drafts a manifest.")
    return read_manifest(expanded(source)), expanded(source).parent


def _read_parts(
    manifest: Manifest,
    whole: Manifest,
    schema: Schema,
    inputs: Inputs,
    report: Report,
    integers: set[str],
    stored: Mapping[str, Relation],
    append: bool,
) -> tuple[dict[str, Listed], dict[str, Draft]]:
    listed, drafts = {}, {}
    declared = [spec for name in schema.interactions for spec in whole.relations if spec.type == name]
    with track("Reading files", len(manifest.nodes) + len(manifest.relations)) as advance:
        for name, nodes in manifest.nodes.items():
            has_rows = bool(inputs.sources(name, nodes))
            if (has_rows and not nodes.id) or (nodes.needed and not has_rows):
                raise InputError(f"nodes.{name} needs both `file` and `id`, the column that holds the ids.")
            if has_rows:
                listed[name] = read_nodes(Rows(name, inputs.tables(name, nodes), nodes, report), nodes)
            advance(1)
        for spec in manifest.relations:
            spec = spec.model_copy(update={"repeats": schema.relations[spec.type].repeats})
            is_interaction = spec.type in schema.interactions
            sources = inputs.sources(spec.type, spec)
            drafts[spec.type] = read_edges(
                Rows(spec.type, inputs.tables(spec.type, spec), spec, report),
                spec,
                {} if append else listed,  # an end that the new node files lack may be loaded already
                describes=[
                    not is_interaction
                    and end.node in listed
                    and inputs.sources(end.node, manifest.nodes[end.node]) == sources
                    for end in (spec.source, spec.target)
                ],
                integers=integers,
                spare=stored[spec.type].columns if spec.type in stored else is_interaction,
                neighbours=Neighbours(
                    declared,
                    [other for other in manifest.relations if inputs.sources(other.type, other) == sources],
                ),
            )
            if not len(drafts[spec.type].rows) and not append and spec.type != schema.main.name:
                log.warning(f"The relation {spec.type} has no rows.")
            pa.default_memory_pool().release_unused()
            advance(1)
    return listed, drafts


def _assemble(
    name: str,
    manifest: Manifest,
    folder: Path,
    schema: Schema,
    listed: Mapping[str, Listed],
    drafts: dict[str, Draft],
) -> MemoryGraph:
    named: dict[str, list[pd.Index]] = {
        key: [listed[key].texts.index] if key in listed else [] for key in schema.node_types
    }
    for key, draft in drafts.items():
        named[schema.relations[key].source].append(draft.ends[0])
        named[schema.relations[key].target].append(draft.ends[1])
    # Arrow sorts UTF-8 bytes, which is code-point order.
    ids = {key: pd.Index([], dtype="str").append(parts).unique().sort_values() for key, parts in named.items()}

    node_types, nodes, properties, features = {}, {}, {}, {}
    for key, node_type in schema.node_types.items():
        spec = manifest.nodes.get(key, NodeSpec())

        def column(label: Column, key: str = key) -> Array:
            return listed[key].texts[label].reindex(ids[key], fill_value="").to_numpy(object)

        own = names = ids[key].to_numpy(object)
        if spec.name:
            names = column(spec.name)
            names[names == ""] = own[names == ""]
        nodes[key] = Nodes(key, own, names)
        if spec.properties:
            properties[key] = listed[key].properties.reindex(ids[key]).reset_index(drop=True)
        kinds = {}
        for label, source in spec.features.items():
            kinds[label], features[key, label] = read_feature(label, source, ids=own, column=column, folder=folder)
        node_types[key] = replace(node_type, features=kinds)

    relations, edges = {}, {}
    for key, relation in schema.relations.items():
        edges[key] = drafts.pop(key).edges(relation, ids)
        relations[key] = replace(relation, columns=tuple(edges[key].columns)).fitted(edges[key].weight)
    return MemoryGraph(name, Schema(node_types, relations, schema.interactions), nodes, edges, properties, features)
