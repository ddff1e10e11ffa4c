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
from datasets import last_days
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
    if DATASET in set(db.datasets()["name"]):
        db.drop(DATASET)
    with tempfile.TemporaryDirectory() as draft:
        manifest = given.manifest or pathrec.init(folder, out=Path(draft) / "shop.toml")
        tables = zip(names, (lines[~later], products, households), strict=True)
        frames = {str((folder / f"{name}.parquet").resolve()): table for name, table in tables}
        dataset = db.load(manifest, name=DATASET, frames=frames)
    events = lines[later].rename(columns=COLUMNS)[list(COLUMNS.values())].astype({"user": str, "item": str})
    day = ((events["time"] - start) // pd.Timedelta(days=1)).clip(upper=given.days - 1)
    events["time"] = (events["time"] - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
    return dataset, [rows for _, rows in events.groupby(day)]


def train(dataset: pathrec.Dataset, model: str, run: str) -> tuple[pathrec.Run, float]:
    started = time.perf_counter()
    trained = dataset.train(model, run=run, split="none", include_seen=True)
    return trained, time.perf_counter() - started


def ndcg(lists: pd.DataFrame, bought: "pd.Series[set[str]]") -> list[float]:
    listed = lists.groupby("user")["item"].agg(list)
    gains = [
        sum(gain for item, gain in zip(listed[user], DISCOUNTS, strict=False) if item in items)
        for user, items in bought.items()
    ]
    return [gain / DISCOUNTS[: len(items)].sum() for gain, items in zip(gains, bought, strict=True)]


def replay(
    dataset: pathrec.Dataset, days: list[pd.DataFrame], url: str, frozen: pathrec.Run, given: argparse.Namespace
) -> pd.DataFrame:
    """Prints a line a day, with the means so far. Gives each day's seconds of refreshing."""
    weekly, scores, seconds = frozen, {"frozen": [], "refreshed": [], "weekly": []}, []
    say("| day | lists | frozen | refreshed | weekly | events | posting | refreshing | with saving |")
    for number, day in enumerate(days):
        if number and number % 7 == 0 and not given.no_weekly:
            weekly, training = train(dataset, given.model, f"{RUN}-weekly")
            say(f"Trained anew in {training:.1f} s.")
        bought = day[day["rating"] > 0].groupby("user")["item"].agg(set)
        bought = bought.sample(min(given.users or len(bought), len(bought)), random_state=number)
        users, client = list(bought.index), Client(url)
        served = client.post(f"runs/{RUN}/recommend", {"users": users, "k": K, "unknown": "fallback"})[0]
        scores["refreshed"] += ndcg(pd.DataFrame(served["recommendations"]), bought)
        found = {run: ndcg(run.recommend(users, K, unknown="fallback"), bought) for run in {frozen, weekly}}
        scores["frozen"] += found[frozen]
        scores["weekly"] += found[weekly]

        rows, client = day.to_dict("records"), Client(url)
        batches = [{"dataset": DATASET, "events": rows[at : at + BATCH]} for at in range(0, len(rows), BATCH)]
        posting = sum(client.post("events", batch)[1] for batch in batches) / 1000
        refreshed, whole = client.post(f"runs/{RUN}/refresh")
        seconds.append({"refreshing": refreshed["refreshed"]["seconds"], "with saving": whole / 1000})
        means = " | ".join(
            "-" if arm == "weekly" and given.no_weekly else f"{np.mean(own):.4f}" for arm, own in scores.items()
        )
        times = " | ".join(f"{one:.2f} s" for one in (posting, *seconds[-1].values()))
        say(f"| {number + 1} | {len(users)} | {means} | {len(rows):,} | {times} |")
    for arm in ["frozen"] if given.no_weekly else ["frozen", "weekly"]:
        gain = np.subtract(scores["refreshed"], scores[arm])
        ratio, error = np.mean(scores["refreshed"]) / np.mean(scores[arm]), gain.std() / len(gain) ** 0.5
        say(f"NDCG@10, refreshed over {arm}: {ratio:.3f}. Difference {gain.mean():+.4f}, standard error {error:.4f}.")
    return pd.DataFrame(seconds)


def idle_latency(dataset: pathrec.Dataset, users: list[str]) -> float:
    # How long HOP-Rec trains has no bearing on how fast it answers.
    dataset.train(pathrec.HopRec(walks=100_000), run=RUN, split="none")
    with server() as (url, _):
        client = Client(url)
        while not client.get("health")[1]["ready"]:
            time.sleep(0.2)
        times = [client.timed(f"runs/{RUN}/recommend?unknown=fallback&user={user}") for user in users]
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
        idle = idle_latency(dataset, list(np.resize(days[0]["user"].unique(), 300)))
        say(f"hoprec on an idle server: {idle:.1f} ms at the 95th percentile.")
        frozen, training = train(dataset, given.model, RUN)
        say(f"Trained {given.model} in {training:.1f} s.")
        with server("--allow-writes") as (url, process):
            for name, median in replay(dataset, days, url, frozen, given).median().items():
                say(f"A day's {name}, median: {median:.2f} s, which is 1/{training / median:.1f} of training.")
            times, posted, refreshes = latency_in_a_stream(url, days[-1], given.seconds)
            median, slow, slowest = np.percentile(times, [50, 95, 99])
            say(
                f"{len(times):,} lists with a cart, during {posted:,} events and {refreshes} refreshes: median "
                f"{median:.1f} ms, 99th percentile {slowest:.1f} ms, 95th {slow:.1f} ms, which is {slow / idle:.1f} "
                f"times hoprec's. The server holds {process.memory_info().rss / 2**20:,.0f} MiB."
            )


if __name__ == "__main__":
    main()
