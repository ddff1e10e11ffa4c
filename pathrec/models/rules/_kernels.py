"""The loops of path search. A path is a row of step numbers, padded with -1; step s ^ 1 is the inverse of step s."""

import numpy as np

from pathrec._compiled import compiled
from pathrec._types import Array

# What an edge counts for: 1; 1 over the root of both its ends' degrees; 1 over the degree of the end that it leaves;
# and 1 over that of the end that it reaches.
MEASURES = 4


@compiled(fastmath=True)
def walk(
    bases: Array, indptr: Array, ends: Array, size: int, paths: Array, start: int, backwards: bool
) -> tuple[Array, Array, Array, Array]:
    """Where each path leads from one node: offsets into nodes and their measures; and what each path cost.

    Neighbouring paths share the work of their common prefix. `backwards`, they are given reversed, and the measures
    are those of the walks that end at `start`.
    """
    count, longest = paths.shape
    nodes, values = np.empty((longest + 1, size + 1), np.int32), np.empty((longest + 1, size, MEASURES), np.float32)
    filled, work, slots = np.zeros(longest + 1, np.int64), np.zeros(longest + 1, np.int64), np.full(size, -1, np.int32)
    nodes[0, 0], values[0, 0], filled[0] = start, 1, 1
    offsets, costs = np.zeros(count + 1, np.int64), np.zeros((2, count), np.int64)
    out_nodes, out_values = np.empty(4096, np.int32), np.empty((4096, MEASURES), np.float32)
    reaching, one = 3 - backwards, np.float32(1)
    for path in range(count):
        depth = 0
        while path and depth < longest and paths[path, depth] == paths[path - 1, depth] >= 0:
            depth += 1
        while depth < longest and paths[path, depth] >= 0:
            step, reached, sums, found = paths[path, depth], nodes[depth + 1], values[depth + 1], 0
            edges = 0
            for at in range(filled[depth]):
                row = bases[step] + nodes[depth, at]
                first, last = indptr[row], indptr[row + 1]
                if first == last:
                    continue
                edges += last - first
                share, here = one / np.float32(last - first), values[depth, at]
                plain, both = here[0], here[1] * np.sqrt(share)
                third, fourth = (here[2], here[3] * share) if backwards else (here[2] * share, here[3])
                for edge in range(first, last):
                    node = np.uint32(ends[np.uint64(edge)])
                    if slots[node] < 0:
                        slots[node], reached[found] = found, node
                        sums[found, 0], sums[found, 1], sums[found, 2], sums[found, 3] = plain, both, third, fourth
                        found += 1
                    else:
                        slot = np.uint32(slots[node])
                        sums[slot, 0] += plain
                        sums[slot, 1] += both
                        sums[slot, 2] += third
                        sums[slot, 3] += fourth
            for at in range(found):
                row = bases[step ^ 1] + reached[at]
                share = one / np.float32(indptr[row + 1] - indptr[row])
                sums[at, 1] *= np.sqrt(share)
                sums[at, reaching] *= share
                slots[reached[at]] = -1
            edges += filled[depth] + 2 * found
            depth += 1
            filled[depth], work[depth] = found, work[depth - 1] + edges
            costs[1, path] += edges
        begin, costs[0, path] = offsets[path], work[depth]
        offsets[path + 1] = end = begin + filled[depth]
        if end > len(out_nodes):
            more_nodes, more_values = np.empty(4 * end, np.int32), np.empty((4 * end, MEASURES), np.float32)
            for at in range(begin):
                more_nodes[at] = out_nodes[at]
                for measure in range(MEASURES):
                    more_values[at, measure] = out_values[at, measure]
            out_nodes, out_values = more_nodes, more_values
        for at in range(filled[depth]):
            out_nodes[begin + at] = nodes[depth, at]
            for measure in range(MEASURES):
                out_values[begin + at, measure] = values[depth, at, measure]
    return offsets, out_nodes, out_values, costs


@compiled(fastmath=True)
def add_terms(
    offsets: Array,
    nodes: Array,
    values: Array,
    paths: Array,
    measures: Array,
    knees: Array,
    weights: Array,
    sums: Array,
) -> None:
    """Add each term's curves to `sums`, by its two rows of weights."""
    for term in range(len(paths)):
        for at in range(offsets[paths[term]], offsets[paths[term] + 1]):
            value, first, second = values[at, measures[term]], np.float32(0), np.float32(0)
            for curve in range(knees.shape[1]):
                height = value / (value + knees[term, curve])
                first += weights[term, 0, curve] * height
                second += weights[term, 1, curve] * height
            sums[0, nodes[at]] += first
            sums[1, nodes[at]] += second


@compiled(fastmath=True)
def add_slopes(offsets: Array, nodes: Array, values: Array, shares: Array, misses: Array, totals: Array) -> None:
    """For each path and measure, add to `totals` what one question says of a new term, the root of the measure.

    `shares` are the rivals' chances, and `misses` the answers' chances of losing to a rival. The totals are of the
    likelihood's slope, its square, the answers that the path reaches, and the logarithms of their measures.
    """
    missed = misses.sum()
    for path in range(len(offsets) - 1):
        for measure in range(MEASURES):
            slope = 0.0
            for at in range(offsets[path], offsets[path + 1]):
                node, value = nodes[at], values[at, measure]
                slope += (misses[node] - missed * shares[node]) * np.sqrt(value)
                if misses[node] > 0 and value > 0:
                    totals[2, path, measure] += 1
                    totals[3, path, measure] += np.log(value)
            totals[0, path, measure] += slope
            totals[1, path, measure] += slope * slope


