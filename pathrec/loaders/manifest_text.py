"""Writing a manifest as a person would: short tables inline, and comments beside the keys."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tomli_w


@dataclass
class Section:
    keys: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)  # by key; a comment may stand for an absent key

    def set(self, key: str, value: Any, comment: str = "") -> None:
        self.keys[key] = value
        if comment:
            self.comments[key] = comment

    def select(self, where: Any) -> None:
        """Read only these rows. None keeps the condition that the section has."""
        if where is not None:
            self.set("where", where)

    def lines(self) -> list[str]:
        lines = []
        for key, value in self.keys.items():
            if value not in (None, {}):
                remark = f"  {comment(self.comments[key])}" if key in self.comments else ""
                lines.append(f"{key} = {spelled(value)}{remark}")
        return lines + [comment(text) for key, text in self.comments.items() if self.keys.get(key) in (None, {})]


def comment(text: str) -> str:
    return "# " + "".join(c if c.isprintable() else " " for c in text)


def _key(name: object) -> str:
    return str(name) if re.fullmatch("[A-Za-z0-9_-]+", str(name)) else spelled(str(name))


def spelled(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_key(k)} = {spelled(v)}" for k, v in value.items() if v is not None) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(spelled, value)) + "]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").rstrip("\n").replace("\t", "\\t")


def manifest_text(
    top: Section, nodes: Mapping[str, Section], relations: Sequence[Section], node_files: Sequence[Section] = ()
) -> str:
    blocks = [
        top.lines(),
        *([f"[nodes.{_key(name)}]", *section.lines()] for name, section in nodes.items()),
        *(["[[node_files]]", *section.lines()] for section in node_files),
        *(["[[relations]]", *section.lines()] for section in relations),
    ]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"
