"""Erasing a node from all that this home keeps of runs: finished, unfinished, damaged or being trained."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pathrec._files import home, replacing, shell_history
from pathrec.errors import InputError, NotFoundError, PathrecError
from pathrec.models.registry import BUILT_IN
from pathrec.runs import tombstones
from pathrec.runs.checkpoint import ATTEMPT, CHECKPOINT, is_live, read_attempt
from pathrec.runs.erase import erased
from pathrec.runs.files import DAMAGE, DamagedRun, data_files, origin, read_names, rewrite_run
from pathrec.runs.run import Run
from pathrec.runs.storage import changing_runs, clear_work, present, run_folder, run_names, work_folder
from pathrec.runs.tombstones import Tombstone, same_server


@dataclass
class _Outcome:
    runs: list[str] = field(default_factory=list)  # that held the node
    training: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    @contextmanager
    def trying(self, what: str, cure: str) -> Iterator[None]:
        """One failure must not keep the node in all the rest."""
        try:
            yield
        except (PathrecError, MemoryError, IndexError, *DAMAGE) as error:
            self.failed.append(what)
            self.notes.append(f"{what!r} may still hold it. {str(error).rstrip('.')}. {cure}")


def find_in_runs(dataset: str, wanted: str, node_type: str | None, *, server: str | None) -> tuple[str, str] | None:
    """The type and id of the node with this id, or else this exact name. Without a type, only users are looked for."""
    named = set()
    for name in run_names():
        with suppress(InputError, *DAMAGE):
            if (place := present(run_folder(name))) and _is_of(origin(place), dataset, server):
                ends = read_names(place)
                for kind, names in [end for end in ends if end[0] == (node_type or ends[0][0])]:
                    if wanted in names:
                        return kind, wanted
                    named |= {(kind, id) for id, known_as in names.items() if known_as == wanted}
    if len(named) > 1:
        raise InputError(
            f"{wanted!r} fits several nodes: {', '.join(repr(id) for _, id in sorted(named))}. Give an id."
        )
    return next(iter(named), None)


def warn_trainings(dataset: str, node_type: str, id: str, *, server: str | None) -> None:
    """Call before the database changes, so that a training which meets the change knows to start again."""
    with suppress(OSError), changing_runs():  # `forget_in_runs` reports a home that cannot be written
        tombstones.add(Tombstone.of(dataset, server, node_type, id))


def forget_in_runs(dataset: str, node_type: str, id: str, *, name: str | None, server: str | None) -> dict[str, Any]:
    """Idempotent. Gives the `runs` that held the node, those in `training`, what `failed`, and `notes` for the user."""
    outcome, names = _Outcome(), {name} if name else set[str]()
    again = "Mend that, and forget it again."
    with outcome.trying(str(home() / "runs"), again), changing_runs():
        for run in run_names():
            with outcome.trying(run, f"Forget it again once that is mended, or: pathrec runs remove {run}"):
                _clear_unfinished(run, dataset, server, outcome)
                names |= _erase_finished(run, dataset, server, node_type, id, outcome)
        # Last: whoever takes a mark after this reads runs that are clean.
        tombstones.add(Tombstone.of(dataset, server, node_type, id))
    with outcome.trying(str(shell_history()), again):
        _clear_history(id, names)
    return asdict(outcome)


def _is_of(found: tuple[str, str | None], dataset: str, server: str | None) -> bool:
    return found[0] == dataset and same_server(found[1], server)


def _clear_unfinished(name: str, dataset: str, server: str | None, outcome: _Outcome) -> None:
    """A checkpoint names no rows, so it goes whole. So does whatever a killed save left."""
    if not work_folder(run_folder(name)).exists():
        return
    try:
        attempt = read_attempt(name)
        ours = attempt is None or _is_of((attempt["job"]["dataset"], attempt.get("server")), dataset, server)
    except DAMAGE:
        attempt, ours = None, True
    if ours and attempt and is_live(name):
        outcome.training.append(name)
    elif ours and (work_folder(run_folder(name)) / CHECKPOINT).exists():
        outcome.notes.append(f"The checkpoint of the unfinished run {name!r} is deleted, so it must start again.")
    clear_work(run_folder(name), keep=[ATTEMPT] if ours else [ATTEMPT, CHECKPOINT])


def _erase_finished(name: str, dataset: str, server: str | None, kind: str, id: str, outcome: _Outcome) -> set[str]:
    """Gives the names that the run had for the node."""
    folder = run_folder(name)
    with suppress(DamagedRun):
        if origin(folder)[0] != dataset:
            return set()
    try:
        ends = read_names(folder)
    except DAMAGE:
        ends = []
    names = {nodes[id] for node_type, nodes in ends if node_type == kind and id in nodes}
    if not (names if ends else data_files(folder)):
        return set()
    if not same_server(origin(folder)[1], server):
        outcome.notes.append(f"The run {name!r} has that id too, but is of another database's {dataset!r}. It stays.")
        return set()
    if run := _readable(folder, with_tested=True) or _readable(folder, with_tested=False):
        rewrite_run(erased(run, kind, id))
        if run.info.model not in BUILT_IN:
            outcome.notes.append(
                f"The run {name!r} has a model of your own. Whatever in its state has an entry for each {kind} has "
                "lost this one's. If it keeps such values in another form, train it again."
            )
    else:
        for file in data_files(folder):
            file.unlink()
        outcome.notes.append(f"The run {name!r} is damaged, so all its data is deleted. Its job.toml trains it again.")
    outcome.runs.append(name)
    if ends and ends[1][0] == kind:  # items' neighbours are cached by content, under no data set's name
        shutil.rmtree(home() / "neighbours", ignore_errors=True)
    return names


def _readable(folder: Path, with_tested: bool) -> Run | None:
    """None only for lasting damage. A refusal of the system's may pass, and must not cost the run."""
    try:
        run = Run.read(folder, with_tested=with_tested)
        return (
            replace(run, trained=Run.read(folder, with_tested=with_tested, trained=True)) if run.info.refreshed else run
        )
    except (DamagedRun, NotFoundError) as error:
        if isinstance(error.__cause__, OSError) and not isinstance(error.__cause__, FileNotFoundError):
            raise error.__cause__ from None
        return None


def _clear_history(id: str, names: set[str]) -> None:
    """Drop the shell's lines that hold the id or a word of a name, since it finds nodes by parts of names."""
    if not (file := shell_history()).exists():
        return
    words = {id, *names, *(word for name in names - {id} for word in re.findall(r"\w{3,}", name))}
    mention = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)", re.IGNORECASE)
    # An entry is a line with its time, and then the typed lines, each after a plus.
    entries = re.split(r"(?=\n# )", file.read_bytes().decode(errors="replace"))
    with replacing(file) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes("".join(e for e in entries if not mention.search(e.partition("\n+")[2])).encode())
