"""Conditions on node properties, as in `--where 'in_stock and price<50'` and `UM{year>=2000}U`."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pathrec._types import Array
from pathrec.errors import choices
from pathrec.graph_schema.scanner import COMPARISONS, WORD, Scanner, spelled_name
from pathrec.graph_schema.schema import NodeType

Value = bool | int | float | str


@dataclass(frozen=True)
class Where:
    """A comparison of a property with a value, or "and", "or" or "not" over other conditions."""

    operator: str
    parts: tuple["Where", ...] = ()
    property: str = ""
    value: Value = True

    def mask(self, properties: pd.DataFrame) -> Array:
        """The nodes that pass. As in Cypher, a comparison with a missing value is neither true nor false."""
        return self.passing(lambda comparison: (properties[comparison.property], comparison.value))

    def passing(self, operands: Callable[["Where"], tuple[pd.Series, Value]]) -> Array:
        """`mask`, given the two sides of each comparison."""
        return self._truth(operands).to_numpy(bool, na_value=False)

    def names(self) -> list[str]:
        return [name for part in self.parts for name in part.names()] if self.parts else [self.property]

    def _truth(self, operands: Callable[["Where"], tuple[pd.Series, Value]]) -> Any:
        if not self.parts:
            column, value = operands(self)
            return COMPARISONS[self.operator](column, value).astype("boolean").mask(column.isna())
        truths = [part._truth(operands) for part in self.parts]
        if self.operator == "not":
            return ~truths[0]
        return functools.reduce(operator.and_ if self.operator == "and" else operator.or_, truths)

    def __str__(self) -> str:
        if not self.parts:
            text = isinstance(self.value, str)
            value = "'" + str(self.value).replace("'", "''") + "'" if text else str(self.value).lower()
            name = f"`{self.property}`" if self.property.lower() == "not" else spelled_name(self.property)
            return f"{name}{self.operator}{value}"
        parts = [f"({part})" if part.parts else str(part) for part in self.parts]
        return f"not {parts[0]}" if self.operator == "not" else f" {self.operator} ".join(parts)


def parse_where(text: str, node_type: NodeType | None) -> Where:
    """With no node type the names are a file's columns, and each is read as the kind of value that it meets."""
    scanner = Scanner(text, "condition")
    where = read_where(scanner, node_type)
    scanner.expect(r"\Z", "'and', 'or' or the end")
    return where


def read_where(scanner: Scanner, node_type: NodeType | None, depth: int = 0) -> Where:
    alternatives = []
    while True:
        terms = [_term(scanner, node_type, depth)]
        while scanner.keyword("and"):
            terms.append(_term(scanner, node_type, depth))
        alternatives.append(_joined("and", terms))
        if not scanner.keyword("or"):
            return _joined("or", alternatives)


def _joined(word: str, parts: list[Where]) -> Where:
    return parts[0] if len(parts) == 1 else Where(word, tuple(parts))


def _term(scanner: Scanner, node_type: NodeType | None, depth: int) -> Where:
    if scanner.keyword("not"):
        return Where("not", (_term(scanner, node_type, scanner.deeper(depth)),))
    if scanner.take(r"\("):
        inner = read_where(scanner, node_type, scanner.deeper(depth))
        scanner.expect(r"\)", "a closing )")
        return inner
    name = scanner.name("the name of a property")
    if node_type and name not in node_type.properties:
        known = choices(name, node_type.properties) if node_type.properties else "List `properties` in the manifest."
        scanner.fail(f"{node_type.name} has no property {name!r}. {known}")
    kind = node_type.properties[name] if node_type else None
    if scanner.keyword("in"):
        scanner.expect(r"[(\[]", "a list, as in (1, 2)")
        values = [_value(scanner, name, kind)]
        while scanner.take(","):
            values.append(_value(scanner, name, kind))
        scanner.expect(r"[)\]]", "a comma or the end of the list")
        return _joined("or", [Where("=", (), name, value) for value in values])
    comparison = scanner.comparison()
    if comparison is None:
        if kind not in ("bool", None):
            scanner.fail(f"Compare {name} with = != < <= > or >=.")
        return Where("=", (), name)
    if kind == "bool" and comparison not in ("=", "!="):
        scanner.fail(f"{name} is true or false: compare it with = or !=.")
    return Where(comparison, (), name, _value(scanner, name, kind))


def _value(scanner: Scanner, name: str, kind: str | None) -> Value:
    if kind is None:
        is_truth = scanner.take(r"(?i)(?=(true|false)\b)") is not None
        is_number = scanner.take(r"(?=[-+]?[0-9.]+([eE][-+]?[0-9]+)?(?![\w.]))") is not None
        kind = "bool" if is_truth else "float" if is_number else "str"
    if kind == "bool":
        return scanner.expect(r"(?i)(true|false)\b", f"true or false for {name}").lower() == "true"
    if kind == "str":
        for mark in "'\"":
            if (text := scanner.quoted(mark)) is not None:
                return text
        return scanner.expect(rf"{WORD}|\w+", f"text in quotes for {name}")
    number = scanner.number()
    return scanner.fail(f"Expected a number for {name}.") if number is None else number
