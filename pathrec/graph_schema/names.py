"""Ranking names by how well they fit what a person types, slips included."""

import itertools
import re
import string
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse

_SHORTLIST = 300  # names that each quick test passes on to the slow one
_LONGEST = 200  # characters of a text or a name that the slow one reads
_MOST_EDITS, _MARGIN = 4, 1.25
# What is added to the edits where the text is not the whole title. Each is less than one edit.
_BEGINNING, _INSIDE, _REMARK, _SCATTERED, _UNFINISHED = 0.2, 0.4, 0.45, 0.5, 0.35
_INSIDE_WORDS = 1.1  # but letters in the middle of a word are less likely meant than a slip in a whole title

_PLAIN = dict.fromkeys(range(0x300, 0x370), "") | str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i", "\u2019": "'"}
)
_SAME = {"&": "and", "ii": "2", "iii": "3", "iv": "4"}
_WORD = re.compile(r"[^\W_]+|&")
_PUNCTUATION = f"{string.punctuation} ".encode()
_REMARKS = re.compile(r" \(.*")  # such as a year, or another title
_INVERTED = re.compile(r"(?m)^(.*), (\w{1,3})'?(?=$|:)")  # as in "Matrix, The"
_LETTER_CODES = np.random.default_rng(0).integers(2**16, size=256, dtype=np.uint16)


def plain(text: str) -> str:
    """One line, without capitals or accents."""
    text = text.lower() if text.isascii() else unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return text.replace("\n", " ")


def words_in(text: str) -> list[str]:
    return [_SAME.get(word, word) for word in _WORD.findall(text.replace("'", ""))]


def titled(text: str) -> str:
    """Each line without its remarks in brackets, and with its article in front."""
    return _INVERTED.sub(lambda found: f"{found[2]} {found[1]}", _REMARKS.sub("", text))


class Names:
    """An index that is built as far as the questions need it. Ties go by place in `names`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.plain = list(map(plain, names))

    def holding(self, text: str) -> list[int]:
        """The places of the names that hold every word of the text."""
        names, words = self.plain, sorted(set(plain(text).split()), key=len)
        first = words.pop() if words else "\n"
        places = [place for place, name in enumerate(names) if first in name]
        for word in words:
            places = [place for place in places if word in names[place]]
        return places

    def ranked(self, text: str) -> tuple[Array, Array]:
        """The places of the names that hold the text or nearly do, best first, and a mask of the latter."""
        held, text = np.array(self.holding(text), int), plain(text).strip()
        begins = np.array([self.plain[place].startswith(text) for place in held.tolist()], bool)
        held = held[np.lexsort((self._lengths[held], ~begins))]
        words = words_in(text[:_LONGEST])
        joined, sure = "".join(words), set(held[:_SHORTLIST].tolist())
        # A number is right or wrong.
        alike = self._alike(joined) if any(map(str.isalpha, joined)) else []
        sure |= set(np.intersect1d(held, alike).tolist())
        costs = {place: _cost(words, self.plain[place]) for place in {*sure, *alike}}
        costs |= {place: min(costs[place], _INSIDE_WORDS) for place in sure}
        # Slips are offered only where no name has the very words, and only those about as good as the best.
        least = min(costs.values(), default=0)
        most = 1 if least <= _SCATTERED else min(_allowed(joined) + 1, least + _MARGIN)
        best = [place for place, cost in costs.items() if cost < most or place in sure]
        best.sort(key=lambda place: (costs[place], place not in sure, self._lengths[place], place))
        places = np.concatenate([np.array(best, int), held[~np.isin(held, best)]])
        return places, ~np.isin(places, held)

    def _alike(self, joined: str) -> list[int]:
        """The names that share most trigrams with the text, and the titles that are fewest edits from it."""
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        codes = np.unique(_trigrams(_squeezed(f"\n{joined}")))
        shared = np.bincount(self._by_trigram[:, codes].indices, minlength=len(self.plain))
        some = np.flatnonzero(shared)
        order = (self._lengths[some] - shared[some] * 2**16) * len(shared) + some
        some = some[np.argpartition(order, _SHORTLIST)[:_SHORTLIST]] if len(some) > _SHORTLIST else some
        near = process.extract(
            joined, self._titles, scorer=OSA.distance, score_cutoff=_allowed(joined), limit=_SHORTLIST
        )
        return [*some.tolist(), *(place for _, _, place in near)]

    @cached_property
    def _lengths(self) -> Array:
        return np.fromiter(map(len, self.plain), int, len(self.plain)).clip(max=2**16 - 1).astype(np.uint16)

    @cached_property
    def _titles(self) -> list[str]:
        return _squeezed(titled("\n".join(self.plain))).decode().split("\n")[: len(self.plain)]

    @cached_property
    def _by_trigram(self) -> Sparse:
        """Names by trigrams, in columns. A name begins at the line break before it."""
        text = _squeezed("\n".join(["", *self.plain, "\n"]))
        codes, starts = _trigrams(text), np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))[:-1]
        parts = np.ones(len(codes), bool), codes.astype(np.int32), starts.astype(np.int32)
        index = sp.csr_array(parts, shape=(len(self.plain), 2**16)).tocsc()
        index.sum_duplicates()
        return index


def _squeezed(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, _PUNCTUATION)


def _trigrams(text: bytes) -> Array:
    """A code for each three letters in a row, whatever their order: swapped letters then change fewer of them."""
    letters = _LETTER_CODES[np.frombuffer(text, np.uint8)]
    return letters[:-2] + letters[1:-1] + letters[2:]


def _allowed(text: str) -> int:
    """How many edits still make a slip."""
    return min((len(text) + 2) // 4, _MOST_EDITS) if len(text) > 2 else 0


def _cost(typed: Sequence[str], name: str) -> float:
    """The edits that turn the typed words into some of the name's, and a little more unless those are its title."""
    from rapidfuzz.distance.OSA import distance

    name = name[:_LONGEST]
    title = words_in(titled(name))
    words = title + words_in("".join(_REMARKS.findall(name)))
    if not (typed and words):
        return np.inf
    text, letters, ends = "".join(typed), "".join(words), list(itertools.accumulate(map(len, words), initial=0))
    allowed, beginnings = _allowed(text), ends[: 1 + (words[0] in ("the", "a", "an"))]
    costs = [np.inf]
    for start in ends[:-1]:
        where = _BEGINNING if start in beginnings else _INSIDE if start < ends[len(title)] else _REMARK
        costs.append(distance(text, letters[start : start + len(text)]) + where + _UNFINISHED)
        for end in ends:
            if end > start and abs(end - start - len(text)) <= allowed:
                whole = start in beginnings and end == ends[len(title)]
                costs.append(distance(text, letters[start:end]) + (0 if whole else where))
    edits = [min(distance(word, other) for other in words) for word in typed]
    if all(count <= _allowed(word) for count, word in zip(edits, typed, strict=True)):
        costs.append(sum(edits) + _SCATTERED)
    return min(costs)
