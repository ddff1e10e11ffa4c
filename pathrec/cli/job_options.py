"""Options that are typed as pairs, such as --set KEY=VALUE and --search KEY=SPACE."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pathrec.cli.options import given
from pathrec.errors import InputError

_RANGE = re.compile(r"(-?[\d.]+?(?:e-?\d+)?)\.\.(-?[\d.]+(?:e-?\d+)?)(:log)?")


def pairs(
    flag: str, form: str, texts: list[str] | None, cut: Callable[[str, str], tuple[str, str, str]] = str.partition
) -> dict[str, str]:
    """The values of a repeated option whose `form` is such as NAME=VALUE."""
    found = {}
    for text in texts or []:
        name, equals, value = cut(text, "=")
        if not (name.strip() and equals):
            raise InputError(f"Cannot read {flag} {text}. Write it as {flag} {form}.")
        found[name] = value
    return found


def _by_setting(flag: str, texts: list[str] | None) -> dict[str, str]:
    return {key.strip().replace("-", "_"): text.strip() for key, text in pairs(flag, "KEY=VALUE", texts).items()}


def _value(text: str) -> Any:
    import tomllib  # not for `--help`

    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    return text


def parse_settings(texts: list[str] | None, paths: list[str] | None) -> dict[str, Any]:
    return {key: _value(text) for key, text in _by_setting("--set", texts).items()} | given(paths=paths or None)


def parse_space(texts: list[str] | None) -> dict[str, Any]:
    """`LOW..HIGH`, `LOW..HIGH:log`, or choices as `A,B` or `[A, B]`."""
    space: dict[str, Any] = {}
    for key, text in _by_setting("--search", texts).items():
        if span := _RANGE.fullmatch(text):
            space[key] = {"low": _value(span[1]), "high": _value(span[2]), "log": bool(span[3])}
        else:
            listed = _value(text)
            space[key] = listed if isinstance(listed, list) else [_value(piece.strip()) for piece in text.split(",")]
    return space
