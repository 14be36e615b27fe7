"""The forms in which Python callers give a corpus: a path, a DataFrame, or a corpus that has been read."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.corpus.recording import Recording
from search_spaces.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Place = str | Path


@dataclass(frozen=True)
class Corpus:
    """A corpus that has been read, with the settings that it was read by. Its notes end with any warnings."""

    path: Path | None  # None is the synthetic demo
    settings: Mapping[str, Any]
    recordings: tuple[Recording, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Corpus({self.path or 'synthetic demo'}, {len(self.recordings)} recordings)"

    def table(self) -> pd.DataFrame:
        """Return a row for each recording, with the manifest's other columns and without its text."""
        import pandas as pd

        columns = "id", "speaker", "label", "split", "score", "age", "sex", "seconds", "audio", "transcript"
        return pd.DataFrame(
            [{**{name: getattr(one, name) for name in columns}, **one.columns} for one in self.recordings]
        )


type Data = Corpus | Place | pd.DataFrame


def is_frame(value: Any) -> bool:
    """Tell whether ``value`` is a DataFrame, without importing pandas."""
    return hasattr(value, "columns") and hasattr(value, "reset_index")


def path_of(place: Any) -> Path:
    """Return ``place`` as a path, or refuse what is none."""
    if not isinstance(place, str | PathLike):
        raise InputError(f"a path is needed here, and not {type(place).__name__}")
    return Path(place).expanduser()


def optional_path(place: Place | None) -> Path | None:
    """Return ``place`` as a path, or None if it is None."""
    return None if place is None else path_of(place)


def located(data: Data | None, settings: Mapping[str, Any] | None) -> tuple[Path | None, dict[str, Any]]:
    """Return the path of ``data``, which is None for the demo, and ``settings`` on top of those that it was read by."""
    if isinstance(data, Corpus):
        return data.path, {**data.settings, **(settings or {})}
    if is_frame(data):
        from experiments.corpus.frames import manifest_of

        data = manifest_of(data)
    return optional_path(data), dict(settings or {})
