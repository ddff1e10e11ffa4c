"""A generated shop's export: events, products, customers and their friendships."""

import numpy as np
import pandas as pd


def write_shop(folder, customers=80, products=60, visits=1500):
    rng = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    skus = np.array([f"{n:05}" for n in range(products)])
    people = np.array([f"C{n}" for n in range(customers)])
    aisle = np.arange(products) % 4
    pd.DataFrame(
        {
            "SKU": skus,
            "Product Name": [f"Thing {n}, café size" for n in range(products)],
            "Category": np.array(["Toys", "Tools", "Tea", "Books"])[aisle],
            "Tags": ["|".join(rng.choice(["new", "sale", "eco", "gift"], 2, replace=False)) for _ in skus],
            "Price": rng.uniform(2, 90, products).round(2),
            "In Stock": np.where(rng.random(products) < 0.8, "TRUE", "FALSE"),
        }
    ).to_csv(folder / "products.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n")
    cities = rng.choice(["Oslo", "Lima", "Pune"], customers)
    listed = pd.DataFrame({"id": people, "name": [f"Customer {n}" for n in people], "city": cities})
    listed.to_excel(folder / "customers.xlsx", index=False)
    friends = pd.DataFrame({"customer_id": people[:-4], "friend_id": people[4:]})
    pd.concat([friends, friends.set_axis(friends.columns[::-1], axis=1)]).to_csv(folder / "friends.csv", index=False)

    who = rng.integers(customers, size=visits)
    what = rng.integers(products // 4, size=visits) * 4 + np.where(rng.random(visits) < 0.85, who, who + 1) % 4
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(120 * 86400, size=visits), unit="s")
    views = pd.DataFrame({"event_time": when, "event_type": "view", "product_id": skus[what], "user_id": people[who]})
    carts = views.iloc[: visits * 2 // 3].assign(event_type="cart")
    events = pd.concat([views, carts, carts.iloc[: visits // 2].assign(event_type="purchase")])
    events = events.sort_values("event_time", kind="stable").reset_index(drop=True)
    events.rename_axis("event_id").to_csv(folder / "events.csv")
    return events
