"""The instances of a path between two nodes that count most."""

import heapq

import numpy as np

from pathrec._types import Array
from pathrec.models.rules.network import Network, Path, Plan

# For each measure, the powers of the degrees of the two ends of an edge: the one that it leaves, and the other.
_POWERS = np.array([[0, 0], [-0.5, -0.5], [-1, 0], [0, -1]])
_BRANCHES, _MOST_TRIED = 6, 120


def strongest_chains(
    network: Network, path: Path, source: int, target: int, worth: Array, most: int
) -> list[tuple[list[int], float]]:
    """Their nodes and shares, where a unit of each measure has this `worth`. None repeats a node.

    It is a best-first search, in which a partial chain stands for all that it can become.
    """
    plan = Plan.of([path[at:] for at in range(1, len(path) + 1)], backwards=True)
    walks, _ = network.walk(plan, target)
    onward = [slice(*walks.offsets[place : place + 2]) for place in plan.places]
    types = [network.reaches(path[0] ^ 1), *map(network.reaches, path)] if path else [""]
    waiting, found = [(-float(worth.sum()), [source], worth)], list[tuple[list[int], float]]()
    for _ in range(_MOST_TRIED):
        if not waiting or len(found) == most:
            break
        share, nodes, weights = heapq.heappop(waiting)
        if (at := len(nodes) - 1) == len(path):
            found.append((nodes, -share))
            continue
        neighbours = network.neighbours(path[at], nodes[-1])
        ends, _, places = np.intersect1d(neighbours, walks.nodes[onward[at]], assume_unique=True, return_indices=True)
        arriving = network.degrees(path[at] ^ 1)[ends, None]
        longer = weights * max(len(neighbours), 1) ** _POWERS[:, 0] * arriving ** _POWERS[:, 1]
        shares = (longer * walks.values[onward[at]][places]).sum(axis=1)
        passed = [*zip(types, nodes, strict=False), *[(types[-1], target)] * (at + 1 < len(path))]
        fresh = np.flatnonzero(~np.isin(ends, [node for kind, node in passed if kind == types[at + 1]]))
        for best in fresh[np.argsort(-shares[fresh], kind="stable")[:_BRANCHES]].tolist():
            heapq.heappush(waiting, (-float(shares[best]), [*nodes, int(ends[best])], longer[best]))
    return found
