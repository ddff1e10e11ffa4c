"""Publishing runs into the database, for applications to read with Cypher."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from pathrec.errors import InputError, NotFoundError, choices
from pathrec.store.connection import Connection
from pathrec.store.publications import publications, tagged
from pathrec.store.registry import DatasetRegistry

if TYPE_CHECKING:
    from pathrec.runs.run import Run

MAX_TAG = 200


class Publishing:
    _connection: Connection
    _registry: DatasetRegistry

    def publish(
        self,
        run: "Run | str | PathLike[str]",
        what: str | Sequence[str] = "recommendations",
        *,
        k: int = 10,
        where: str | None = None,
        tag: str | None = None,
        dataset: str | None = None,
        write_attached: bool = False,
    ) -> dict[str, Any]:
        """Write a run's "recommendations", "weights", "similar" items or "embeddings" beside its data set.

        They replace, in one step, all that `tag` (by default the run's name) held. Returns the `tag`, `dataset`
        and `run`, and for each part its number of `edges` and the `cypher` that reads it.
        """
        from pathrec.evaluation.metrics import cutoffs
        from pathrec.runs.publish import publish
        from pathrec.runs.run import Run, open_run

        run = run if isinstance(run, Run) else open_run(run)
        tag = run.name if tag is None else tag
        if not (0 < len(tag) <= MAX_TAG and tag.isprintable()):
            raise InputError(f"{tag[:MAX_TAG]!r} cannot be a tag. Use 1 to {MAX_TAG} printable characters.")
        dataset = dataset or run.info.dataset
        _check_consent(dataset, self._registry.attachment(dataset) is not None, write_attached)
        return publish(
            self._registry.open(dataset),
            run.current(),
            name=run.name,
            tag=tag,
            what=[what] if isinstance(what, str) else what,
            k=cutoffs([k])[0],
            where=where,
        )

    def unpublish(self, tag: "Run | str", *, dataset: str | None = None, write_attached: bool = False) -> str:
        """Remove all that is published under a tag, which by default was the run's name. Returns its data set."""
        from pathrec.store.publishing import unpublish

        tag = tag if isinstance(tag, str) else tag.name
        tags = [row for row in tagged(self._connection) if dataset in (None, row[1])]
        found = {name: attached for held, name, attached in tags if held == tag}
        if not found:
            raise NotFoundError(f"Nothing is published as {tag!r}. {choices(tag, sorted({row[0] for row in tags}))}")
        if len(found) > 1:
            raise InputError(f"{tag!r} is published in {' and '.join(sorted(found))}. Choose one with --dataset.")
        [(name, attached)] = found.items()
        _check_consent(name, attached, write_attached)
        unpublish(self._connection, name, tag)
        return name

    def published(self) -> pd.DataFrame:
        """A row for each published part: its `tag`, `dataset`, `run`, `created`, `part` and `cypher`."""
        rows = [
            (held.tag, held.dataset, held.run, held.created, *part)
            for held in publications(self._connection)
            for part in held.cypher.items()
        ]
        return pd.DataFrame(rows, columns=["tag", "dataset", "run", "created", "part", "cypher"])


def _check_consent(dataset: str, attached: bool, write_attached: bool) -> None:
    if attached and not write_attached:
        raise InputError(
            f"{dataset!r} is an attached graph, which pathrec writes to only if you say so. "
            "Add --write-attached (write_attached=True)."
        )
