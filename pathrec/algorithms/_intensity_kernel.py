"""The compiled loops behind rating intensity. Matrices are (indptr, indices, data)."""

from typing import Any

import numpy as np

from pathrec._compiled import compiled
from pathrec._types import Array
from pathrec.algorithms._ranking_kernel import _load, _prefetch, _store

Matrix = tuple[Array, Array, Array]
Fit = tuple[int, Array, Array]  # the fields of `LinearFit`

LANES = 32  # the width of a row of weights: four for each of eight paths, or bands
_DENSE_SHARE = 1 / 24  # a column of the middle that more of the leading raters reach is held densely
_LISTED = 4  # unless they are no more than this
_AHEAD = 12  # ratings, whose rows are fetched while this one is added
_ROUNDING = 1e-5  # the share of a user's own term that subtracting it may leave


@compiled(fastmath=True, error_model="numpy")
def _leading_sums(sums: Array, counts: Array, own: float, shift: float, raters: Matrix) -> None:
    """`counts` holds M[u,v] for some raters v of an item; `raters` their values, sensitivities and M[v,v]."""
    values, sensitivity, rater_counts = raters
    a1 = a2 = a4 = a8 = b1 = b2 = b4 = b8 = 0.0
    for at in range(len(counts)):
        count, divisor = counts[at], own + rater_counts[at]
        s1 = 2 * count / divisor if (count > 0) & (divisor > 0) else 0.0
        s2 = s1 * s1
        s4 = s2 * s2
        s8 = s4 * s4
        value = values[at] + shift * sensitivity[at]
        a1, a2, a4, a8 = a1 + s1 * value, a2 + s2 * value, a4 + s4 * value, a8 + s8 * value
        b1, b2, b4, b8 = b1 + s1, b2 + s2, b4 + s4, b8 + s8
    sums[0, 0], sums[0, 1], sums[0, 2], sums[0, 3] = a1, a2, a4, a8
    sums[1, 0], sums[1, 1], sums[1, 2], sums[1, 3] = b1, b2, b4, b8


@compiled(fastmath=True, error_model="numpy")
def _add_fitted(sums: Array, moments: Array, own: float, fit: Fit) -> None:
    """For each band of the other raters, `moments` sums c times value, c, and value; c is M[u,v] / sqrt(M[v,v])."""
    if own <= 0:
        return
    table, scale = fit[2][np.searchsorted(fit[1], own)], 1 / np.sqrt(own)
    for power in range(4):
        for band in range(len(moments)):
            ratio, slope, intercept = table[band, power, 0], table[band, power, 1], table[band, power, 2]
            sums[0, power] += slope * scale * moments[band, 0] + intercept * moments[band, 2]
            sums[1, power] += ratio * scale * moments[band, 1]
        sums[0, power] *= sums[1, power] > 0


@compiled(fastmath=True, error_model="numpy")
def sums_by_user(
    products: Array,
    users: Array,
    spans: Array,
    pairs: tuple[Array, Array, Array, Array],
    by_item: Matrix,
    downdates: Array,
    fit: Fit,
    bands: Array,
    scales: Array,
) -> Array:
    """For each pair and each power p of 1, 2, 4 and 8: the sums of S^p times value, and of S^p, over the item's raters.

    Pairs spans[r] to spans[r + 1] belong to the user of row r. The data of `by_item` is each rating's value, its
    rater's sensitivity and M[v,v]. `downdates[key]` is what M[u,v] loses when the pair's rating is left out.
    """
    (items, own_counts, keys, shifts), (starts, raters, per_rating) = pairs, by_item
    sums, gathered, moments = np.empty((len(items), 2, 4)), np.empty(products.shape[1]), np.empty((len(fit[2]), 3))
    for row in range(len(products)):
        counts = products[row]
        counts[users[row]] = 0
        for pair in range(spans[row], spans[row + 1]):
            first, last = starts[items[pair]], starts[items[pair] + 1]
            cut = min(last, first + fit[0])
            neighbours, downdate = raters[first:cut], downdates[keys[pair], first:cut]
            for at in range(len(neighbours)):
                gathered[at] = counts[neighbours[at]] - downdate[at]
            leading = per_rating[0, first:cut], per_rating[1, first:cut], per_rating[2, first:cut]
            _leading_sums(sums[pair], gathered[: cut - first], own_counts[pair], shifts[pair], leading)
            if cut == last:
                continue
            moments[:] = 0
            for at in range(cut, last):
                rater, value = raters[at], per_rating[0, at] + shifts[pair] * per_rating[1, at]
                if rater != users[row] and scales[rater] > 0:
                    scaled = (counts[rater] - downdates[keys[pair], at]) * scales[rater]
                    moments[bands[rater], 0] += scaled * value
                    moments[bands[rater], 1] += scaled
                    moments[bands[rater], 2] += value
            _add_fitted(sums[pair], moments, own_counts[pair], fit)
    return sums


