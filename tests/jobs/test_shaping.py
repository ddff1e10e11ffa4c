"""The rules that shape a list, against a literal version."""

import math
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pathrec
from pathrec.errors import InputError
from pathrec.models.baselines.popular import Popular
from pathrec.runs.erase import erased
from tests.graphs import as_dataset, make_graph
from tests.jobs.conftest import found_by_commands

RANDOM = np.random.default_rng(0)
ITEMS = [f"i{number:03}" for number in range(130)]
PRICE = {item: int(RANDOM.integers(1, 10)) for item in ITEMS[:-5]}
BRAND = {item: "abcdefgh"[RANDOM.integers(8)] for item in ITEMS[3:]}
# Sizes whose roots are exact, so that ties are the same in both versions.
GENRES = {item: set(RANDOM.choice(12, RANDOM.choice([0, 1, 4]), replace=False).tolist()) for item in ITEMS}
BOUGHT = sorted({(f"u{RANDOM.integers(8)}", ITEMS[RANDOM.integers(100)]) for _ in range(200)})
UNSOLD = set(ITEMS) - {item for _, item in BOUGHT}


def score(user, item):
    """Of both signs, with many ties."""
    return float((int(user[1:]) * 7 + int(item[1:]) ** 2) % 23 - 11)


class Planted(Popular):
    def fit(self, data):
        super().fit(data)
        users, items = (data.graph.nodes(kind).ids for kind in ("User", "Item"))
        self.table = np.array([[score(user, item) for item in items] for user in users])

    def scores(self, users):
        return self.table[users]

    def predict(self, users, items):
        return pathrec.Prediction(self.table[users, items])

    def explain(self, user, item):
        return [pathrec.Part("planted", self.table[user, item])]


@pytest.fixture(scope="module")
def shop():
    genres = [(genre, item) for item in ITEMS for genre in GENRES[item]]
    relations = {"BOUGHT": ("User", "Item", BOUGHT), "HOLDS": ("Genre", "Item", genres)}
    graph = make_graph(relations, nodes={"Item": ITEMS}, properties={"Item": {"price": PRICE, "brand": BRAND}})
    return graph.reordered({"Item": RANDOM.permutation(len(ITEMS))})


@pytest.fixture
def run(shop):
    return as_dataset(shop).train(Planted, split="none")


CONDITIONS = {
    "price < 4": lambda item: PRICE.get(item, 99) < 4,
    "brand in (a, b, c, d, e)": lambda item: BRAND.get(item, "z") in "abcde",
    "price >= 2": lambda item: PRICE.get(item, 0) >= 2,
}
GROUPS = {"Genre": GENRES, "HOLDS": GENRES, "brand": {item: {BRAND.get(item)} - {None} for item in ITEMS}}


def literal(user, where=None, allow=ITEMS, deny=(), boost=(), at_most=(), new_share=0, new=None, diversity=0):
    own = {item for buyer, item in BOUGHT if buyer == user}
    scores = {item: score(user, item) for item in set(allow) - {*deny, *own} if not where or CONDITIONS[where](item)}
    for condition, factor in dict(boost).items():
        for item in filter(CONDITIONS[condition], scores):
            scores[item] = scores[item] * factor if scores[item] >= 0 else scores[item] / factor
    is_new, listed = CONDITIONS[new] if new else UNSOLD.__contains__, []
    best = sorted(scores.values(), reverse=True)[:100]
    penalty = (best[0] - best[-1] or 1) * diversity / (1 - diversity)

    def value(item):
        shared = [(len(GENRES[item] & GENRES[other]), len(GENRES[item]) * len(GENRES[other])) for other in listed]
        return scores[item] - penalty * max([both / math.sqrt(size) for both, size in shared if both], default=0)

    while len(listed) < 25:
        left = sorted(scores.keys() - listed)
        for name, most in dict(at_most).items():
            counts = Counter(group for item in listed for group in GROUPS[name][item])
            left = [item for item in left if all(counts[group] < most for group in GROUPS[name][item])]
        if sum(map(is_new, listed)) + 1 <= (len(listed) + 1) * Fraction(str(new_share)):
            left = list(filter(is_new, left)) or left
        if not left:
            break
        listed.append(max(left, key=value))
    return [(rank, item, scores[item]) for rank, item in enumerate(listed, 1)]


