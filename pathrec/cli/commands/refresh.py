"""Bringing a run up to date with its data set."""

from typing import Any

import pathrec
from pathrec.cli import output
from pathrec.cli.options import RunName, Trust


def refresh(run: RunName, trust: Trust = None) -> None:
    """Bring a run to its data set's present state, without training, and say whether training would pay."""
    before = pathrec.open_run(run, trust=trust or (), stale_ok=True)
    after = before.refresh()
    changed, report = after.info.id != before.info.id, after.record["refreshed"]
    lines = [f"The run {after.name!r} is up to date with {after.info.dataset!r}."]
    if changed:
        lines = [
            f"Refreshed {after.name!r} in {report['seconds']:.1f} s.{_counted(report, 'new')}{_counted(report, 'gone')}"
        ]
        if before.info.refreshed is None and before.metrics and not before.info.job.refit:
            lines.append("It now holds the rows that its test held out too. The test's results stay.")
    if report:
        lines.append(report["drift"]["advice"])
    if report and report["drift"]["train"]:
        lines.append(f"To train it again: pathrec train --config {after.folder / 'job.toml'} --run {after.name}")
    result = {"run": after.name, "dataset": after.info.dataset, "version": after.info.data.version, "changed": changed}
    output.show(result | {"refreshed": report}, *lines)


def _counted(report: dict[str, Any], key: str) -> str:
    counts = [f"{count:,} {name[:-1] if count == 1 else name}" for name, count in report[key].items() if count]
    return f" {key.capitalize()}: {', '.join(counts)}." if counts else ""
