"""How often a name typed with a seeded slip is among the first five found, and the CPU time at a million names.

python benchmarks/search.py DATA_DIR    # holds data/ml-latest-small and data/hetionet-partial
"""

import argparse
import random
import re
import string
import time
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from pathrec.graph_schema.lookup import matches
from pathrec.graph_schema.nodes import Nodes


def spoken(name):
    """As a person says it: no year or other titles, and the article first."""
    return re.sub(r"^(.*), (The|An?|L[aeo]s?|El|Il|Der|Die|Das)$", r"\2 \1", name.split(" (")[0]).lower()


def unaccented(text):
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def misspelt(text, rng):
    """One letter is dropped, doubled, replaced or swapped with the next."""
    places = [at for at in range(len(text) - 1) if text[at : at + 2].isalpha() and text[at] != text[at + 1]]
    if len(places) < 3:
        return None
    at = rng.choice(places)
    one, other = text[at : at + 2]
    wrong = rng.choice(string.ascii_lowercase.replace(one, ""))
    return text[:at] + rng.choice([other, one + one + other, wrong + other, other + one]) + text[at + 2 :]


def joined(text):
    return re.sub(r"\W", "", text) if " " in text else None


def shortened(text):
    return " ".join(text.split()[:3]) if len(text.split()) > 3 else None


# Each gives what is typed for a spoken name, or None if it does not apply.
SLIPS = {
    "misspelt": misspelt,
    "misspelt twice": lambda text, rng: len(text) > 9 and misspelt(misspelt(text, rng) or "", rng),
    "joined": lambda text, rng: joined(text),
    "joined and misspelt": lambda text, rng: misspelt(joined(text) or "", rng),
    "unaccented": lambda text, rng: unaccented(text) != text and unaccented(text),
    "article first": lambda text, rng: text.startswith("the ") and text,
    "a number": lambda text, rng: text.isdigit() and text,
    "first three words, misspelt": lambda text, rng: misspelt(shortened(text) or "", rng),
}


def nodes_of(ids, names):
    return Nodes("Node", np.array(list(map(str, ids)), object), np.array(list(names), object))


def measure(title, nodes, most, seed, intended=None):
    print(f"\n{f'{title}, {len(nodes):,} names':44}{'asked':>6}{'first':>8}{'in five':>9}{'ms':>6}{'p95':>6}")
    for kind, slip in SLIPS.items():
        rng, ranks, times = random.Random(seed), [], []
        for row in rng.sample(range(intended or len(nodes)), intended or len(nodes)):
            if len(ranks) < most and (typed := slip(spoken(nodes.names[row]), rng)):
                started = time.process_time()
                found = matches(nodes, typed, 5)["id"].tolist()
                times.append(1000 * (time.process_time() - started))
                ranks.append([*found, *[None] * 5, nodes.ids[row]].index(nodes.ids[row]))
        if ranks:
            shares = f"{np.mean(np.equal(ranks, 0)):8.1%}{np.mean(np.less(ranks, 5)):9.1%}"
            print(f"{kind:44}{len(ranks):6}{shares}{np.median(times):6.0f}{np.percentile(times, 95):6.0f}")


def million(real, seed):
    """The real titles, among others drawn from their words, with the same lengths. None repeats a real one."""
    rng, titles = random.Random(seed), [spoken(name).split() for name in real]
    words = [word for title in titles for word in title]
    names, taken = list(real), set(map(spoken, real))
    while len(names) < 10**6:
        if (title := " ".join(rng.choices(words, k=len(rng.choice(titles))))) not in taken:
            names.append(f"{title.title()} ({rng.randrange(1920, 2020)})")
    return nodes_of(range(10**6), names)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--slips", type=int, default=200, help="of each kind; a tenth of them at a million names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--on", nargs="+", default=["movies", "hetionet", "million"])
    given = parser.parse_args()
    movies = pd.read_csv(given.data_dir / "data/ml-latest-small/movies.csv")
    if "movies" in given.on:
        measure("ml-latest-small", nodes_of(movies["movieId"], movies["title"]), given.slips, given.seed)
    if "hetionet" in given.on:
        table = pd.read_csv(given.data_dir / "data/hetionet-partial/nodes.tsv.gz", sep="\t", keep_default_na=False)
        for kind in ["Compound", "Side Effect", "Biological Process"]:
            rows = table[table["kind"] == kind]
            measure(f"Hetionet's {kind}", nodes_of(rows["id"], rows["name"]), given.slips, given.seed)
    if "million" in given.on:
        nodes, process = million(movies["title"].tolist(), given.seed), psutil.Process()
        started, before = time.process_time(), process.memory_info().rss
        matches(nodes, "toy stroy", 5)
        grown = (process.memory_info().rss - before) / 2**20
        print(f"\nThe first search builds the index: {time.process_time() - started:.1f} s and {grown:.0f} MB.")
        measure("Titles among made-up ones", nodes, given.slips // 10, given.seed, len(movies))


if __name__ == "__main__":
    main()
