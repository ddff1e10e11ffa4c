"""Which parts of a manifest an append reads from the files that it is given."""

import logging
from typing import Any

from pathrec.loaders.inputs import Inputs
from pathrec.loaders.manifest import FileSpec, Manifest, NodeSpec

log = logging.getLogger(__name__)


def given_parts(manifest: Manifest, inputs: Inputs) -> Manifest:
    """The parts that were named, and those that share their file and find their columns in the new one."""

    def is_read(name: str, spec: FileSpec) -> bool:
        if not inputs.is_given(name, spec):
            return False
        if not inputs.is_named(name, spec) and (problem := inputs.problem(name, spec)):
            log.info("Nothing is appended to %s: %s", name, problem)
            return False
        return True

    nodes = {name: _present(name, spec, inputs) for name, spec in manifest.nodes.items() if is_read(name, _with(spec))}
    relations = [spec for spec in manifest.relations if is_read(spec.type, spec)]
    return manifest.model_copy(update={"nodes": nodes, "relations": relations, "interactions": {}})


def _with(spec: NodeSpec, **kept: Any) -> NodeSpec:
    """A node type's section that reads only ids, and what is `kept`."""
    return spec.model_copy(update={"name": None, "properties": {}, "features": {}, **kept})


def _present(name: str, spec: NodeSpec, inputs: Inputs) -> NodeSpec:
    """Without the values that the file has no column for, so that a file of stock levels needs no prices."""
    if not inputs.problem(name, spec) or inputs.problem(name, _with(spec)):
        return spec
    lacking = []

    def has(label: object, **kept: Any) -> bool:
        if problem := inputs.problem(name, _with(spec, **kept)):
            lacking.append(str(label))
        return not problem

    present = _with(
        spec,
        name=spec.name if has(spec.name, name=spec.name) else None,
        properties={key: kept for key, kept in spec.properties.items() if has(key, properties={key: kept})},
        features={key: source for key, source in spec.features.items() if has(key, features={key: source})},
    )
    log.warning("The new %s rows have no column for %s. The stored values stay.", name, ", ".join(lacking))
    return present
