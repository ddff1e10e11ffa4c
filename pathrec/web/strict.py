"""Refusing what a route does not take, which FastAPI would drop without a word."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

from fastapi import Request

from pathrec.errors import InputError, choices


async def only_what_is_described(request: Request) -> None:
    """A dependency of every route: holds the request against the route's entry in the OpenAPI document."""
    methods = request.app.openapi()["paths"].values()
    operation = next(
        one for path in methods for one in path.values() if one["operationId"] == request.scope["route"].name
    )
    taken = {one["name"]: one["schema"] for one in operation.get("parameters", []) if one["in"] == "query"}
    for name, times in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in taken:
            cure = choices(name, taken) if taken else "This route takes none there."
            cure += " Use the JSON body." if "requestBody" in operation else ""
            raise InputError(f"{name[:200]!r}: there is no such parameter in the query. {cure}")
        if times > 1 and not any(kind.get("type") == "array" for kind in taken[name].get("anyOf", [taken[name]])):
            raise InputError(f"The parameter {name!r} takes one value, and is given {times} times. Give it once.")
    if body := await request.body():
        if "requestBody" not in operation:
            raise InputError(f"{request.method} on this route takes no body. Put the parameters in the query.")
        # The route's model refuses unknown keys, and whatever is not JSON.
        with suppress(json.JSONDecodeError, UnicodeDecodeError, RecursionError):
            json.loads(body, object_pairs_hook=_each_key_once, parse_int=float)


def _each_key_once(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        ((name, times),) = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"The key {name[:200]!r} is given {times} times in one JSON object. Give it once.")
