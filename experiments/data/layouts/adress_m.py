"""ADReSS-M 2023: English for training and Greek for testing."""

from experiments.data.layouts.facts import Facts, alzheimers
from experiments.data.layouts.layout import Layout
from experiments.data.layouts.tree import AUDIO, TABLE, Tree, by_stem
from experiments.data.listing import Listing
from experiments.data.options import DataOptions
from experiments.data.recording import Row

SOUND = rf"(?:(train)/adrso|test-gr/madrs)\d+{AUDIO}"
TABLES = (f"training-groundtruth{TABLE}", f"test-gr-groundtruth{TABLE}")


def read(tree: Tree, options: DataOptions, listing: Listing) -> None:
    sounds = tree.find(SOUND)
    facts = Facts(tree, TABLES, options, listing)
    for file in by_stem(sounds, listing).values():
        fields = facts.of(file.stem, speaker=file.stem, split=sounds[file][1] or "test")
        listing.rows.append(Row(file.stem, audio=file, **alzheimers(fields)))
    facts.finish()


ADRESS_M = Layout("ADReSS-M", SOUND, read, ("labels",))
