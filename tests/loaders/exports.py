"""Invented exports, in the shapes that common systems write."""

import numpy as np
import pandas as pd

ROWS = 300


def _pairs(users=25, items=30):
    rng = np.random.default_rng(1)
    when = pd.Timestamp("2023-03-01") + pd.to_timedelta(rng.integers(200 * 86400, size=ROWS), unit="s")
    return rng, rng.integers(users, size=ROWS), rng.integers(items, size=ROWS), when


def _prose(rng, count):
    words = ["a", "fine", "thing", "that", "broke", "soon,", "but", "we", "liked", "it", "very", "much"]
    return [" ".join(rng.choice(words, 14)) for _ in range(count)]


def reviews(folder):
    """JSON Lines of reviews, and of products with lists."""
    rng, who, what, when = _pairs()
    pd.DataFrame(
        {
            "reviewerID": [f"A{n}X" for n in who],
            "asin": [f"{n:010}" for n in what],
            "reviewerName": [f"Reviewer {n}" for n in who],
            "helpful": [[0, int(n)] for n in rng.integers(3, size=ROWS)],
            "reviewText": _prose(rng, ROWS),
            "overall": rng.integers(1, 6, ROWS) * 1.0,
            "unixReviewTime": when.as_unit("s").astype("int64"),
        }
    ).to_json(folder / "reviews_Toys.json.gz", orient="records", lines=True)
    pd.DataFrame(
        {
            "asin": [f"{n:010}" for n in range(30)],
            "title": [f"Toy {n}" for n in range(30)],
            "categories": [["Toys", f"Aisle {n % 4}"] for n in range(30)],
            "also_bought": [[f"{(n + 1) % 30:010}", f"{(n + 7) % 30:010}"] for n in range(30)],
            "description": _prose(rng, 30),
        }
    ).to_json(folder / "meta_Toys.jsonl", orient="records", lines=True)


def books(folder):
    """Semicolons, quotes everywhere, Latin-1 and NULL."""
    rng, who, what, _ = _pairs()
    isbn = np.array([f"0{n:08}X" for n in range(30)])
    tables = {
        "BX-Book-Ratings": {"User-ID": who, "ISBN": isbn[what], "Book-Rating": rng.integers(11, size=ROWS)},
        "BX-Books": {
            "ISBN": isbn,
            "Book-Title": [f"Été à Paris {n}" for n in range(30)],
            "Book-Author": [f"Writer {n % 9}" for n in range(30)],
            "Year-Of-Publication": 1970 + np.arange(30),
        },
        "BX-Users": {"User-ID": range(25), "Age": ["NULL" if n % 3 else str(20 + n) for n in range(25)]},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", sep=";", index=False, quoting=1, encoding="latin-1")


def invoices(folder):
    """One sheet of invoice lines. Guests have no id, so that the others' became floats."""
    rng, who, what, when = _pairs()
    pd.DataFrame(
        {
            "InvoiceNo": 536000 + np.arange(ROWS) // 3,
            "StockCode": [f"{85000 + n}A" for n in what],
            "Description": [f"LANTERN NO {n}" for n in what],
            "Quantity": rng.integers(1, 50, ROWS),
            "InvoiceDate": when.strftime("%m/%d/%Y %H:%M"),
            "UnitPrice": (what + 1) * 0.25,
            "CustomerID": np.where(np.arange(ROWS) % 30, 17000.0 + who, np.nan),
            "Country": np.array(["France", "Norway"])[who % 2],
        }
    ).to_csv(folder / "Online Retail.csv", index=False)


def plays(folder):
    """Tab-separated play counts, artists and friends."""
    rng, who, what, _ = _pairs()
    counts = pd.DataFrame({"userID": who, "artistID": what, "weight": rng.integers(1, 9000, ROWS)})
    tables = {
        "user_artists": counts.drop_duplicates(["userID", "artistID"]),
        "artists": pd.DataFrame({"id": range(30), "name": [f'The "{n}" Band' for n in range(30)]}),
        "user_friends": pd.DataFrame({"userID": range(24), "friendID": range(1, 25)}),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.dat", sep="\t", index=False, quoting=3)


def clicks(folder):
    """A table in several Parquet files, with times in milliseconds."""
    rng, who, what, when = _pairs()
    events = pd.DataFrame(
        {
            "timestamp": when.as_unit("ms").astype("int64"),
            "visitorid": who,
            "event": rng.choice(["view", "addtocart", "transaction"], ROWS),
            "itemid": what,
        }
    )
    (folder / "events").mkdir(exist_ok=True)
    for part, code in enumerate(["a1f", "7bc", "e90"]):
        events.iloc[part::3].to_parquet(folder / "events" / f"part-{part:05}-{code}.parquet", index=False)


def loans(folder):
    """One workbook with three sheets, titles above the headers, and words of its own."""
    _, who, what, when = _pairs()
    sheets = {
        "Patrons": {"Card": [f"P{n:03}" for n in range(25)], "Name": [f"Patron {n}" for n in range(25)]},
        "Catalogue": {
            "Barcode": [f"B-{n}" for n in range(30)],
            "Title": [f"Volume {n}" for n in range(30)],
            "Shelf": [["Crime", "Travel", "Poetry"][n % 3] for n in range(30)],
        },
        "Loans": {
            "Borrowed on": when,
            "Branch": np.array(["North", "South"])[what % 2],
            "Card": [f"P{n:03}" for n in who],
            "Barcode": [f"B-{n}" for n in what],
        },
    }
    with pd.ExcelWriter(folder / "library.xlsx") as book:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(book, sheet_name=name, index=False, startrow=2)
            book.sheets[name]["A1"] = f"{name} of the town library"


def places(folder):
    """Reviews with ids of their own, and lists that are text."""
    rng, who, what, when = _pairs()
    pd.DataFrame(
        {
            "review_id": [f"r{n}" for n in range(ROWS)],
            "business_id": [f"b{n}" for n in what],
            "user_id": [f"u{n}" for n in who],
            "useful": rng.integers(4, size=ROWS),
            "stars": rng.integers(1, 6, ROWS),
            "date": when,
        }
    ).to_csv(folder / "review.csv", index=False)
    pd.DataFrame(
        {
            "business_id": [f"b{n}" for n in range(30)],
            "name": [f"Diner {n}" for n in range(30)],
            "stars": rng.integers(2, 11, 30) / 2,
            "is_open": rng.integers(2, size=30),
            "categories": [f"Food, Kind {n % 5}" for n in range(30)],
            "amenities": [str(["wifi", f"room {n % 3}"]) for n in range(30)],
        }
    ).to_csv(folder / "business.csv", index=False)
    friends = [f"u{(n + 1) % 25}, u{(n - 1) % 25}" if n else "None" for n in range(25)]
    pd.DataFrame({"user_id": [f"u{n}" for n in range(25)], "friends": friends}).to_csv(folder / "user.csv", index=False)


def orders(folder):
    """A database's tables, in which lines reach their customers only through orders."""
    rng, who, what, when = _pairs()
    tables = {
        "orders": {"order_id": range(100), "customer_id": who[:100], "created_at": when[:100]},
        "order_items": {"order_id": np.arange(ROWS) // 3, "product_id": what, "quantity": rng.integers(1, 4, ROWS)},
        "products": {"id": range(30), "name": [f"Part {n}" for n in range(30)], "category_id": np.arange(30) % 3},
        "categories": {"id": range(3), "name": ["Bolts", "Nuts", "Pins"]},
        "customers": {"id": range(25), "email": [f"c{n}@example.org" for n in range(25)]},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