def drawn(seed):
    random = np.random.default_rng(seed)

    def some(values, count):
        return random.choice(list(values), count, replace=False).tolist()

    rules = {
        "where": some(CONDITIONS, 1)[0],
        "allow": some(ITEMS, 50),
        "deny": some(ITEMS, 9),
        "boost": dict(zip(some(CONDITIONS, 2), some([0.25, 1.5, 3], 2), strict=True)),
        "at_most": dict(zip(some(GROUPS, random.integers(1, 3)), some([1, 2, 4], 2), strict=False)),
        "new_share": some([0.1, 0.3, 0.5, 1], 1)[0],
        "diversity": some([0.2, 0.5, 0.9], 1)[0],
    }
    rules = {key: value for key, value in rules.items() if random.random() < 0.4}
    return rules | ({"new": "price < 4"} if "new_share" in rules and seed % 2 else {})


def entries(table):
    return list(table[["rank", "item", "score"]].itertuples(index=False, name=None))


def test_lists_and_their_pages_equal_the_literal_version(run):
    for seed in range(60):
        rules, users = drawn(seed), [f"u{seed % 8}", f"u{(seed + 1) % 8}"]
        wanted, size = [literal(user, **rules) for user in users], 6 + seed % 7
        assert entries(run.recommend(users, 25, **rules)) == wanted[0] + wanted[1], rules
        for start in (0, size):
            page, shown = wanted[0][start : start + size], [item for _, item, _ in wanted[0][:start]]
            assert entries(run.recommend(users[0], size, offset=start, **rules)) == page, rules
            assert entries(run.recommend(users[0], size, after=shown, **rules)) == page, rules
    assert run.recommend("u0", offset=2**31 - 1).empty and run.recommend("u0", offset=999, diversity=0.5).empty


def test_after_goes_on_from_what_another_version_showed(shop, run):
    shown = [*as_dataset(shop).train("popular", split="none").recommend("u0", 5, at_most="brand:2")["item"], "gone"]
    rest = run.recommend("u0", 99, at_most="brand:2", after=shown)
    assert rest["rank"][0] == 7 and not set(shown) & set(rest["item"])
    assert set(Counter(BRAND[item] for item in [*shown, *rest["item"]] if item in BRAND).values()) == {2}
    unshown = run.recommend("u0", 999, deny=shown)["item"]
    assert run.recommend("u0", 999, after=shown)["item"].equals(unshown)


def test_a_boost_is_a_part_of_the_explanation(run):
    boost = {"price < 4": 3, "price >= 2": 0.5}
    listed = run.recommend("u1", 999, boost=boost, where="price <= 4")
    assert listed["score"].min() < 0 < listed["score"].max()
    for row in listed[::3].itertuples():
        why = run.explain("u1", row.item, boost=boost)
        parts = why.parts.set_index("source")["contribution"]
        assert why.score == row.score == pytest.approx(parts.sum())
        assert list(parts.index[1:]) == [f"boost {key}" for key in boost if CONDITIONS[key](row.item)]
        assert parts.get("boost price < 4", 0) >= 0 >= parts.get("boost price >= 2", 0)


def test_a_saved_run_takes_the_same_rules_as_flags(shop, cli, monkeypatch, tmp_path):
    run = found_by_commands(shop, monkeypatch).train("itemknn", split="none", run="r")
    (tmp_path / "shown.txt").write_text("i001\ni002\n")
    flags = ["--boost", "price<4:2", "--at-most", "Genre:1", "--at-most", "brand:2", "--new-share", 0.5]
    flags += ["--new", "price>6", "--diversity", 0.3, "--offset", 1, "--after", tmp_path / "shown.txt", "--json"]
    rules = {"boost": {"price<4": 2}, "at_most": {"Genre": 1, "brand": 2}, "new_share": 0.5, "new": "price>6"}
    rules |= {"diversity": 0.3, "offset": 1, "after": ["i001", "i002"]}
    for command, whom in [("recommend", "u0"), ("related", BOUGHT[9][1])]:
        shaped, plain = (getattr(run, command)(whom, **given) for given in (rules, {}))
        assert_frame_equal(pd.DataFrame(cli(command, "r", whom, *flags).json), shaped)
        assert shaped["rank"][0] == 4 and not set(shaped["item"]) <= set(plain["item"])


