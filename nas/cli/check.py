"""Print what ``dementia-nas check`` found."""

import json

from experiments.console import say
from experiments.corpus.loading import WARNING
from nas.cli.terminal import shown
from nas.workflows.check import Findings

FIELDS = ("id", "speaker", "label", "split", "score", "seconds", "text", "diagnosis", "age", "sex", "keep")


def show(findings: Findings, *, as_json: bool) -> None:
    """Print the findings with a last line that counts them, and then raise an ``InputError`` if there are problems.

    Args:
        findings: The result of the check.
        as_json: Whether stdout gets an object for each recording. Everything else then goes to stderr.
    """
    tell = say if as_json else print
    if as_json:
        print(json.dumps([{name: getattr(one, name) for name in FIELDS} for one in findings.recordings], indent=2))
    elif findings.recordings:
        print(shown(findings.summary), end="")
    for line in (*findings.notes, *(WARNING + warning for warning in findings.warnings)):
        tell(line)
    if findings.manifest:
        say(f"Wrote {findings.manifest}")
    counts = {"problem": len(findings.problems), "warning": len(findings.warnings)}
    if found := [f"{count} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]:
        tell(f"Found {' and '.join(found)}.")
    elif not as_json:
        print("No problems found.")
    findings.refuse()
