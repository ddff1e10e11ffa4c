"""A tiny data set with one of everything. tests/fixtures/dump-1 is its dump by the first release."""

import numpy as np

from tests.loaders.reading import ITEM, USER, manifest, saved

IDS = ["NA", "7", "1e3", "007", "7.0"]  # in the order of the feature file


def sample():
    """Write its files to the current folder, and give the manifest."""
    ratings = (
        "user,item,stars,when,part\nann,007,2,10,train\nann,007,5,30,train\nann,007,4,20,train\nann,7,3.5,11.25,test\n"
        "bob,7,3,12,train\nbob,7.0,1,13,train\nbob,1e3,2,14,train\nbob,NA,2,15,test\n"
    )
    items = (
        'item,title,id,price,in_stock,name,genres\n007,"Léon, ""Pro""",9007199254740993,0.1,no,NaN,a|b\n'
        "7,Se7en,,,,,a\n7.0,,,,,,\n1e3,,,,,,\nNA,,,3,yes,,\n"
    )
    np.save("look.npy", np.arange(1, 6, dtype=np.float32)[:, None] * np.float32([1, 0.1]))
    near = saved("near.csv", "id,other,weight\n007,7.0,0.5\n")
    listed = {
        "file": saved("items.csv", items),
        "id": "item",
        "name": "title",
        "properties": {"id": "int", "price": "float", "in_stock": "bool", "name": "str"},
        "features": {
            "look": {"file": "look.npy", "ids": saved("ids.txt", "\n".join(IDS))},
            "near": {"graph": near, "id": "id", "neighbour": "other", "weight": "weight"},
        },
    }
    content = manifest(saved("ratings.csv", ratings), {"Item": listed}, weight="stars", time="when")
    friends = {"file": saved("friends.csv", "user,item\nbob,ann\n"), "from": USER, "to": {**ITEM, "node": "User"}}
    genres = {"file": "items.csv", "from": ITEM, "to": {"node": "Genre", "column": "genres", "split": "|"}}
    content["relations"] += [
        {"type": "FRIEND", **friends, "symmetric": True},
        {"type": "BLOCKED", **friends, "file": saved("blocked.csv", "user,item\n")},
        {"type": "IN_GENRE", **genres},
    ]
    return content