def test_without_neighbours_items_are_alike_by_their_users():
    rows = [(user, item) for user in "123" for item in ("a", "a-twin")] + [("4", "b"), ("5", "b"), ("6", "c")]
    run = as_dataset(make_graph({"LIKED": ("User", "Item", rows)})).train("popular", split="none")
    assert [run.recommend("6", diversity=value)["item"][1] for value in (0, 0.6)] == ["a-twin", "b"]


def test_a_rule_is_measured_beside_the_unshaped_lists(shop, cli, monkeypatch, tmp_path):
    data = found_by_commands(shop, monkeypatch)
    run = data.train("ease", split="random:0.3", run="r", settings={"penalty": 5})
    held = data.split(split="random:0.3").query("part == 'test'").groupby("user")["item"].agg(set)
    for flags, rules in [
        (["--where", "price<7"], {"where": "price<7"}),
        (["--at-most", "brand:1"], {"at_most": "brand:1"}),
    ]:
        found = cli("evaluate", "r", "-k", 8, *flags, "--json").json
        trained = replace(run, seen=run.test["trained"]).recommend(held.index, 8, **rules)
        recalls = [len(held[user] & set(items)) / len(held[user]) for user, items in trained.groupby("user")["item"]]
        assert found["metrics"]["recall@8"] == pytest.approx(np.mean(recalls))
        assert found["baselines"]["ease"] == run.evaluate(k=8).metrics != found["metrics"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"boost": "price < 4"}, "a condition and a factor"),
        ({"boost": {"price < 4": 0}}, "above 1 raises"),
        ({"boost": {"price < 4": float("nan")}}, "above 1 raises"),
        ({"boost": {"prise < 4": 2}}, "Did you mean 'price'"),
        ({"boost": ["price < 4:2"] * 21}, "at most 20"),
        ({"at_most": {"Gnere": 2}}, "Did you mean 'Genre'"),
        ({"at_most": {"User": 2}}, "no neighbour or property"),
        ({"at_most": "Genre:1.5"}, "whole number"),
        ({"new_share": 20}, "A fifth is 0.2"),
        ({"new": "price < 4"}, "--new-share"),
        ({"diversity": 1}, "below 1"),
        ({"offset": 1.5}, "whole number"),
    ],
)
def test_a_wrong_rule_is_told_why(run, rules, message):
    with pytest.raises(InputError, match=message):
        run.recommend("u0", **rules)


def test_rules_follow_a_refresh_and_a_forgotten_item():
    def data(brands, bought):
        made = [(item, brand) for brand, items in brands.items() for item in items]
        return as_dataset(make_graph({"BOUGHT": ("User", "Item", bought), "MADE": ("Item", "Brand", made)}))

    bought = [("me", "m"), *((user, item) for count, item in enumerate("dcb", 1) for user in range(count))]
    run = data({"x": "bc", "y": "dz"}, bought).train("popular", split="none", run="r")

    def listed(run):
        return ["".join(run.recommend("me", **rules)["item"]) for rules in ({"at_most": "Brand:1"}, {"new_share": 0.5})]

    assert listed(run) == ["bd", "bzcd"]
    run.refresh(data({"w": "a", "x": "b", "y": "cdz"}, bought))
    assert listed(run) == listed(pathrec.open_run("r")) == ["bca", "bacdz"]
    assert listed(erased(pathrec.open_run("r"), "Item", "c")) == ["bda", "badz"]


def test_a_run_that_kept_no_neighbours_says_how_to_get_them(run):
    with pytest.raises(InputError, match="Refresh it"):
        replace(run, neighbours={}).recommend("u0", at_most="Genre:1")
