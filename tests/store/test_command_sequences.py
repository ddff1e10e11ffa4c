"""Random commands on random graphs, against a model that keeps every row in a list."""

import random
from collections import defaultdict
from itertools import count

import pandas as pd
import pytest

import pathrec
from tests.store.comparing import edges, nodes

KINDS = [(rule, timed) for timed in (False, True) for rule in ("latest", "mean", "sum", "count")]
HEADERS = {"Item": ["item", "name", "price"], "R": ["a", "b", "w", "t"], "F": ["a", "b", "w", "t"]}


def end(node, column, **more):
    return {"node": node, "column": column, **more}


class Model:
    """Users and items have the same ids. `batches` are the files that the data set should hold."""

    def __init__(self, seed):
        self.draw, self.serial = random.Random(seed), count(1)
        self.kinds = {"R": KINDS[seed % 8], "F": KINDS[(3 * seed + 5) % 8]}
        self.batches, self.forgotten, self.cut, self.items = [], set(), None, 0

    def manifest(self):
        def relation(name, target, **more):
            rule, timed = self.kinds[name]
            keys = {"weight": "w", "empty_weight": "keep", "repeats": rule, "columns": [], **more}
            keys |= {"time": "t", "time_format": "seconds"} if timed else {}
            return {"type": name, "file": "absent-" + name, "from": end("User", "a"), "to": target, **keys}

        item = {"file": "items", "id": "item", "name": "name", "properties": {"price": "float"}}
        bands = {"type": "B", "file": "items", "from": end("Item", "item"), "to": end("Band", "price", bins=2)}
        relations = [relation("R", end("Item", "b", unlisted="skip")), relation("F", end("User", "b"), symmetric=True)]
        return {"name": "test", "nodes": {"Item": item}, "relations": [*relations, bands]}

    def batch(self):
        draw, self.items = self.draw, self.items + 2

        def rows(targets):
            # Times differ between batches, but are in no order. A row may be repeated within its batch.
            made = [
                (str(draw.randrange(4)), draw.choice(targets), draw.choice([1, 2, 8, None]), self.moment())
                for _ in range(draw.randint(4, 7))
            ]
            return made + draw.sample(made, draw.randrange(3))

        ids = [str(at) for at in range(self.items)]
        items = [(id, draw.choice(["", f"n{self.moment()}"]), draw.randint(1, 30)) for id in (ids[0], *ids[-2:])]
        listed = [("9", "0", 4, self.moment())]  # so that every batch has a usable row, and friends of one way only
        return {"Item": items, "R": rows([*ids, "unlisted"]) + listed, "F": rows(list("0123")) + listed}

    def moment(self):
        return self.draw.randrange(50) * 1000 + next(self.serial)

    def rows(self, part, batches):
        rows = [row for batch in batches for row in batch[part]]
        ends = slice(2 if part == "F" else 1 if part == "R" else 0)
        return [row for row in rows if row[1] != "unlisted" and not self.forgotten & set(row[ends])]

    def events(self, part, batches):
        by_pair = defaultdict(list)
        for a, b, weight, time in self.rows(part, batches):
            by_pair[tuple(sorted((a, b))) if part == "F" else (a, b)].append((weight, time))
        return by_pair

    def edges(self, part):
        (rule, timed), merged = self.kinds[part], []
        for pair, events in sorted(self.events(part, self.batches).items()):
            last = sorted(events, key=lambda event: event[1])[-1] if timed else events[-1]
            known = [weight for weight, _ in events if weight is not None]
            totals = {"sum": sum(known), "mean": sum(known) / len(known)} if known else {}
            weight = {"latest": last[0], "count": len(events), **totals}.get(rule)
            merged.append((*pair, weight, *([last[1]] if timed else [])))
        return merged

    def fit_cut(self):
        prices = sorted(row[2] for row in self.rows("Item", self.batches))
        self.cut = prices[len(prices) // 2]

    def check(self, dataset):
        for part in "RF":
            found = [tuple(None if pd.isna(value) else value for value in edge) for edge in edges(dataset, part)]
            assert found == self.edges(part)
        items = {}
        for id, name, price in self.rows("Item", self.batches):
            items[id] = (name or items.get(id, [id])[0], price)
        assert nodes(dataset) == items
        signs = {(id, "<" if price < self.cut else ">=") for id, _, price in self.rows("Item", self.batches)}
        assert edges(dataset, "B") == sorted((id, f"{sign}{self.cut}") for id, sign in signs)
        assert not self.forgotten & set(nodes(dataset, "User"))


def frames(batches, parts=HEADERS):
    return {part: pd.DataFrame([row for b in batches for row in b[part]], columns=HEADERS[part]) for part in parts}


@pytest.mark.parametrize("seed", [0, 3, 4, 7])  # between their two relations, these have all of KINDS
def test_no_command_loses_data_and_none_does_more_when_repeated(db, seed):
    model = Model(seed)
    draw, manifest, appended = model.draw, model.manifest(), []

    def twice(**options):
        version = db.load(manifest, **options).version
        repeated = db.load(manifest, **options)
        assert repeated.version == version and not repeated.report.changed

    def append():
        model.batches.append(batch := model.batch())
        appended.append(batch)
        twice(frames=frames([batch]), append=True)

    def retry():
        # Rows that only set a value set it again, so they are not retried after later ones.
        parts = [part for part in "RF" if model.kinds[part] != ("latest", False)]
        given = frames([draw.choice(appended)], parts)
        given = {part: rows.sample(frac=1, random_state=seed).iloc[:, ::-1] for part, rows in given.items()}
        assert not db.load(manifest, frames=given, append=True).report.changed

    def grow():
        model.batches.append(model.batch())
        model.fit_cut()
        twice(frames=frames(model.batches))

    def load_part():
        with pytest.raises(pathrec.InputError, match="--replace"):
            db.load(manifest, frames=frames(model.batches[:1]))

    def replace():
        model.batches = [model.batch()]
        model.batches[0]["Item"] += [(str(at), "", at) for at in range(model.items)]
        appended[:] = model.batches
        model.fit_cut()
        twice(frames=frames(model.batches), replace=True)

    def forget():
        user = draw.choice(sorted(set(nodes(db.dataset("test"), "User")) - {"9", "0"}))
        model.forgotten.add(user)
        db.forget("test", user)
        with pytest.raises(pathrec.NotFoundError):
            db.forget("test", user)

    commands = [replace, append, *draw.sample([append, retry, retry, grow, load_part, forget], 6), replace]
    for command in commands:
        command()
        model.check(db.dataset("test"))
