"""Meta paths in words, such as "users whose rated movies share a genre"."""

import itertools
import re

from pathrec.graph_schema.english import listed, one, plural, predicate, verb_of, words_of
from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.path import Chain, MetaPath, Step
from pathrec.graph_schema.schema import Relation, Schema
from pathrec.graph_schema.spelling import steps_between
from pathrec.graph_schema.timing import order_words, recent_words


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


def _subject(owned: list[str]) -> str:
    return "whose " + "' ".join(owned) if owned else "that"
