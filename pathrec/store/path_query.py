"""One self-contained Cypher query that answers `similar`, normalisation included, for pasting into Neo4j Browser."""

from collections.abc import Sequence

import numpy as np

from pathrec.algorithms.dwpc import DAMPING
from pathrec.errors import InputError
from pathrec.graph_schema.path import Chain, Stop
from pathrec.graph_schema.where import Where
from pathrec.store.cypher import quote, subquery, where
from pathrec.store.graph import StoredGraph
from pathrec.store.path_counter import Walker
from pathrec.store.path_events import can_follow


def similar_query(
    stored: StoredGraph,
    chains: Sequence[tuple[Chain, float]],
    rows: list[int],
    measure: str,
    k: int,
    only: Where | None,
) -> str:
    """`chains` are the paths, each with its share of the score. The scores from each of `rows` are added."""
    if stored.binding.twins:
        raise InputError(f"Some nodes of {stored.name!r} share an id. Delete or rename the copies to get one query.")
    if not all(can_follow(stored, chain) for chain, _ in chains):
        raise InputError(
            f"The repeated events of {stored.name!r} were edited outside pathrec, so one query cannot order them. "
            "Leave out --show-cypher, or dump the data set and load it again."
        )
    walker = Walker(stored, stored, inline=True)
    source, target = chains[0][0].source, chains[0][0].target
    lines = [walker.start("x", Stop(source), np.array(rows))]
    if len(chains) == 1:
        lines += _scores(walker, chains[0][0], measure)
    else:
        branches: list[str] = []
        for chain, share in chains:
            branches += [
                *_scores(walker, chain, measure),
                f"RETURN y, {walker.value(share)} * score AS part",
                "UNION ALL",
            ]
        lines += [*subquery("x", branches[:-1]), "WITH x, y, sum(part) AS score"]
    binding = stored.binding.nodes[target]
    identity = f"toString(y.{quote(binding.id)})"
    name = f"coalesce(toStringOrNull(y.{quote(binding.name)}), {identity})" if binding.name else identity
    others = "y <> x" if len(rows) == 1 else f"NOT {walker.among('y', source, np.array(rows))}"
    tests = [*([others] if source == target else []), "score > 0", *walker.tests("y", Stop(target, only))]
    rank = "round(log(score), 10)" if any(chain.fades for chain, _ in chains) else "round(score, 12)"
    lines += [
        f"WITH {'x, y, score' if len(rows) == 1 else 'y, sum(score) AS score'}{where(tests)}",
        f"RETURN {identity} AS id, {name} AS name, score",
        f"ORDER BY {rank} DESC, id LIMIT {k}",
    ]
    return "\n".join(lines)


def _scores(walker: Walker, chain: Chain, measure: str) -> list[str]:
    """Clauses that give each node y its `score` with x."""
    if measure == "dwpc":
        return _dwpc(walker, chain)
    length = len(chain.steps)
    # HeteSim's two walkers meet in the middle. On an odd path, both take the middle edge.
    leaving = {"pcrw": range(length), "hetesim": range((length + 1) // 2)}.get(measure, ())
    arriving = range(length // 2, length) if measure == "hetesim" else ()
    path = walker.walk(chain, "x", leaving, arriving)
    tests = walker.tests("x", chain.stops[0])
    begin = [path.lines[0] + where(tests), *path.lines[1:]]
    reach = subquery("x", [*begin, f"RETURN {path.end} AS y, sum(walks) AS between"])
    if measure == "pathsim":
        own = [_own_count(walker, chain, node) for node in "xy"]
        # Under a condition such as i != j, a node may have no walk back to itself.
        score = "CASE WHEN x_own + y_own > 0 THEN 2.0 * between / (x_own + y_own) ELSE 0.0 END"
        return [*own[0], *reach, *own[1], f"WITH x, y, {score} AS score"]
    if measure == "hetesim":
        norms = _squared_norm(walker, chain, "x"), _squared_norm(walker, chain.reversed(), "y")
        return [*norms[0], *reach, *norms[1], "WITH x, y, between / sqrt(x_own * y_own) AS score"]
    return [*reach, "WITH x, y, between AS score"]


def _dwpc(walker: Walker, chain: Chain) -> list[str]:
    """Each instance keeps its row, since any of its nodes may come up again."""
    nodes, levels = ["x"], list[str]()
    lines = [f"WITH x, 1.0 AS walks{where(walker.tests('x', chain.stops[0]))}"]
    for at, step in enumerate(chain.steps):
        hop, node, reached, level = chain.part(at, at + 1), nodes[-1], f"x{at + 1}", f"x_level{at + 1}"
        lines += walker.hop(hop, node, reached, level, [*nodes[:-1], *levels])
        alike = [earlier for earlier, stop in zip(nodes, chain.stops, strict=False) if stop.type == hop.target]
        lines += [f"WITH * WHERE NOT {reached} IN [{', '.join(alike)}]"] * bool(alike)
        nodes.append(reached)
        levels += [level] * (at in chain.tied)
        leaving = walker.degree(node, step, hop.source, hop.target)
        arriving = walker.degree(reached, step.reversed(), hop.target, hop.source)
        lines.append(f"WITH {', '.join([*nodes, *levels])}, walks * ({leaving} * {arriving}) ^ (-{DAMPING}) AS walks")
    if len(levels) > 1:
        lines.append(f"WITH * WHERE [{', '.join(levels)}] IN {walker.value(list(map(list, chain.allowed)))}")
    return subquery("x", [*lines, f"RETURN {nodes[-1]} AS y, sum(walks) AS score"])


def _own_count(walker: Walker, chain: Chain, node: str) -> list[str]:
    """The walks from a node back to itself: pairs of half walks that meet."""
    half = walker.walk(chain.part(0, len(chain.steps) // 2), node)
    if not half.levels:
        return subquery(node, [*half.lines, f"RETURN sum(1.0 * walks * walks) AS {node}_own"])
    allowed = walker.value([list(levels) for levels in chain.allowed])
    meeting = ", ".join([half.end, *half.moment])
    pairs = [
        f"WITH {meeting}, collect({{levels: [{', '.join(half.levels)}], walks: walks}}) AS halves",
        "UNWIND halves AS out UNWIND halves AS back",
        f"WITH out, back WHERE out.levels + reverse(back.levels) IN {allowed}",
        f"RETURN sum(1.0 * out.walks * back.walks) AS {node}_own",
    ]
    return subquery(node, [*half.lines, *pairs])


def _squared_norm(walker: Walker, chain: Chain, node: str) -> list[str]:
    length = len(chain.steps)
    steps, odd = (length + 1) // 2, length % 2 == 1
    part = chain.part(0, steps)
    half = walker.walk(part, node, range(steps), keep_last_edge=odd)
    keyed = {*chain.crossing(0, length // 2), *([steps - 1] if odd else [])}
    places = [f"{node}{steps - 1 or ''}"] if odd else []
    places += [
        half.end,
        *half.moment,
        *(level for at, level in zip(part.tied, half.levels, strict=True) if at in keyed),
    ]
    summed = f"WITH {', '.join(places)}, sum(walks) AS chance"
    return subquery(node, [*half.lines, summed, f"RETURN sum(chance * chance) AS {node}_own"])