@compiled(fastmath=True)
def add_shares(offsets: Array, nodes: Array, values: Array, paths: Array, measures: Array, shares: Array) -> None:
    """Spread a mass of 1 for each term over the nodes that it reaches."""
    for term in range(len(paths)):
        first, last, total = offsets[paths[term]], offsets[paths[term] + 1], 1e-30
        for at in range(first, last):
            total += values[at, measures[term]]
        for at in range(first, last):
            shares[nodes[at]] += values[at, measures[term]] / total


@compiled()
def gather(
    offsets: Array, nodes: Array, values: Array, paths: Array, measures: Array, wanted: Array, size: int
) -> Array:
    """The wanted nodes by terms."""
    places, found = np.full(size, -1, np.int32), np.zeros((len(wanted), len(paths)), np.float32)
    for place in range(len(wanted)):
        places[wanted[place]] = place
    for term in range(len(paths)):
        for at in range(offsets[paths[term]], offsets[paths[term] + 1]):
            if places[nodes[at]] >= 0:
                found[places[nodes[at]], term] = values[at, measures[term]]
    return found


@compiled()
def _spread(indptr: Array, ends: Array, weights: Array, pair: Array, nodes: Array, size: int, mass: Array) -> int:
    """From the first `size` of `nodes[0]` to `nodes[1]`, and from `mass[0]` to `mass[1]`, but not to the pair's own."""
    found = 0
    for node in nodes[0, :size]:
        for edge in range(indptr[node], indptr[node + 1]):
            end = ends[edge]
            if end != pair[0] and end != pair[1]:
                if mass[1, end] == 0:
                    nodes[1, found] = end
                    found += 1
                mass[1, end] += mass[0, node] * weights[edge]
    return found


@compiled()
def _drawn(sums: Array, size: int, chance: float) -> int:
    low, high, wanted = 0, size - 1, chance * sums[size - 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if sums[middle] > wanted else (middle + 1, high)
    return low


@compiled()
def draw_paths(
    indptr: Array,
    ends: Array,
    steps: Array,
    weights: Array,
    pairs: Array,
    chances: Array,
    most_edges: int,
    found: Array,
) -> None:
    """For each pair and length from 2 on, fill rows of `found` with the paths of instances that repeat no node.

    Walks spread from both ends while that follows at most `most_edges` at a step. An instance is drawn by its weight,
    from where they meet. `chances` is a ring of random numbers.
    """
    _, lengths, draws, longest = found.shape
    size, turn = len(indptr) - 1, 0
    nodes, mass = np.empty((2, longest, size), np.int32), np.zeros((2, longest, size))
    meeting, sums = np.empty(size), np.empty((indptr[1:] - indptr[:-1]).max())
    filled, instance = np.zeros((2, longest), np.int64), np.empty(longest + 1, np.int64)
    for number in range(len(pairs)):
        pair, depths, costs = pairs[number], np.zeros(2, np.int64), np.zeros(2, np.int64)
        for side in range(2):
            nodes[side, 0, 0], mass[side, 0, pair[side]], filled[side, 0] = pair[side], 1, 1
        while depths[0] + depths[1] < longest:
            side = int(depths[1] == 0 or (depths[0] > 0 and costs[1] < costs[0]))
            if costs[side] > most_edges:
                break
            at = depths[side]
            filled[side, at + 1] = _spread(
                indptr, ends, weights, pair, nodes[side, at:], filled[side, at], mass[side, at:]
            )
            depths[side], costs[side] = at + 1, 0
            for node in nodes[side, at + 1, : filled[side, at + 1]]:
                costs[side] += indptr[node + 1] - indptr[node]
        for length in range(2, min(depths[0] + depths[1], lengths + 1) + 1):
            cut = max(min((length + 1) // 2, depths[0]), length - depths[1])
            total = 0.0
            for at in range(filled[0, cut]):
                total += mass[0, cut, nodes[0, cut, at]] * mass[1, length - cut, nodes[0, cut, at]]
                meeting[at] = total
            for draw in range(draws if total > 0 else 0):
                path, turn = found[number, length - 2, draw], (turn + 1) % len(chances)
                instance[cut] = nodes[0, cut, _drawn(meeting, filled[0, cut], chances[turn])]
                for side in range(2):
                    place, way = cut, 2 * side - 1
                    for depth in range(length - cut - 1 if side else cut - 1, -1, -1):
                        first, last, total = indptr[instance[place]], indptr[instance[place] + 1], 0.0
                        for edge in range(first, last):
                            total += weights[edge] * mass[side, depth, ends[edge]]
                            sums[edge - first] = total
                        turn = (turn + 1) % len(chances)
                        edge = first + _drawn(sums, last - first, chances[turn])
                        path[place - 1 + side] = steps[edge] ^ (1 - side)
                        place += way
                        instance[place] = ends[edge]
                for later in range(2, length):
                    for earlier in range(1, later):
                        if instance[earlier] == instance[later]:
                            path[0] = -1
        for side in range(2):
            for depth in range(depths[side] + 1):
                for node in nodes[side, depth, : filled[side, depth]]:
                    mass[side, depth, node] = 0
