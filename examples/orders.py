"""Write an invented shop's order log: orders.csv and products.csv. No customer, brand or order in it is real.

python examples/orders.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

# Category, name, price, and the days that one lasts; 0 for what is bought once.
GOODS = [
    ("Coffee", "Grinder", 45, 0),
    ("Coffee", "Coffee Beans", 11, 14),
    ("Coffee", "Paper Filters", 4, 42),
    ("Coffee", "Descaler", 7, 70),
    ("Tea", "Teapot", 28, 0),
    ("Tea", "Green Tea", 6, 21),
    ("Tea", "Honey", 8, 42),
    ("Tea", "Tea Cups", 16, 0),
    ("Pets", "Cat Bed", 35, 0),
    ("Pets", "Cat Food", 14, 12),
    ("Pets", "Cat Litter", 9, 24),
    ("Pets", "Scratching Post", 55, 0),
    ("Baking", "Bread Tin", 13, 0),
    ("Baking", "Flour", 3, 18),
    ("Baking", "Yeast", 2, 36),
    ("Baking", "Bread Knife", 24, 0),
    ("Garden", "Planter", 19, 0),
    ("Garden", "Potting Soil", 7, 45),
    ("Garden", "Herb Seeds", 3, 45),
    ("Garden", "Watering Can", 15, 0),
    ("Office", "Printer", 89, 0),
    ("Office", "Printer Paper", 6, 28),
    ("Office", "Ink", 22, 56),
    ("Office", "Desk Lamp", 32, 0),
]
BRANDS = ["Alder", "Birch", "Cedar", "Hazel", "Rowan"]
CUSTOMERS, DAYS = 300, 240


def products(random):
    rows = [(f"{brand} {name}", category, brand, price) for category, name, price, _ in GOODS for brand in BRANDS]
    table = pd.DataFrame(rows, columns=["name", "category", "brand", "price"])
    table.insert(0, "product_id", [f"P{at + 1:03}" for at in range(len(table))])
    prices = table["price"] * random.uniform(0.8, 1.3, len(table))
    return table.assign(price=prices.round(2), in_stock=random.random(len(table)) < 0.9)


def needs(random):
    """One customer's (day, product). A category starts with its first good, and the others follow it in order."""
    favourite = random.integers(len(BRANDS))
    for category in random.choice(len(GOODS) // 4, random.integers(2, 5), replace=False):
        day = random.uniform(0, DAYS)
        for good in range(4 * category, 4 * category + 4):
            product = good * len(BRANDS) + (favourite if random.random() < 0.7 else random.integers(len(BRANDS)))
            lasts, due = GOODS[good][3] * random.uniform(0.8, 1.25), day
            while due < DAYS:
                yield due, product
                due += lasts * random.uniform(0.9, 1.1) or DAYS
            day += random.choice([0, 7, 14])
    for day in random.uniform(0, DAYS, 3):  # on a whim
        yield day, random.integers(len(GOODS) * len(BRANDS))


def orders(random, ids):
    """A customer orders at most twice a week, so what is needed at about the same time shares a basket."""
    rows = [(customer, day // 3.5, product) for customer in range(CUSTOMERS) for day, product in needs(random)]
    lines = pd.DataFrame(rows, columns=["customer", "slot", "product"]).drop_duplicates()
    baskets = lines[["customer", "slot"]].drop_duplicates()
    baskets["day"] = (baskets["slot"] + random.random(len(baskets))) * 3.5
    baskets["order"] = baskets["day"].rank(method="first").astype(int)
    lines = lines.merge(baskets).sort_values(["order", "product"])
    return pd.DataFrame(
        {
            "order_id": 10_000 + lines["order"],
            "customer_id": [f"C{customer + 1:03}" for customer in lines["customer"]],
            "product_id": ids[lines["product"]],
            "quantity": random.choice([1, 2, 3], len(lines), p=[0.85, 0.12, 0.03]),
            "ordered_at": (pd.Timestamp("2025-01-01") + pd.to_timedelta(lines["day"], unit="D")).dt.round("s"),
        }
    )


def main(folder):
    random = np.random.default_rng(0)
    catalogue = products(random)
    tables = {"products.csv": catalogue, "orders.csv": orders(random, catalogue["product_id"].to_numpy())}
    if taken := [name for name in tables if (folder / name).exists()]:
        sys.exit(f"{folder / taken[0]} exists. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / name, index=False)
        print(f"{folder / name}: {len(table):,} rows")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "shop"))
