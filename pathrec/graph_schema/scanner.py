"""Reading paths and conditions piece by piece, with errors that point at the place."""

import math
import operator
import re
from typing import NoReturn

from pathrec.errors import InputError

MAX_CHARACTERS = 2000
MAX_NESTING = 20
COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
WORD = r"[^\W\d]\w*"
_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


class Scanner:
    def __init__(self, text: str, what: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"The {what} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
        # Bytes of another encoding reach Python as lone surrogates, which neither Arrow nor Neo4j takes.
        if re.search("[\ud800-\udfff]", text):
            raise InputError(f"The {what} {text!r} holds bytes that are not UTF-8. Check the terminal's encoding.")
        self.text, self.what = text, what
        self.at = 0
        self.last = 0  # where the piece most recently looked for begins

    def take(self, pattern: str) -> str | None:
        """The next piece if it matches, after any spaces."""
        self.last = len(self.text) - len(self.text[self.at :].lstrip())
        found = re.compile(pattern).match(self.text, self.last)
        if found is None:
            return None
        self.at = found.end()
        return found.group()

    def expect(self, pattern: str, wanted: str) -> str:
        found = self.take(pattern)
        return self.fail(f"Expected {wanted}.") if found is None else found

    def keyword(self, word: str) -> bool:
        return self.take(rf"(?i){word}\b") is not None

    def quoted(self, mark: str = "`") -> str | None:
        """Text between two marks, in which a doubled mark stands for itself."""
        found = self.take(f"{mark}(?:[^{mark}]|{mark}{mark})*{mark}")
        if found is None and self.take(mark):
            self.fail(f"This {mark} is never closed.")
        return found and found[1:-1].replace(mark * 2, mark)

    def name(self, wanted: str) -> str:
        return self.quoted() or self.expect(WORD, wanted)

    def number(self) -> int | float | None:
        found = self.take(_NUMBER)
        if found is None:
            return None
        if not math.isfinite(float(found)):
            self.fail("This number is too large.")
        return int(found) if found.lstrip("+-").isdigit() and abs(int(found)) < 2**63 else float(found)

    def comparison(self) -> str | None:
        found = self.take("<=|>=|!=|<>|==|=|<|>")
        return found and {"==": "=", "<>": "!="}.get(found, found)

    def deeper(self, depth: int) -> int:
        return depth + 1 if depth < MAX_NESTING else self.fail(f"More than {MAX_NESTING} levels of nesting.")

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        place = self.last if at is None else at
        raise InputError(f"Cannot use this {self.what}:\n  {self.text}\n  {' ' * place}^\n{problem}")


def spelled_name(name: str) -> str:
    return name if re.fullmatch(WORD, name) else "`" + name.replace("`", "``") + "`"


def spelled_number(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
