"""The compiled draws of the Gibbs sampler. Noise comes in as arrays, so threads do not change the result."""

import numpy as np

from pathrec._compiled import compiled
from pathrec._types import Array


@compiled(fastmath=True)
def draw_vectors(
    starts: Array,
    others: Array,
    targets: Array,
    other_vectors: Array,
    other_trust: Array,
    trust: Array,
    prior_means: Array,
    prior_precisions: Array,
    drawn: Array,
    means: Array,
    residuals: Array,
) -> None:
    """A Bayesian regression for each node, on a 1 for its bias and the factors at its ratings' other ends.

    Column 0 of a vector is the bias. `drawn` comes in as standard normal noise.
    """
    width = drawn.shape[1]
    for node in range(len(drawn)):
        first, count = starts[node], starts[node + 1] - starts[node]
        design = np.empty((count, width), np.float32)
        mean, draw = means[node], drawn[node]
        for d in range(width):
            mean[d] = prior_precisions[d] * prior_means[node, d]
        for at in range(count):
            other = others[first + at]
            root, vector, row = np.sqrt(trust[node] * other_trust[other]), other_vectors[other], design[at]
            target = root * (targets[first + at] - vector[0])
            for d in range(width):
                row[d] = root * vector[d]
            row[0] = root
            for d in range(width):
                mean[d] += target * row[d]
        lower = design.T @ design
        for d in range(width):  # Cholesky's factor in place, and the forward solve with it
            row = lower[d]
            for e in range(d):
                earlier, total = lower[e], row[e]
                for f in range(e):
                    total -= row[f] * earlier[f]
                row[e] = total / earlier[e]
            total, solved = row[d], mean[d]
            for f in range(d):
                total -= row[f] * row[f]
                solved -= row[f] * mean[f]
            row[d] = np.sqrt(max(total, np.float32(0)) + prior_precisions[d])
            mean[d] = solved / row[d]
            draw[d] += mean[d]
        for d in range(width - 1, -1, -1):
            row = lower[d]
            solved, sampled = mean[d] / row[d], draw[d] / row[d]
            mean[d], draw[d] = solved, sampled
            for f in range(d):
                mean[f] -= row[f] * solved
                draw[f] -= row[f] * sampled
        for at in range(count):
            row, fitted = design[at], np.float32(0)
            for d in range(width):
                fitted += row[d] * draw[d]
            residuals[first + at] = targets[first + at] - other_vectors[others[first + at], 0] - fitted / row[0]


@compiled(fastmath=True)
def draw_prior_effects(
    starts: Array, nodes: Array, values: Array, own: Array, own_prior: Array, prior: Array, effects: Array, noise: Array
) -> tuple[Array, Array]:
    """Each attribute's effect on its nodes' vectors, in turn. `own` is what the effects leave of the vectors.

    Returns, for each column, how many effects the data determine and the squares of their means.
    """
    width = own.shape[1]
    change, determined, squares = np.empty(width, np.float32), np.zeros(width), np.zeros(width)
    for attribute in range(len(effects)):
        change[:] = 0
        length, effect = np.float32(0), effects[attribute]
        for at in range(starts[attribute], starts[attribute + 1]):
            value, row = values[at], own[nodes[at]]
            length += value * value
            for d in range(width):
                change[d] += value * row[d]
        for d in range(width):
            precision = own_prior[d] * length + prior[d]
            mean = own_prior[d] * (change[d] + length * effect[d]) / precision
            determined[d] += own_prior[d] * length / precision
            squares[d] += mean * mean
            change[d] = mean + noise[attribute, d] / np.sqrt(precision) - effect[d]
            effect[d] += change[d]
        for at in range(starts[attribute], starts[attribute + 1]):
            value, row = values[at], own[nodes[at]]
            for d in range(width):
                row[d] -= value * change[d]
    return determined, squares


@compiled(fastmath=True)
def draw_attribute_effects(
    starts: Array,
    ratings: Array,
    values: Array,
    residuals: Array,
    trust: Array,
    prior: float,
    effects: Array,
    means: Array,
    noise: Array,
) -> tuple[float, float]:
    """Each user's liking for an attribute, from the ratings that it touches.

    Returns the same sums as `draw_prior_effects`.
    """
    determined = squares = 0.0
    for effect in range(len(effects)):
        length = total = 0.0
        for at in range(starts[effect], starts[effect + 1]):
            weight = trust[ratings[at]] * values[at]
            length += weight * values[at]
            total += weight * residuals[ratings[at]]
        mean = means[effect] = (total + length * effects[effect]) / (length + prior)
        determined += length / (length + prior)
        squares += mean * mean
        change = mean + noise[effect] / np.sqrt(length + prior) - effects[effect]
        effects[effect] += change
        for at in range(starts[effect], starts[effect + 1]):
            residuals[ratings[at]] -= values[at] * change
    return determined, squares
