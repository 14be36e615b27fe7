"""How a genotype passes from its search to the current folder, and on to a retraining. Loads without torch."""

from contextlib import suppress
from pathlib import Path

from experiments.checksums import backup_name
from experiments.console import say
from experiments.files import write_bytes
from experiments.runs import paths
from experiments.runs.damage import verify
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, read_genotype

HANDOVER = Path(paths.GENOTYPE)  # in the current folder
_HISTORY = paths.TRIALS_TABLE, paths.LEADERBOARD, paths.FAMILIES, paths.EFFECTS, paths.STUDENTS


def hand_over(search: Path) -> Path:
    """Copy the genotype in the folder ``search`` to the current folder, and return the copy's path.

    A genotype that is already there is kept in ``search``, unless it is an unedited copy of some search's.
    """
    if HANDOVER.is_file() and not _searches_holding(HANDOVER):
        write_bytes(kept := search / backup_name(HANDOVER), HANDOVER.read_bytes())
        say(f"No search holds a copy of the earlier {HANDOVER}, so it is kept as {kept}.")
    write_bytes(HANDOVER, (search / paths.GENOTYPE).read_bytes(), public=True)
    return HANDOVER


def search_history(path: Path, genotype: Genotype) -> dict[Path, bytes]:
    """Return the files that tell how the ``genotype`` at ``path`` was found, by their place in a retraining's folder.

    There are none if its search is neither beside it nor among the runs of the current folder.
    """
    for search in (path.parent, *_searches_holding(path)):
        tables = [path for name in _HISTORY if (path := search / name).exists()]
        if tables and _holds(search, genotype):
            number = genotype.provenance.trial
            own = [] if number is None else paths.trial_folder(search, number).glob("[!.]*")
            files = [*tables, *(file for file in own if file.is_file())]
            try:
                for file in files:
                    verify(file)
            except InputError as error:
                say(f"The search's history is left out of this run. {error}")
                break
            return {paths.SEARCH / file.relative_to(search): file.read_bytes() for file in files}
    return {}


def _holds(search: Path, genotype: Genotype) -> bool:
    with suppress(InputError):
        return read_genotype(search / paths.GENOTYPE) == genotype
    return False


def _searches_holding(path: Path) -> list[Path]:
    content, searches = path.read_bytes(), {table.parent for name in _HISTORY for table in paths.RUNS.glob(f"*/{name}")}
    return sorted(s for s in searches if any(file.read_bytes() == content for file in s.glob(paths.GENOTYPE)))
