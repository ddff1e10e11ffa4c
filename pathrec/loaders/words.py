"""What the words in headers and file names usually mean."""

import re
import unicodedata
from collections.abc import Sequence


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


USERS = _set(
    "user customer client member visitor buyer shopper reviewer reader listener viewer player account person "
    "household student subscriber patron borrower guest kunde nutzer benutzer cliente usuario utilisateur"
)
ITEMS = _set(
    "item product movie film book article song track album artist game business restaurant recipe course video "
    "show anime listing produkt artikel producto produit"
)
BASKETS = _set("order invoice basket cart session visit playlist transaction receipt")
THINGS = _set("paper author venue drug compound gene protein disease")  # nodes that are neither
_DIRECTIONS = _set("source target from to src dst")
PEERS = _DIRECTIONS | _set("friend follower followee followed truster trustor trustee neighbour neighbor")
PARENTS = _set("parent manager supervisor report")
EDGE_ENDS = (
    ("from", "to"),
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("start", "end"),
    ("head", "tail"),
    ("subject", "object"),
    ("origin", "destination"),
    ("sender", "recipient"),
    ("sender", "receiver"),
    ("citing", "cited"),
)
SIDES = (("1", "2"), ("0", "1"), ("a", "b"), ("u", "v"), ("x", "y"))  # as in node1 and node2
PLACES_IN_EDGES = frozenset(word for pair in EDGE_ENDS for word in pair) | {"node"}
KINDS = _set("type kind label class")
RELATIONS = _set("relation relationship rel predicate metaedge")
IDS = _set("id uuid guid key code no nr number")
NAMES = _set("name title label symbol username fullname titel nom nombre")
CATEGORIES = _set(
    "category genre tag brand type kind city country state region gender occupation segment author director "
    "actor cast publisher language keyword colour color department group topic style label manufacturer"
)
RATINGS = _set("rating star score grade overall bewertung note")
VERDICTS = RATINGS | _set("like liked recommend recommended positive up upvote voted label clicked bought purchased")
AMOUNTS = _set("count play quantity qty weight playcount listen hour menge anzahl cantidad quantité")
PRICES = _set("price cost preis prix precio")
TIMES = _set("time timestamp date datetime ts at when datum")
EVENTS = _set("event action type behavior behaviour interaction activity")
PARTS = {"train": ("train", "training"), "valid": ("valid", "dev", "val", "validation"), "test": ("test", "testing")}
PLACEHOLDERS = _set("n/a na nan null none nil \\n - -- ? unknown #n/a #div/0! #value! #ref! #num! #name?")
FILLERS = _set("meta metadata data info text description plot export table list dataset basic")  # in the names of files
NODES = USERS | ITEMS | THINGS | _set("node id vertex entity")  # in headers such as node1 and node2
# After "user" in a file's name.
NO_NODES = FILLERS | (EVENTS - KINDS) | RATINGS | AMOUNTS | _set("log history sequence")
HEADERS = NODES | PEERS | PLACES_IN_EDGES | KINDS | RELATIONS | EVENTS | NAMES | CATEGORIES | BASKETS

# Kinds of id, and what they identify.
_CODES = {"sku": "product", "stockcode": "product", "asin": "product", "isbn": "book", "iid": "item", "uid": "user"}

# Kinds of event, the strongest sign of interest first, with the confidence that each gets.
_SIGNS = [
    (r"purchas|buy|bought|order|transaction|checkout|sale|rated|rating|review", 1.0),
    (r"cart|basket|wish|fav|like|save|share", 0.3),
    (r"view|click|visit|watch|play|listen|read|^pv$", 0.1),
]


def role(nouns: Sequence[str]) -> frozenset[str] | None:
    """USERS or ITEMS, if the words speak of either."""
    return next((kind for kind in (USERS, ITEMS) if not kind.isdisjoint(nouns)), None)


def role_of(node_type: str) -> frozenset[str] | None:
    return role(nouns(node_type))


def is_peer(nouns: Sequence[str]) -> bool:
    """Whether a header names a row's other node, as "friend" and "user_to" do, and "valid_to" does not."""
    return bool(nouns) and nouns[-1] in PEERS and (nouns[-1] not in _DIRECTIONS or set(nouns[:-1]) <= NODES)


def confidence(event: str) -> float:
    """How much an event of this name says that a user wants an item; 0 if it is unknown, or says the opposite."""
    if re.search(r"remov|cancel|refund|return|dislike|unlike|abandon", event.lower()):
        return 0.0
    return next((value for pattern, value in _SIGNS if re.search(pattern, event.lower())), 0.0)


def split(text: str) -> list[str]:
    """The lower-case words of "movieId", "Movie ID" or "movie_id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


def singular(word: str) -> str:
    irregular = {"movies": "movie", "people": "person", "series": "series", "news": "news", "ts": "ts"}
    if word in irregular or word.endswith(("ss", "us", "is")):
        return irregular.get(word, word)
    return re.sub(r"(?<=ss)es$|(?<=..)s$", "", re.sub(r"ies$", "y", word))


def nouns(text: str) -> list[str]:
    found = []
    spaced = re.sub(r"\bstock (?=code|no|number)", "product ", " ".join(split(text)))
    for word in (singular(word) for word in spaced.split() if not word.isdigit()):
        glued = word.endswith("id") and word[:-2] in USERS | ITEMS | PEERS | CATEGORIES
        found += [word[:-2], "id"] if glued else [_CODES[word], "id"] if word in _CODES else [word]
    return list(dict.fromkeys(found))


def type_name(words: list[str]) -> str:
    return "".join(word.capitalize() for word in words)[:60]


def relation_name(text: str) -> str:
    return "_".join(split(text)).upper()[:80]