@compiled()
def _number_columns(half: Matrix, raters: Array, slots: Array, columns: Array, filled: Array, used: Any) -> int:
    """Gives the next slots to the columns that these raters are first to reach, and counts who reaches each.

    Slot 0 stands for every column that none reaches.
    """
    starts, indices, _ = half
    for rater in raters:
        for entry in range(starts[rater], starts[rater + 1]):
            column = indices[entry]
            new = slots[column] == 0  # as likely as not, so there is no branch on it
            columns[used], filled[used] = column, 0
            slots[column] += used * new
            filled[slots[column]] += 1
            used += new
    return used


@compiled()
def _inverted_index(half: Matrix, raters: Array, slots: Array, filled: Array) -> tuple[Array, Array, Matrix]:
    """The raters' counts: each slot's row of a dense array, or else the row 0 and a list of its raters."""
    rows, ends, dense = np.zeros(len(filled), np.uint32), np.zeros(len(filled) + 2, np.uint32), 1
    for slot in range(1, len(filled)):
        if filled[slot] > max(_LISTED, _DENSE_SHARE * len(raters)):
            rows[slot], dense = dense, dense + 1
        ends[slot + 2] = ends[slot + 1] + filled[slot] * (rows[slot] == 0)
    # Whole vectors, so that no loop over a row has a remainder.
    tile = np.zeros((dense, -(-len(raters) // LANES) * LANES), np.float32)
    places, counts = np.zeros(ends[-1], np.uint32), np.zeros(ends[-1], np.float32)
    starts, indices, data = half
    for place, rater in enumerate(raters):
        for entry in range(starts[rater], starts[rater + 1]):
            slot = slots[indices[entry]]
            if rows[slot]:
                tile[rows[slot], place] = data[entry]
            else:
                places[ends[slot + 1]], counts[ends[slot + 1]] = place, data[entry]
                ends[slot + 1] += 1
    return rows, tile, (ends, places, counts)


@compiled(fastmath=True)
def _add_rows(out: Array, matrix: Array, rows: Array, times: Array, count: int) -> None:
    """Four at a time, since it is the way of `out` to memory and back that takes the time."""
    for at in range(count, count + 3):
        rows[at], times[at] = 0, 0
    for at in range(0, count, 4):
        a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        w, x, y, z = times[at], times[at + 1], times[at + 2], times[at + 3]
        for lane in range(len(out)):
            out[lane] += w * matrix[a, lane] + x * matrix[b, lane] + y * matrix[c, lane] + z * matrix[d, lane]


@compiled(fastmath=True)
def _add_indexed(out: Array, index: tuple[Array, Array, Matrix], slots: Array, times: Array, count: int) -> None:
    """Overwrites `slots` and `times`."""
    (rows, tile, (starts, places, counts)), dense = index, 0
    for at in range(count):
        slot, factor = slots[at], times[at]
        if slot < len(rows):
            slots[dense], times[dense] = rows[slot], factor
            dense += rows[slot] > 0
            for entry in range(starts[slot], starts[slot + 1]):
                out[places[entry]] += factor * counts[entry]
    _add_rows(out, tile, slots, times, dense)


@compiled(fastmath=True)
def _through_middle(
    half: Matrix, raters: Array, values: Array, sensitivity: Array, slots: Array, used: int, bands: Array, scales: Array
) -> tuple[Array, Array]:
    """For each slot and band, the raters' scaled counts times value, sensitivity and 1; and the plain sums by band."""
    middle, totals = np.zeros((used, LANES), np.float32), np.zeros(LANES)
    starts, indices, data = half
    for place, rater in enumerate(raters):
        lane, scale, value, sensitive = np.uint32(4 * bands[rater]), scales[rater], values[place], sensitivity[place]
        totals[lane] += value * (scale > 0)
        totals[lane + 1] += sensitive * (scale > 0)
        for entry in range(starts[rater], starts[rater + 1]):
            slot, scaled = slots[indices[entry]], data[entry] * scale
            middle[slot, lane] += scaled * value
            middle[slot, lane + 1] += scaled * sensitive
            middle[slot, lane + 2] += scaled
    return middle, totals


@compiled()
def _without_rating(
    half: Matrix, crossed: Matrix, removed: Matrix, user: int, pair: int, slots: Array, row: tuple[Array, Array]
) -> tuple[int, float]:
    """Fills `row` with the slots and counts of the user's row less the pair's; gives its length and M[u,u]'s loss."""
    (starts, indices, data), (found, times), first, lost = crossed, row, crossed[0][user], 0.0
    count = starts[user + 1] - first
    for at in range(count):
        found[at], times[at] = slots[indices[first + at]], data[first + at]
    for entry in range(removed[0][pair], removed[0][pair + 1]):
        column, part = removed[1][entry], removed[2][entry]
        at = np.searchsorted(indices[first : first + count], column)
        if at < count and indices[first + at] == column:
            times[at] -= part
            at = half[0][user] + np.searchsorted(half[1][half[0][user] : half[0][user + 1]], column)
            if at < half[0][user + 1] and half[1][at] == column:
                lost += half[2][at] * part
    return count, lost


@compiled(fastmath=True, error_model="numpy")
def sums_by_item(
    half: Matrix,
    crossed: Matrix,
    own_counts: Array,
    by_item: Matrix,
    spans: Array,
    pairs: tuple[Array, Array, Array],
    removed: Matrix,
    fit: Fit,
    bands: Array,
    scales: Array,
    width: int,
) -> Array:
    """The same sums through the path's middle, for pairs spans[i] to spans[i + 1] of item i.

    A pair has its user, its shift, and the count of the rating that is left out with itself. Its row of `removed` is
    that rating's part of the user's row of `crossed`. The indices of `half` and `crossed` are sorted.
    """
    (users, shifts, self_counts), (starts, all_raters, per_rating) = pairs, by_item
    sums, places = np.empty((len(users), 2, 4)), np.full(len(own_counts), -1)
    slots, columns, filled = np.zeros(width, np.uint32), np.empty(width + 2, np.uint32), np.empty(width + 2, np.uint32)
    found, times = np.empty(width + 3, np.uint32), np.empty(width + 3, np.float32)
    reached, moments = np.empty(LANES, np.float32), np.empty((len(fit[2]), 3))
    for item in range(len(spans) - 1):
        first, last = starts[item], starts[item + 1]
        raters, values, sensitivity = all_raters[first:last], per_rating[0, first:last], per_rating[1, first:last]
        cut, leading = min(len(raters), fit[0]), (values, sensitivity, per_rating[2, first:last])
        used = _number_columns(half, raters[:cut], slots, columns, filled, np.intp(1))  # a literal would compile anew
        index, others = _inverted_index(half, raters[:cut], slots, filled[:used]), raters[cut:]
        used = _number_columns(half, others, slots, columns, filled, used)
        size = used * (len(others) > 0)
        middle, totals = _through_middle(half, others, values[cut:], sensitivity[cut:], slots, size, bands, scales)
        counts = np.empty(index[1].shape[1], np.float32)
        for place, rater in enumerate(raters):
            places[rater] = place
        for pair in range(spans[item], spans[item + 1]):
            user, shift, counts[:], reached[:] = users[pair], shifts[pair], 0, 0
            count, lost = _without_rating(half, crossed, removed, user, pair, slots, (found, times))
            own, place = own_counts[user] - 2 * lost + self_counts[pair], places[user]
            if size:
                _add_rows(reached, middle, found, times, count)
            _add_indexed(counts, index, found, times, count)
            if 0 <= place < cut:
                counts[place] = 0
            _leading_sums(sums[pair], counts[:cut], own, shift, leading)
            if not size:
                continue
            for band in range(len(moments)):
                moments[band, 0] = reached[4 * band] + shift * reached[4 * band + 1]
                moments[band, 1], moments[band, 2] = (
                    reached[4 * band + 2],
                    totals[4 * band] + shift * totals[4 * band + 1],
                )
            if place >= cut and scales[user] > 0:
                band, scaled = bands[user], (own_counts[user] - lost) * scales[user]
                value = values[place] + shift * sensitivity[place]
                moments[band, 0] -= scaled * value
                moments[band, 1] = (moments[band, 1] - scaled) * (moments[band, 1] > scaled * (1 + _ROUNDING))
                moments[band, 2] -= value
            _add_fitted(sums[pair], moments, own, fit)
        for column in columns[1:used]:
            slots[column] = 0
        for rater in raters:
            places[rater] = -1
    return sums


@compiled(fastmath=True, error_model="numpy")
def rater_weights(
    weights: Array,
    row: tuple[Array, Array],
    columns: Matrix,
    own: float,
    own_counts: Array,
    power: int,
    fit: Fit,
    bands: Array,
    scales: Array,
) -> None:
    """Fills `weights[0, v]` for when v is among an item's leading raters, and `weights[1, v]` for when not.

    The four entries are v's weight in the numerator and in the denominator at the `power`-th of the powers, S and S^2.
    """
    counts, (starts, users, data) = np.zeros(len(own_counts)), columns
    for column, times in zip(row[0], row[1]):  # noqa: B905
        for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            counts[users[entry]] += times * data[entry]
    table, scale = fit[2][np.searchsorted(fit[1], own)], 1 / np.sqrt(own) if own > 0 else 0.0
    for user in range(len(counts)):
        s1 = 2 * counts[user] / (own + own_counts[user]) if own + own_counts[user] > 0 else 0.0
        sharpened = s1
        for _ in range(power):
            sharpened *= sharpened
        weights[0, user, 0] = weights[0, user, 1] = sharpened
        weights[0, user, 2], weights[0, user, 3] = s1, s1 * s1
        band, both = bands[user], scale * scales[user]
        cosine = counts[user] * both
        weights[1, user, 0] = table[band, power, 1] * cosine + table[band, power, 2] * (both > 0)
        weights[1, user, 1] = table[band, power, 0] * cosine
        weights[1, user, 2], weights[1, user, 3] = table[band, 0, 0] * cosine, table[band, 1, 0] * cosine


@compiled(fastmath=True, error_model="numpy")
def sums_of_all_items(weights: Array, by_item: Matrix, paths: int) -> Array:
    """Each path's numerators, denominators, and sums of S and of S^2. A rating names a row of `weights`."""
    starts, rows, values = by_item
    sums, totals = np.empty((paths, 4, len(starts) - 1)), np.zeros(3, weights.dtype)
    for item in range(len(starts) - 1):
        plain: Any = _load(totals, 2)  # zeros
        valued = plain
        for at in range(starts[item], starts[item + 1]):
            _prefetch(weights, rows[min(at + _AHEAD, len(rows) - 1)])
            row = _load(weights, rows[at])
            plain, valued = plain + row, valued + values[at] * row
        _store(totals, 0, plain)
        _store(totals, 1, valued)
        for path in range(paths):
            lane, lanes = 4 * path, totals[0].row
            sums[path, 0, item], sums[path, 1, item] = totals[1].row[lane], lanes[lane + 1]
            sums[path, 2, item], sums[path, 3, item] = lanes[lane + 2], lanes[lane + 3]
    return sums


@compiled(fastmath=True, error_model="numpy")
def finished(sums: Array) -> Array:
    """One path's `sums_of_all_items` as numerators, denominators and effective numbers of neighbours, in place."""
    for item in range(sums.shape[1]):
        sums[0, item] *= sums[1, item] > 0
        sums[2, item] = sums[2, item] ** 2 / (sums[3, item] + (sums[3, item] == 0))
    return sums[:3]


@compiled()
def overlaps(half: Matrix, tail: Matrix, users: Array, items: Array, keys: int, width: int) -> Array:
    """For each key and each pair: the user's row of that block of `half`, times the item's row of `tail`.

    The pairs are in order of user.
    """
    found = np.zeros((keys + 1, len(users)))  # the last row, of zeros, serves ratings that the path does not use
    row = np.zeros(keys * width)
    for pair in range(len(users)):
        user, item = users[pair], items[pair]
        entries = range(half[0][user], half[0][user + 1])
        if pair == 0 or users[pair - 1] != user:
            for entry in entries:
                row[half[1][entry]] = half[2][entry]
        for at in range(tail[0][item], tail[0][item + 1]):
            for key in range(keys):
                found[key, pair] += row[key * width + tail[1][at]] * tail[2][at]
        if pair == len(users) - 1 or users[pair + 1] != user:
            for entry in entries:
                row[half[1][entry]] = 0
    return found


@compiled(error_model="numpy")
def to_pathsim(products: Array, row_counts: Array, own_counts: Array) -> None:
    for row in range(len(products)):
        counts, own = products[row], row_counts[row]
        for other in range(len(counts)):
            divisor = own + own_counts[other]
            counts[other] = 2 * counts[other] / divisor if divisor > 0 else 0.0
