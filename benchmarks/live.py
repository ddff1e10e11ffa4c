"""Complete Journey's last days, replayed through the HTTP API: a frozen run, a refreshed one and a weekly one.

    python benchmarks/live.py DATA_DIR
    python benchmarks/live.py DATA_DIR --households 200 --model ease --days 8

Each day's shoppers get their lists before that day's events are posted. NDCG@10 is the mean over all these visits, with
repeated purchases as targets. The weekly run is not refreshed between its trainings. No training holds out test rows.
Then come lists for a user with a cart while events stream in, beside HOP-Rec's lists on an idle server.
"""

import argparse
import itertools
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from datasets import last_days
from measuring import Cost
from serving import Client, server

import pathrec

DATASET, RUN, K = "benchmark-live", "benchmark-live", 10
COLUMNS = {
    "household_id": "user",
    "product_id": "item",
    "quantity": "rating",
    "transaction_timestamp": "time",
    "basket_id": "basket",
}
DISCOUNTS = 1 / np.log2(np.arange(K) + 2)
BATCH, CART, EVENTS_A_SECOND = 10_000, 5, 20


def say(text: str) -> None:
    print(text, flush=True)


def load(db: pathrec.Database, given: argparse.Namespace) -> tuple[pathrec.Dataset, list[pd.DataFrame]]:
    """The data set up to the last days, and each of those days' events."""
    folder, start = given.data_dir / "data" / "complete-journey", last_days(given.data_dir, given.days)
    names = "transactions", "products", "demographics"
    lines, products, households = (pd.read_parquet(folder / f"{name}.parquet") for name in names)
    if given.households:
        lines = lines[
            lines["household_id"].isin(lines["household_id"].drop_duplicates().sample(given.households, random_state=0))
        ]
        products = products[products["product_id"].isin(lines["product_id"])]
        households = households[households["household_id"].isin(lines["household_id"])]
    later = lines["transaction_timestamp"] >= start
    with tempfile.TemporaryDirectory() as draft:
        manifest = given.manifest or pathrec.init(folder, out=Path(draft) / "shop.toml")
        tables = zip(names, (lines[~later], products, households), strict=True)
        frames = {str((folder / f"{name}.parquet").resolve()): table for name, table in tables}
        dataset = db.load(manifest, name=DATASET, frames=frames, replace=True)
    events = lines[later].rename(columns=COLUMNS)[list(COLUMNS.values())].astype({"user": str, "item": str})
    day = ((events["time"] - start) // pd.Timedelta(days=1)).clip(upper=given.days - 1)
    events["time"] = (events["time"] - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
    return dataset, [rows for _, rows in events.groupby(day)]


def train(dataset: pathrec.Dataset, model: str, run: str) -> tuple[pathrec.Run, Cost]:
    started, cpu = time.perf_counter(), time.process_time()
    trained = dataset.train(model, run=run, split="none", include_seen=True)
    return trained, Cost(time.perf_counter() - started, time.process_time() - cpu)


def ndcg(lists: pd.DataFrame, bought: "pd.Series[set[str]]") -> list[float]:
    listed = lists.groupby("user")["item"].agg(list)
    gains = [
        sum(gain for item, gain in zip(listed[user], DISCOUNTS, strict=False) if item in items)
        for user, items in bought.items()
    ]
    return [gain / DISCOUNTS[: len(items)].sum() for gain, items in zip(gains, bought, strict=True)]


def refresh(url: str, process: psutil.Process) -> Cost:
    """The whole request: reading the changes, refreshing, warming up and saving. The CPU is the server's alone."""
    before = sum(process.cpu_times()[:2])
    milliseconds = Client(url).post(f"runs/{RUN}/refresh")[1]
    return Cost(milliseconds / 1000, sum(process.cpu_times()[:2]) - before)


def replay(
    dataset: pathrec.Dataset,
    days: list[pd.DataFrame],
    served: tuple[str, psutil.Process],
    frozen: pathrec.Run,
    given: argparse.Namespace,
) -> Cost:
    """Prints a line a day, with the means so far. Gives the median cost of refreshing."""
    weekly, scores, costs, url = frozen, pd.DataFrame(), [], served[0]
    others = ["frozen"] if given.no_weekly else ["frozen", "weekly"]
    say(f"| day | lists | refreshed | {' | '.join(others)} | events | posting | refreshing |")
    for number, day in enumerate(days):
        if anew := number > 0 and number % 7 == 0 and not given.no_weekly:
            weekly, training = train(dataset, given.model, f"{RUN}-weekly")
            say(f"Trained anew in {training}.")
        bought = day[day["rating"] > 0].groupby("user")["item"].agg(set)
        bought = bought.sample(min(given.users or len(bought), len(bought)), random_state=number)
        users = list(bought.index)
        lists = Client(url).post(f"runs/{RUN}/recommend", {"users": users, "k": K, "unknown": "fallback"})[0]
        found = {run: ndcg(run.recommend(users, K, unknown="fallback"), bought) for run in {frozen, weekly}}
        today = {"refreshed": ndcg(pd.DataFrame(lists["recommendations"]), bought), "anew": anew, "user": users}
        scores = pd.concat([scores, pd.DataFrame(today | {"frozen": found[frozen], "weekly": found[weekly]})])

        rows, client = day.to_dict("records"), Client(url)
        batches = [{"dataset": DATASET, "events": rows[at : at + BATCH]} for at in range(0, len(rows), BATCH)]
        posting = sum(client.post("events", batch)[1] for batch in batches) / 1000
        costs.append(refresh(*served))
        means = " | ".join(f"{scores[arm].mean():.4f}" for arm in ["refreshed", *others])
        say(f"| {number + 1} | {len(users)} | {means} | {len(rows):,} | {posting:.2f} s | {costs[-1]} |")
    for arm in others:
        compare(scores, arm, arm)
    if scores["anew"].any():
        compare(scores[scores["anew"]], "weekly", "weekly, on its first days, when it lacks no event")
    return Cost(*np.median(costs, axis=0))


def compare(scores: pd.DataFrame, arm: str, label: str) -> None:
    """A household's visits are not independent, so the standard error is by household."""
    gain = scores["refreshed"] - scores[arm]
    error = np.linalg.norm((gain - gain.mean()).groupby(scores["user"].to_numpy()).sum()) / len(gain)
    say(
        f"NDCG@10 of {len(gain):,} lists, refreshed over {label}: {scores['refreshed'].mean() / scores[arm].mean():.3f}"
        f". Difference {gain.mean():+.4f}, standard error {error:.4f}."
    )


def idle_latency(dataset: pathrec.Dataset, users: list[str]) -> float:
    # How long HOP-Rec trains has no bearing on how fast it answers.
    dataset.train(pathrec.HopRec(walks=100_000), run=f"{RUN}-hoprec", split="none")
    with server() as (url, _):
        client = Client(url)
        while not client.get("health")[1]["ready"]:
            time.sleep(0.2)
        times = [client.timed(f"runs/{RUN}-hoprec/recommend?unknown=fallback&user={user}") for user in users]
    return float(np.percentile(times[10:], 95))


def latency_in_a_stream(url: str, day: pd.DataFrame, seconds: float) -> tuple[list[float], int, int]:
    """The lists' milliseconds, the events that were posted meanwhile, and the refreshes that followed them."""
    done = threading.Event()

    def stream() -> int:
        client, posted = Client(url), 0
        for row in itertools.cycle(day.assign(time=day["time"] + 86_400).drop(columns="basket").to_dict("records")):
            spent = client.post("events", {"dataset": DATASET, "events": [row]})[1] / 1000
            posted += 1
            if done.wait(1 / EVENTS_A_SECOND - spent):
                break
        return posted

    carts = [
        {"users": [user], "history": [{"item": item} for item in items[:CART]], "unknown": "fallback"}
        for user, items in day.groupby("user")["item"].agg(list).items()
    ]
    client, times, versions, end = Client(url), [], set(), time.monotonic() + seconds
    with ThreadPoolExecutor(1) as pool:
        posting = pool.submit(stream)
        try:
            for cart in itertools.takewhile(lambda _: time.monotonic() < end, itertools.cycle(carts)):
                answer, milliseconds = client.post(f"runs/{RUN}/recommend", cart)
                times.append(milliseconds)
                versions.add(answer["version"])
        finally:
            done.set()
    return times, posting.result(), len(versions) - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--manifest", type=Path, help="as `pathrec init` drafts it; that is done if there is none")
    parser.add_argument("--households", type=int, help="keep only a sample of them, and what they bought")
    parser.add_argument("--users", type=int, help="score at most this many of a day's shoppers")
    parser.add_argument("--days", type=int, default=28)
    parser.add_argument("--no-weekly", action="store_true", help="leave out the weekly trainings")
    parser.add_argument("--seconds", type=float, default=60, help="of streaming")
    given = parser.parse_args()
    with pathrec.connect() as db:
        started = time.perf_counter()
        dataset, days = load(db, given)
        say(f"Loaded in {time.perf_counter() - started:.0f} s: {dataset}")
        frozen, training = train(dataset, given.model, RUN)
        say(f"Trained {given.model} in {training}.")
        with server("--allow-writes") as (url, process):
            daily = replay(dataset, days, (url, process), frozen, given)
            say(f"A day's refresh, median: {daily}. Training over that: {training.over(daily)}.")
            times, posted, refreshes = latency_in_a_stream(url, days[-1], given.seconds)
            median, slow, slowest = np.percentile(times, [50, 95, 99])
            say(
                f"{len(times):,} lists with a cart, during {posted:,} events and {refreshes} refreshes: median "
                f"{median:.1f} ms, 95th percentile {slow:.1f} ms, 99th {slowest:.1f} ms. "
                f"The server holds {process.memory_info().rss / 2**20:,.0f} MiB."
            )
        idle = idle_latency(dataset, list(np.resize(days[0]["user"].unique(), 300)))
        say(f"hoprec on an idle server: 95th percentile {idle:.1f} ms. The cart's is {slow / idle:.1f} times that.")


if __name__ == "__main__":
    main()
