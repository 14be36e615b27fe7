"""The layout of TAUKADIAL 2024, which has three picture descriptions from each person."""

from experiments.config.data import DataOptions
from experiments.corpus.layouts.facts import Facts
from experiments.corpus.layouts.layout import Layout, tasks
from experiments.corpus.layouts.tree import AUDIO, TABLE, Tree, by_stem
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row

SOUND = rf"(train|test)/(tauka?dial-\d+)-(\d){AUDIO}"
TABLES = (f"groundtruth{TABLE}", f"testgroundtruth{TABLE}", f"meta_test{TABLE}")
TASKS = ("1", "2", "3")


def read(tree: Tree, options: DataOptions, listing: Listing) -> None:
    """Add a row to ``listing`` for each TAUKADIAL recording in ``tree``, as the data.* ``options`` ask."""
    sounds, wanted = tree.find(SOUND), tasks(options, TASKS, TASKS)
    facts = Facts(tree, TABLES, options, listing)
    for file in by_stem(sounds, listing).values():
        split, speaker, task = sounds[file].groups()
        fields = facts.of(file.stem, speaker=speaker, split=split)
        if task in wanted:
            listing.rows.append(Row(file.stem, audio=file, columns={"task": task}, **fields))
    facts.finish()


TAUKADIAL = Layout("TAUKADIAL", SOUND, read, ("task", "labels"), published={"training people": 129, "test people": 40})
