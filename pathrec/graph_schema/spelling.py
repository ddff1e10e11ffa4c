"""Writing meta paths down: in the path language, and in words such as "users whose rated movies share a genre"."""

import itertools
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.path import Chain, MetaPath, Step, Stop
from pathrec.graph_schema.scanner import spelled_name
from pathrec.graph_schema.schema import Relation, Schema
from pathrec.graph_schema.timing import order_words, recent_words, spelled_timing

_ARROWS = {1: ("-", "->"), -1: ("<-", "-"), 0: ("-", "-")}


def steps_from(schema: Schema, node_type: str) -> list[tuple[Step, str]]:
    """Every step that leaves a node type, with the type that it reaches."""
    found = []
    for relation in schema.relations.values():
        if relation.source == node_type:
            found.append((Step(relation.name, 0 if relation.symmetric else 1), relation.target))
        if relation.target == node_type and not relation.symmetric:
            found.append((Step(relation.name, -1), relation.source))
    return found


def steps_between(schema: Schema, source: str, target: str) -> list[Step]:
    return [step for step, reached in steps_from(schema, source) if reached == target]


def spelled_step(step: Step, selector: str = "") -> str:
    before, after = _ARROWS[step.direction]
    return f"{before}[{spelled_name(step.relation)}{selector}]{after}"


def spell(schema: Schema, stops: Sequence[Stop], steps: Sequence[Step], selectors: Sequence[str], long: bool) -> str:
    """A path's text, given the values in each step's brackets. The short form names a relation only where it must."""
    letters = [spelled_name(schema.node_types[stop.type].letter) for stop in stops]
    names = {name for t in schema.node_types.values() for name in (t.name, t.letter)}
    # Capitals show where each letter starts, unless two letters together begin another name.
    plain = all(letter[0].isupper() for letter in letters) and not any(
        name.startswith(one + other[0]) for one in letters for other in letters for name in names
    )
    text = ""
    for at, stop in enumerate(stops):
        text += spelled_name(stop.type) if long else letters[at]
        text += f"{{{stop.where}}}" if stop.where else ""
        if at < len(steps):
            words = [*filter(None, [selectors[at]]), *spelled_timing(steps[at].recent, stop.order)]
            selector = f"({', '.join(words)})" if words else ""
            named = long or len(steps_between(schema, stop.type, stops[at + 1].type)) > 1
            text += spelled_step(steps[at], selector) if named else selector or ("" if plain else "-")
    return text


def spell_atomic(schema: Schema, chain: Chain, levels: Sequence[float | None]) -> str:
    selectors = [
        "" if level is None else spelled_level(level, schema.relations[step.relation])
        for step, level in zip(chain.steps, levels, strict=True)
    ]
    return spell(schema, chain.stops, chain.steps, selectors, long=False)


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


def target_words(schema: Schema) -> dict[str, str]:
    """What people read in place of user, item, their plurals and rating: the graph's own words, unless it has users."""
    main = schema.main
    if main.source.casefold() in ("user", "users"):
        return {word: word for word in ("user", "users", "item", "items", "rating")}
    other = "other " * (main.source == main.target)
    ends = {"user": main.source, "item": other + main.target}
    return (
        ends | {f"{key}s": plural(words_of(word)) for key, word in ends.items()} | {"rating": main.weight or "rating"}
    )


def reading(schema: Schema, path: MetaPath, start: str | None = None) -> str:
    """Given a `start`, "{you}" or "{it}", the path is told of that node, whose things are "{your}" and "{yours}"."""
    return (_sharing if _mirrored(path.chain) else _reaching)(schema, path.chain, start) + _ties(schema, path)


def _mirrored(chain: Chain) -> bool:
    return chain.symmetric and len(chain.steps) % 2 == 0 and not any(stop.order for stop in chain.stops)


def _sharing(schema: Schema, chain: Chain, start: str | None) -> str:
    """From the start to the middle."""
    middle = len(chain.steps) // 2
    text, owned = _stop(schema, chain, 0, many=True), list[str]()
    for at, step in enumerate(chain.steps[:middle], 1):
        acts, other = _acts(schema, chain, at), "{yours}" if at > 1 else start
        noun = _stop(schema, chain, at, at < middle, acts)
        if not acts and at < middle:
            owned.append(noun)
        elif not acts:
            text += f" {_subject(owned)} share {one(noun)}" + f" with {other}" * bool(start)
        elif at == middle and not owned and _only_forwards(step.reversed()):
            text += f" that the same {noun} {predicate(step.relation, 1, many=False)}"
        else:
            same = f"the same {noun}" + f" as {other}" * bool(start) if at == middle else noun
            text, owned = f"{text} {_clause(_subject(owned), step)} {same}", []
    return text


