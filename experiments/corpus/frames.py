"""Turns a pandas DataFrame into a manifest, which the cache keeps so that a later retraining finds the same corpus."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from experiments.corpus.formats.tables import key, write_table
from experiments.corpus.formats.values import BLANKS
from experiments.corpus.manifest import COLUMNS, FILES, LOOSE_AUDIO
from experiments.features import cache

if TYPE_CHECKING:
    import pandas as pd


def manifest_of(frame: pd.DataFrame) -> Path:
    """Write ``frame`` as a manifest and return its path. Its files are looked for from the current folder."""
    frame = frame.reset_index() if any(frame.index.names) else frame
    header, known = [str(heading) for heading in frame.columns], {one for name in FILES for one in COLUMNS[name]}
    files = known if known & set(map(key, header)) else set(LOOSE_AUDIO)

    def text(heading: str, cell: object) -> str:
        if key(heading) in files and key(str(cell)) not in BLANKS:
            return os.path.abspath(os.path.expanduser(str(cell)))
        return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

    rows = [
        list(map(text, header, row, strict=True)) for row in frame.astype(object).where(frame.notna(), "").to_numpy()
    ]
    write_table(path := cache.folder("tables") / cache.digest(header, rows) / "table.csv", header, rows)
    return path
