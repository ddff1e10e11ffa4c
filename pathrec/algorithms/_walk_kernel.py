"""Alias tables and random draws for many walks at once."""

import numpy as np
from numba import njit

from pathrec._compiled import compiled
from pathrec._types import Array

_HALF = np.uint64(32)
_LOW = np.uint64(2**32 - 1)
_CERTAIN = 2**31 - 1


@njit(inline="always")
def _bits(seed: int, number: int) -> np.uint64:
    """Output `number` of the SplitMix64 generator. No draw waits for the one before it."""
    bits = np.uint64(seed) + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled()
def uniform(count: int, below: int, seed: int) -> Array:
    drawn = np.empty(count + 1, np.int32)
    for pair in range((count + 1) // 2):
        bits = _bits(seed, pair)
        drawn[2 * pair] = ((bits >> _HALF) * np.uint64(below)) >> _HALF
        drawn[2 * pair + 1] = ((bits & _LOW) * np.uint64(below)) >> _HALF
    return drawn[:count]


@compiled()
def alias_table(starts: Array, targets: Array, weights: Array) -> Array:
    """For each edge of a CSR matrix: its target, another of its row, and the first's chance out of 2^31."""
    table = np.empty((len(targets), 3), np.int32)
    for row in range(len(starts) - 1):
        first, end = starts[row], starts[row + 1]
        total = 0.0
        for edge in range(first, end):
            table[edge, 0] = table[edge, 1] = targets[edge]
            table[edge, 2] = _CERTAIN
            total += weights[edge]
        mean = total / max(end - first, 1)
        # One sweep: the current heavy edge fills the slots of light ones until it is light itself.
        light, heavy, spent, held = first, first, -1, 0.0
        while True:
            while heavy < end and weights[heavy] <= mean:
                heavy += 1
            if heavy == end:
                break
            left = weights[heavy] * 1.0
            if spent >= 0:
                table[spent, 1], table[spent, 2] = targets[heavy], int(max(held, 0) / mean * _CERTAIN)
                left -= mean - held
            while left > mean and light < end:
                if weights[light] <= mean:
                    table[light, 1], table[light, 2] = targets[heavy], int(weights[light] / mean * _CERTAIN)
                    left -= mean - weights[light]
                light += 1
            spent, held = heavy, min(left, mean)
            heavy += 1
    return table


@compiled()
def step(starts: Array, table: Array, nodes: Array, seed: int) -> Array:
    """A neighbour of each node; -1 after a node without any, or after -1. A table of one column is uniform."""
    # Two passes with no branch on what is loaded, so that the cache misses of many walks overlap.
    slots = np.empty(len(nodes), np.int64)
    for walk, node in enumerate(nodes):
        first = starts[max(node, 0)]
        degree = starts[node + 1] - first
        slot = np.int64(((_bits(seed, walk) >> _HALF) * np.uint64(degree)) >> _HALF)
        slots[walk] = first + slot if degree > 0 else -1
    reached = np.empty(len(nodes), np.int32)
    for walk, slot in enumerate(slots):
        if slot < 0:
            reached[walk] = -1
        elif table.shape[1] == 1:
            reached[walk] = table[slot, 0]
        else:
            other = np.int64((_bits(seed, walk) & _LOW) >> np.uint64(1)) >= table[slot, 2]
            reached[walk] = table[slot, np.intp(other)]
    return reached