def _reaching(schema: Schema, chain: Chain, start: str | None) -> str:
    """From the end back to the start."""
    text = start or one(_stop(schema, chain, 0, many=False))
    for at, step in enumerate(chain.steps, 1):
        if order := chain.stops[at - 1].order:
            done = _past(step) or ("took" if step.direction > 0 else "got")
            text = f"the {_stop(schema, chain, at, many=True)} that {text} {done} {order_words(order)}"
            continue
        acts = _acts(schema, chain, at)
        nouns = _stop(schema, chain, at, True, acts)
        if not acts:
            text = f"{{your}} {nouns}" if text == start else f"the {nouns} of {text}"
        elif not _only_forwards(step):
            text = f"the {nouns} {_clause('that', step.reversed())} {text}"
        elif " that " in text:  # one clause within another would end in two verbs
            text += f", and in turn the {nouns} that those {predicate(step.relation, 1)}"
        else:
            verb = predicate(step.relation, 1, many=at > 1 or text == "{you}")
            text = f"the {nouns} that {'{they}' if text == '{you}' else text} {verb}"
    return text


def _clause(subject: str, step: Step) -> str:
    """Such as "that follow", and "followed by"."""
    return re.sub(r"^that (are|were) (?=\w+ by)", "", f"{subject} {predicate(step.relation, step.direction)}")


def _only_forwards(step: Step) -> bool:
    """Whether it goes along a verb without a passive, such as "reports to"."""
    verb = verb_of(step.relation)
    return step.direction > 0 and verb is not None and verb.passive is None


def _acts(schema: Schema, chain: Chain, at: int) -> bool:
    """Whether the step to this stop is better told by its relation's verb than by "of" or "share"."""
    step, (before, after) = chain.steps[at - 1], (stop.type for stop in chain.stops[at - 1 : at + 1])
    verb = verb_of(step.relation)
    if before == after:  # only its direction tells its ends apart. Without one, "the friends of" is as good
        return step.direction != 0 or (verb is not None and not verb.one.startswith("is a"))
    # A clause would run into that of an order, and directors need not be said to direct.
    if verb is None or chain.timed or (verb.passive and words_of(after).startswith(verb.passive[:4])):
        return False
    several = len(steps_between(schema, before, after)) > 1
    return not _past(step) and several if _mirrored(chain) else several or verb.passive is not None


def _past(step: Step) -> str | None:
    """The name of a relation such as RATED, if the step goes along it."""
    return step.relation.lower() if step.direction > 0 and re.fullmatch(r"(?i)[a-z]+ed", step.relation) else None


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


def _stop(schema: Schema, chain: Chain, at: int, many: bool, told: bool = False) -> str:
    """A stop's nodes, with what the step that reaches them asks for. `told` says that its relation is named apart."""
    stop = chain.stops[at]
    noun = words_of(stop.type)
    noun, notes = plural(noun) if many else noun, []
    if at:
        step, before = chain.steps[at - 1], chain.stops[at - 1].type
        relation = schema.relations[step.relation]
        if told:
            pass
        elif before != stop.type and _past(step):
            noun = noun if chain.stops[at - 1].order else f"{_past(step)} {noun}"
        elif step.direction == 0 and re.fullmatch(r"(?i)[a-z]+(?<!s)(?<!ed)", step.relation):
            noun = plural(step.relation.lower()) if many else step.relation.lower()  # such as FRIEND
        elif step.direction == 0 or (before != stop.type and len(steps_between(schema, before, stop.type)) > 1):
            notes.append(f"by {step.relation}")
        if step.levels is not None and step.levels != relation.levels:
            levels = [spelled_level(level, relation) for level in step.levels]
            notes.append(f"{_value(relation)} {listed(levels, 'or')}")
        if step.recent:
            notes += recent_words(step.recent, words_of(relation.source))
    if stop.where:
        notes.append(str(stop.where))
    return noun + (f" ({'; '.join(notes)})" if notes else "")


def _ties(schema: Schema, path: MetaPath) -> str:
    chain = path.chain
    if not chain.tied:
        return ""
    value = _value(schema.relations[chain.steps[chain.tied[0]].relation])
    if all(len(set(levels)) == 1 for levels in chain.allowed):
        return f", with the same {value}"
    if len(chain.tied) == 2:
        pairs = list(itertools.product(*(chain.steps[at].levels or () for at in chain.tied)))
        gap = max(round(abs(first - other), 9) for first, other in chain.allowed)
        if set(chain.allowed) == {pair for pair in pairs if pair[0] != pair[1]}:
            return f", with different {value}s"
        if set(chain.allowed) == {pair for pair in pairs if round(abs(pair[0] - pair[1]), 9) <= gap}:
            return f", with {value}s at most {gap:g} apart"
    return f", with {value}s tied as in {path.short}"


def _value(relation: Relation) -> str:
    return "bin" if relation.bins is not None else "rating" if relation.feedback == "rating" else "value"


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


def _subject(owned: list[str]) -> str:
    return "whose " + "' ".join(owned) if owned else "that"
