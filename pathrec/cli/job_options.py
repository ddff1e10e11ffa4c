"""Settings and search spaces as they are typed: --set KEY=VALUE and --search KEY=SPACE."""

import json
import re
from contextlib import suppress
from typing import Any

from pathrec.cli.options import given
from pathrec.errors import InputError

_RANGE = re.compile(r"(-?[\d.]+?(?:e-?\d+)?)\.\.(-?[\d.]+(?:e-?\d+)?)(:log)?")


def _pairs(option: str, pairs: list[str] | None) -> dict[str, str]:
    found = {}
    for pair in pairs or []:
        key, equals, text = (piece.strip() for piece in pair.partition("="))
        if not key or not equals:
            raise InputError(f"Cannot read {option} {pair}. Write it as {option} KEY=VALUE.")
        found[key.replace("-", "_")] = text
    return found


def _value(text: str) -> Any:
    import tomllib  # not for `--help`

    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    return text


def parse_settings(pairs: list[str] | None, paths: list[str] | None) -> dict[str, Any]:
    return {key: _value(text) for key, text in _pairs("--set", pairs).items()} | given(paths=paths or None)


def parse_space(pairs: list[str] | None) -> dict[str, Any]:
    """`LOW..HIGH`, `LOW..HIGH:log`, or choices as `A,B` or `[A, B]`."""
    space: dict[str, Any] = {}
    for key, text in _pairs("--search", pairs).items():
        if span := _RANGE.fullmatch(text):
            space[key] = {"low": _value(span[1]), "high": _value(span[2]), "log": bool(span[3])}
        else:
            listed = _value(text)
            space[key] = listed if isinstance(listed, list) else [_value(piece.strip()) for piece in text.split(",")]
    return space
