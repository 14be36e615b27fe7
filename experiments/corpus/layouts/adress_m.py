"""The layout of ADReSS-M 2023, which has English for training and Greek for testing."""

from experiments.config.data import DataOptions
from experiments.corpus.layouts.facts import Facts, alzheimers
from experiments.corpus.layouts.layout import Layout
from experiments.corpus.layouts.tree import AUDIO, TABLE, Tree, by_stem
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row

SOUND = rf"(?:(train)/adrso|test-gr/madrs)\d+{AUDIO}"
TABLES = (f"training-groundtruth{TABLE}", f"test-gr-groundtruth{TABLE}")


def read(tree: Tree, options: DataOptions, listing: Listing) -> None:
    """Add a row to ``listing`` for each ADReSS-M recording in ``tree``, as the data.* ``options`` ask."""
    sounds = tree.find(SOUND)
    facts = Facts(tree, TABLES, options, listing)
    for file in by_stem(sounds, listing).values():
        fields = facts.of(file.stem, speaker=file.stem, split=sounds[file][1] or "test")
        listing.rows.append(Row(file.stem, audio=file, **alzheimers(fields)))
    facts.finish()


ADRESS_M = Layout("ADReSS-M", SOUND, read, ("labels",))
