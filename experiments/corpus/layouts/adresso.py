"""The layout of ADReSSo 2021's diagnosis task."""

from experiments.config.data import DataOptions
from experiments.corpus.layouts.facts import Facts, alzheimers
from experiments.corpus.layouts.layout import Layout
from experiments.corpus.layouts.tree import AUDIO, TABLE, Tree, by_stem
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row

NAME = r"(?:(ad|cn)/adrso\d+|adrsdt\d+)"
SOUND = f"audio/{NAME}{AUDIO}"
TABLES = (
    f"adresso-train-mmse-scores{TABLE}",
    f"dx-mmse{TABLE}",
    *(f"(?:task{number}|test_results_task{number}_groundtruth){TABLE}" for number in (1, 2)),
)


def read(tree: Tree, options: DataOptions, listing: Listing) -> None:
    """Add a row to ``listing`` for each ADReSSo recording in ``tree``, as the data.* ``options`` ask."""
    sounds = tree.find(SOUND)
    segmentations = by_stem(tree.find(rf"segmentation/{NAME}\.csv"), listing)
    facts = Facts(tree, TABLES, options, listing)
    for name, file in by_stem(sounds, listing).items():
        group = sounds[file][1]
        fields = {"speaker": file.stem} | facts.of(file.stem, group=group, split="train" if group else "test")
        listing.rows.append(Row(file.stem, audio=file, segmentation=segmentations.get(name), **alzheimers(fields)))
    facts.finish()
    if all(row.speaker == row.id for row in listing.rows):
        listing.warnings.append(
            "Without dx-mmse.csv each recording counts as a person, though a few people appear twice."
        )


ADRESSO = Layout("ADReSSo", SOUND, read, ("labels",), published={"training recordings": 166, "test recordings": 71})
