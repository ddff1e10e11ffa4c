"""The one way that a name enters the text of a query."""

from pathrec.errors import InputError

MAX_NAME_LENGTH = 500


def quote(name: str) -> str:
    """A label, relationship type or property name, as Cypher reads it back letter for letter."""
    if not name or "\0" in name or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f"Neo4j cannot hold the name {name[:60]!r}. "
            f"Use 1 to {MAX_NAME_LENGTH} characters, none of them the null character."
        )
    # Cypher undoes \uXXXX even between backticks, so a backslash is written as its own escape.
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"
