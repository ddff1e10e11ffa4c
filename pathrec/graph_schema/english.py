"""English nouns and verbs from the names of node types and relations."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

# Verbs that name relations, with their participles. Spelling alone cannot tell FOLLOWS from CITATIONS.
_REGULAR = """activate affect block cause cite contain direct downregulate employ encode endorse express follow import
include influence inhibit invite like localize love manage mention own palliate precede present prevent produce quote
recommend reference regulate replace require support target treat trust upregulate use"""
_IRREGULAR = {"bind": "bound", "know": "known", "refer": "referred", "star": "starred", "teach": "taught"}
_VERBS = {verb: verb.removesuffix("e") + "ed" for verb in _REGULAR.split()} | _IRREGULAR
# Names that tell of something done, with their participles. Any other that ends in "ed" does too, unless it is a state.
_DONE = {"saw": "seen", "wrote": "written", "took": "taken", "ate": "eaten"}
_DONE |= {word: word for word in ("bought", "heard", "read", "sold", "won", "made", "met")}
_STATES = "affiliated associated based born connected expressed interested involved linked located married related"
_PHRASES = {
    "interacted": "interacted with",
    "listened": "listened to",
    "seen": "saw",
    "participates": "participates in",
    "resembles": "similar to",
}
_PHRASES |= {verb: f"{verb} with" for verb in ("associates", "covaries", "interacts")}
_PHRASES |= dict.fromkeys(["friend", "friends", "friendship", "friends with"], "friend of")
_PREPOSITIONS = "about at by for from in into of on to with"


class Verb(NamedTuple):
    one: str  # what one node does to another
    many: str
    passive: str | None = None  # its participle, if it has one
    turned: bool = False  # whether the relation's name is that passive


@lru_cache(maxsize=1024)
def verb_of(relation: str) -> Verb | None:
    """The verb in a relation's name, if there is one."""
    name, prepositions = " ".join(words_of(relation).split()), _PREPOSITIONS.split()
    first, *rest = _PHRASES.get(name, name).split() or [""]
    tail, turned = "".join(f" {word}" for word in rest), rest == ["by"]
    joined = bool(rest) and rest[-1] in prepositions
    if first in ("is", "has") and rest:
        return Verb(first + tail, {"is": "are", "has": "have"}[first] + tail)
    if first in prepositions and rest:  # such as IN_GENRE
        forms = ("has", "have") if first in ("with", "of") else (f"is {first}", f"are {first}")
        return Verb(f"{forms[0]} the{tail}", f"{forms[1]} the{tail}")
    for verb, participle in _VERBS.items():
        if (first in (verb, plural(verb)) and not rest) or (first == participle and turned):
            return Verb(plural(verb), verb, participle, turned)
    done = first in _DONE or (first.endswith("ed") and len(first) > 4 and first not in _STATES.split())
    if done and (joined or not rest):
        tail *= not turned
        return Verb(first + tail, first + tail, _DONE.get(first, first) + tail if not tail else None, turned)
    if not joined:
        return None
    if len(rest) == 1 and first.endswith("s"):  # such as BELONGS_TO
        return Verb(first + tail, re.sub(r"ies$", "ys", first)[:-1] + tail)
    noun = " ".join([first, *rest[:-1]])
    if rest[-1] == "of":
        return Verb(f"is {one(noun)} of", f"are {plural(noun)} of")
    return Verb(f"is {noun} {rest[-1]}", f"are {noun} {rest[-1]}")


def predicate(relation: str, direction: int, many: bool = True) -> str:
    """What nodes do to those one step away: "follow" along FOLLOWS, and "are followed by" against it."""
    verb, being = verb_of(relation), "are" if many else "is"
    if verb and (direction >= 0) != verb.turned:
        return verb.many if many else verb.one
    if verb and verb.passive:
        return f"{being if verb.one != verb.many else 'were' if many else 'was'} {verb.passive} by"
    if verb and verb.one.endswith((" with", "similar to", "married to", "related to")):  # it holds both ways
        return verb.many if many else verb.one
    if verb and (role := re.fullmatch(r"is (an? .*) of", verb.one)):
        return f"{'have' if many else 'has'} as {role[1]}"
    return f"{being} linked by {relation} {'from' if direction < 0 else 'to'}"


def listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else words[0]


def words_of(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()


def plural(noun: str) -> str:
    if re.search(r"[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    if re.search(r"(ss|us|x|z|ch|sh)$", noun):
        return noun + "es"
    return noun if noun.endswith("s") else noun + "s"


def one(noun: str) -> str:
    return ("an " if noun[:1] in "aeio" else "a ") + noun
