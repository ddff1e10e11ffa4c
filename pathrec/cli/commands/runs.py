"""`pathrec runs`."""

import json
import shlex
import textwrap
from typing import Annotated, Any, Literal

import typer

from pathrec.cli import output
from pathrec.cli.run_options import report
from pathrec.cli.shared import Out, command, group
from pathrec.errors import InputError

app = group()


@command(app)
def runs(
    action: Annotated[Literal["list", "show", "remove"], typer.Argument(metavar="[list|show|remove]")] = "list",
    names: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm a removal.")] = False,
    out: Out = None,
) -> None:
    """List the runs, show one, or remove some."""
    from pathrec.runs.catalogue import describe_run, list_runs, remove_runs

    names = names or []
    if action == "list" and not names:
        output.show_rows(list_runs(), out, "No runs yet. Make one with: pathrec train DATASET MODEL")
    elif action == "show" and len(names) == 1:
        record = describe_run(names[0])
        output.show(record, *_readable(record))
    elif action == "remove" and names:
        if not yes:
            raise InputError(f"A removed run cannot be brought back. To remove {', '.join(names)}, add --yes.")
        remove_runs(*names)
        output.show({"removed": names}, f"Removed {', '.join(names)}.")
    else:
        raise InputError("Write one of: pathrec runs; pathrec runs show RUN; pathrec runs remove RUN... --yes")


def _readable(record: dict[str, Any]) -> list[Any]:
    from pathrec.runs.record import RunRecord

    job, done = record["job"], record["status"] == "done"
    facts = {key: record[key] for key in ("run", "status", "dataset", "model", "created")}
    facts |= {key: job[key] for key in ("split", "min_rating", "core", "seed", "refit") if job[key] is not None}
    facts["settings"] = f"\n{'':11}".join(_settings(record.get("settings", job["settings"])))
    if done:
        facts["data"] = "version {version}, {state}".format(**record["data"])
        facts["cost"] = f"{record['seconds']:.1f} s, {record['peak_memory'] / 2**20:,.0f} MiB at the peak"
        facts["versions"] = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
        facts["repeat"] = f"pathrec train --config {shlex.quote(record['folder'] + '/job.toml')}"
    if (attempt := record["attempt"] if done else record) and attempt["status"] == "dead":
        facts["resume"] = f"pathrec {'tune' if attempt['job']['tune'] else 'train'} --run {record['run']} --resume"
    lines = [f"{key:<11}{value}" for key, value in facts.items()]
    return [*lines, "", *report(RunRecord.from_json(record))] if done else lines


def _settings(settings: dict[str, Any]) -> list[str]:
    """The plain ones together, then a line for each list or table."""
    texts = {key: f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()}
    long = [texts.pop(key) for key, value in settings.items() if value and isinstance(value, list | dict)]
    return [*textwrap.wrap(" ".join(texts.values()), 100, break_long_words=False), *long]
