"""A run keeps the defaults that it began with, whatever later versions make of them. Loads without torch."""

from dataclasses import replace
from pathlib import Path

from experiments.config.settings import Settings
from experiments.runs.record import find_record
from nas.study.plan import Plan
from search_spaces.dimensions import Range
from search_spaces.errors import InputError


def as_begun(plan: Plan, out: Path | None) -> Plan:
    """Return ``plan`` with the defaults of the run in the folder ``out``, if there is one.

    What the user sets now or set then is left alone, for the run folder to compare.
    """
    if out is None or not (record := find_record(out)):
        return plan
    if plan.untaught and record.settings.get("preset") == plan.untaught.preset:
        plan = plan.untaught
    try:
        stored, theirs, flat = record.settings, plan.given | set(record.given), plan.settings.flat()
        if (stored["preset"], stored["speech.kind"]) != (plan.preset, flat["speech.kind"]):
            return plan
        before = Settings().changed({key: value for key, value in stored.items() if key in flat}).flat()
        kept = {k: v for k, v in before.items() if k not in theirs and k not in ("search.trials", "search.reruns")}
        dimensions = plan.dimensions
        if not any(key.startswith("space.") for key in theirs):
            found = {key: stored[f"space.{key}"] for key in stored["space"] if key not in plan.given}
            dimensions = {key: Range(**d) if isinstance(d, dict) else tuple(d) for key, d in found.items()}
        return replace(plan, settings=plan.settings.changed(kept), dimensions=dimensions)
    except InputError, KeyError, TypeError, ValueError:  # not a search's record, which the run folder will say
        return plan
