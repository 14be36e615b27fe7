"""The integrity of study.journal, the file to which Optuna appends a line of JSON for each event of a search.

Each line carries its place in the file and a checksum. Lines without them, as version 0.2 and optuna-dashboard write,
are checked against what a finished trial must have, and against trials.csv. Loads without optuna.
"""

import csv
import json
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from experiments.checksums import Checksums
from experiments.runs import paths
from search_spaces.errors import InputError

STUDY = "search"  # the name of the one study in a journal
CREATE_TRIAL = 4  # Optuna's code for the event
FINISHED = {1: "COMPLETE", 2: "PRUNED", 3: "FAIL"}  # Optuna's codes for the states

Event = dict[str, Any]


def sealed(event: Event, offset: int) -> Event:
    """Return ``event`` with a checksum of its content and of the ``offset`` in bytes at which it is appended."""
    return event | {"checksum": zlib.crc32(json.dumps([offset, event]).encode())}


def damaged_journal(search: Path, cause: object) -> InputError:
    """Return the error for the journal in the folder ``search``, which is damaged as ``cause`` says."""
    return InputError(
        f"{search / paths.JOURNAL}: the file is damaged: {cause}. "
        "Restore it from a backup, or move its folder away to search again from the start."
    )


def check_journal(search: Path) -> None:
    """Raise an error if the journal in the folder ``search`` is damaged, or has lost a trial that had finished."""
    rows = _listed_trials(search / paths.TRIALS_TABLE)  # read first, because a running search writes it last
    path = search / paths.JOURNAL
    try:
        trials = _finished_trials(_events(path.read_bytes() if path.exists() else b""))
        for number, trial in trials.items():
            if not trial["sealed"] and ("settings" not in trial or ("summary" in trial) != ("cells" in trial)):
                raise ValueError(f"a part of trial {number} is missing")
        for row in rows:
            if (number := int(row["number"])) not in trials:
                raise ValueError(f"trial {number} has finished, as {paths.TRIALS_TABLE} shows, but is missing")
            if not trials[number]["sealed"] and not _agrees(trials[number], row):
                raise ValueError(f"it disagrees with {paths.TRIALS_TABLE} on trial {number}")
    except ValueError as error:
        raise damaged_journal(search, error) from None
    except KeyError, TypeError, IndexError:
        raise damaged_journal(search, "an event is not as Optuna writes it") from None


def _agrees(trial: dict[str, Any], row: dict[str, str]) -> bool:
    stored = {key: trial[key] for key in ("state", "valid_loss")} | trial["settings"]
    return all(value is None or row.get(key) == str(value) for key, value in stored.items())


def _events(content: bytes) -> list[Event]:
    """Return the events in a journal. A last line that a kill cut short is not yet one."""
    events, offset = [], 0
    for number, line in enumerate(content.split(b"\n")[:-1], 1):
        try:
            event = dict(json.loads(line))
        except ValueError, TypeError:
            raise ValueError(f"line {number} cannot be read") from None
        if (checksum := event.pop("checksum", None)) not in (None, sealed(event, offset)["checksum"]):
            raise ValueError(f"line {number} has changed, or a line before it is missing")
        events.append(event | {"sealed": checksum is not None})
        offset += len(line) + 1
    if events and events[0].get("study_name") != STUDY:
        raise ValueError("its first line does not create the study")
    return events


def _finished_trials(events: list[Event]) -> dict[int, dict[str, Any]]:
    """Return the state, the loss and the user attributes of each finished trial, and whether it has checksums."""
    trials, created = defaultdict[int, dict[str, Any]](dict), 0
    for event in events:
        created += event["op_code"] == CREATE_TRIAL
        if (number := event.get("trial_id")) is None:
            continue
        if number >= created:
            raise ValueError(f"the start of trial {number} is missing")
        if "state" not in (trial := trials[number]):  # Optuna ignores whatever follows a trial's end
            trial |= event.get("user_attr", {})
            if event.get("state") in FINISHED:
                trial |= {"state": FINISHED[event["state"]], "valid_loss": (event["values"] or [None])[0]}
                trial["sealed"] = event["sealed"]
    return {number: trial for number, trial in trials.items() if "state" in trial}


def _listed_trials(table: Path) -> list[dict[str, str]]:
    """Return the rows of trials.csv, or none if it is missing or damaged: the journal will rebuild it."""
    try:
        if (checksums := Checksums.covering(table)) and checksums.matches(table) is False:
            return []
        rows = list(csv.DictReader(table.read_text(encoding="utf-8").split("\n")[:-1]))
    except FileNotFoundError, ValueError, csv.Error:
        return []
    return [row for row in rows if (row.get("number") or "").isdecimal() and row.get("state") in FINISHED.values()]
