"""Reads and writes predictions.csv, which has a row for each test recording and seed."""

from pathlib import Path

import pandas as pd

from experiments.corpus.formats.spreadsheet import csv_text, unguarded
from experiments.files import write_text
from search_spaces.errors import InputError

OUTPUT_COLUMNS = {
    "binary": ["probability"],
    "three-class": ["probability_0", "probability_1", "probability_2"],
    "mmse": ["prediction"],
}
VISIT = "person_visit"  # names the answer that a row is pooled into, in a corpus where some are pooled
NUMERIC = ["seed", "label", "age", "threshold", *(column for columns in OUTPUT_COLUMNS.values() for column in columns)]


def _text(value: object) -> str:
    if pd.isna(value):
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def write_predictions(path: Path, frame: pd.DataFrame) -> None:
    """Write the predictions in ``frame`` to ``path`` with every digit, so that no id is a formula to a spreadsheet."""
    rows = ([_text(value) for value in row] for row in frame.itertuples(index=False))
    write_text(path, csv_text([list(frame.columns), *rows]))


def read_predictions(path: Path) -> pd.DataFrame:
    """Return the predictions in the file at ``path``. Without a speaker column, each recording is its own speaker."""
    try:
        frame = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""], index_col=False)
    except OSError as error:
        raise InputError(f"{path}: cannot read the predictions: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: not a CSV file of predictions: {error}") from None
    missing = [column for column in ("id", "seed", "label") if column not in frame]
    if not any(set(columns) <= set(frame) for columns in OUTPUT_COLUMNS.values()):
        missing.append("probability or prediction")
    if missing:
        raise InputError(f"{path}: no column for {', '.join(missing)}")
    if frame[["id", "seed"]].isna().any(axis=None):
        raise InputError(f"{path}: a row has no id or no seed")
    for column in frame:
        if column not in NUMERIC:
            frame[column] = frame[column].map(unguarded, na_action="ignore")
            continue
        try:
            frame[column] = frame[column].astype(int if column == "seed" else float)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path}: column {column}: {error}") from None
    frame["speaker"] = frame["speaker"].fillna(frame["id"]) if "speaker" in frame else frame["id"]
    return frame
