"""Whether reasons are faithful, and what they cost, under `auto` on real data.

python benchmarks/reasons.py [ml-latest-small|ml-latest-small-ratings|complete-journey]... --data DIR [--home DIR]

For each of 200 users, the reason for their first item names some events. The user's history is then scored anew through
`predict`: whole, without those events, and without as many of their other events. A run in `--home` is used again.
"""

import argparse
import os
import time
from contextlib import nullcontext
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from ranking_data import temporary_home

import pathrec

NAMES = ["ml-latest-small", "ml-latest-small-ratings", "complete-journey"]
USERS = 200


def trained(name, given):
    if name in pathrec.list_runs()["run"].tolist():
        return pathrec.open_run(name)
    dataset, options = datasets.timed(name.removesuffix("-ratings"), given.data)
    settings = {"minutes": given.minutes, "task": "rating" if name.endswith("-ratings") else "ranking"}
    run = dataset.train("auto", settings=settings, threads=given.threads, run=name, **options)
    # The model then holds the test rows too, and so the same history as the one that events are removed from.
    return dataset.refresh(run)


def events_of(run, user):
    own = run.histories.of_user(run.users.rows([user])[0])
    relations = np.array(list(run.info.graph_schema.interactions))[own.kind]
    columns = {"item": run.items.ids[own.item], "relation": relations, "time": own.time, "rating": own.weight}
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


def drops(run, user, random):
    """What the first item's score loses without the named events, and without as many others of three kinds."""
    first = run.recommend(user, 1, why=True).iloc[0]
    why, events = run.explain(user, first["item"]), events_of(run, user)
    assert why.reason == first["reason"]
    named = events["item"].isin(why.events.query("kind == 'item' and amount > 0")["id"]).to_numpy()
    others, count = np.flatnonzero(~named), named.sum()
    if not 0 < count <= len(others):  # then there is nothing to compare, which counts as a loss
        return {"named events": count}
    items = events["item"].iloc[others].value_counts().index[: events["item"][named].nunique()]
    removed = {
        "named": np.flatnonzero(named),
        "random": random.permutation(others)[:count],
        "latest": others[-count:],
        "most frequent or first": np.flatnonzero(events["item"].isin(items)),
    }
    histories = {"whole": events} | {key: events.drop(index=rows) for key, rows in removed.items()}
    history = pd.concat([rows.assign(user=f"without {key}") for key, rows in histories.items()])
    pairs = [(f"without {key}", first["item"]) for key in histories]
    whole, *scores = run.predict(pairs, history=history.to_dict("records"))["score"]
    return {"named events": count} | {key: whole - score for key, score in zip(removed, scores, strict=True)}


def cost(run, calls):
    """The CPU time of these calls without reasons and with them, taken in turns."""
    seconds = np.zeros(2)
    for number, call in enumerate([calls[0], *calls]):
        for why in (number % 2, 1 - number % 2):
            started = time.process_time()
            run.recommend(**call, why=bool(why))
            seconds[why] += (time.process_time() - started) * (number > 0)
    without, with_reasons = 1000 * seconds / len(calls)
    return f"{without:.1f} ms without reasons, {with_reasons:.1f} ms with: {with_reasons / without:.2f} times"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--home", type=Path, help="Keeps the runs.")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--bulk", action="store_true", help="Also time all the users in one call.")
    parser.add_argument("--seed", type=int, default=0, help="Draws the users.")
    given = parser.parse_args()
    if given.home:
        os.environ["PATHREC_HOME"] = str(given.home)
    with nullcontext() if given.home else temporary_home():
        for name in given.names:
            run, random = trained(name, given), np.random.default_rng(given.seed)
            kept = [row["part"] for row in run.record["summary"][:-1] if row["kept"] and ": " not in row["part"]]
            users = random.permutation(run.users.ids[run.scorer.personal])[:USERS].tolist()
            found = pd.DataFrame([drops(run, user, random) for user in users])
            named = found.pop("named events")
            print(f"{name}, with {', '.join(kept)}: {(named > 0).sum()} of {len(users)} reasons name events")
            print(f"  {found['named'].isna().sum()} name none, or leave too few others, and count as losses")
            print(f"  without the named ones, a median of {named.median():g}: {found['named'].mean():.3f} lower")
            for key in found.columns.drop("named"):
                wins = (found["named"] > found[key]).mean()
                print(f"  without {key} others: {found[key].mean():.3f} lower; the named ones win in {wins:.1%}")
            cart = run.recommend(users[0], 3)["item"].tolist()
            print(f"  a list of 10: {cost(run, [{'users': user} for user in users])}")
            print(f"  with a cart: {cost(run, [{'users': u, 'history': dict.fromkeys(cart, 4)} for u in users[:50]])}")
            if given.bulk:
                print(f"  all {len(users)} in one call: {cost(run, [{'users': users}])}", flush=True)


if __name__ == "__main__":
    main()
