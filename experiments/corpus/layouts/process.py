"""The layouts of PROCESS 2025 and PROCESS-2, with a folder for each person and three tasks. CTD is the Cookie Theft."""

from functools import partial

from experiments.config.data import DataOptions
from experiments.corpus.layouts.facts import Facts
from experiments.corpus.layouts.layout import Layout, tasks
from experiments.corpus.layouts.tree import AUDIO, TABLE, Tree, by_stem
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row

TASKS = ("CTD", "PFT", "SFT")


def read(person: str, table: str, tree: Tree, options: DataOptions, listing: Listing) -> None:
    """Add a row for each recording of the tasks that are asked for.

    Args:
        person: The pattern of a person's name.
        table: The label table's name, without its suffix.
        tree: The corpus's files.
        options: The data.* settings.
        listing: The corpus to add the rows to.
    """
    stem = f"{person}__(?:{'|'.join(tasks(options, TASKS, ['CTD']))})"
    ending = "__asr_whisper" if options.transcripts == "asr" else ""
    sounds = by_stem(tree.find(stem + AUDIO), listing)
    found = by_stem(tree.find(rf"{stem}{ending}\.txt"), listing)
    texts = {name.removesuffix(ending): file for name, file in found.items()}
    if ending and not texts:
        listing.problems.append(f"data.transcripts=asr: {tree.root} holds no file that ends in __ASR_Whisper.txt")
    facts = Facts(tree, [table + TABLE], options, listing)
    for name, file in sorted((texts | sounds).items()):
        spelt = file.stem[: len(name)]
        speaker, _, task = spelt.rpartition("__")
        fields = facts.of(speaker, speaker=speaker)
        fields["columns"] = {"task": task.upper()}
        listing.rows.append(Row(spelt, audio=sounds.get(name), transcript=texts.get(name), **fields))
    facts.finish()


def _layout(name: str, person: str, table: str, options: tuple[str, ...], published: dict[str, int]) -> Layout:
    signature = rf"{person}__(?:ctd|pft|sft)(?:{AUDIO}|\.txt)"
    return Layout(name, signature, partial(read, person, table), ("task", "labels", *options), published=published)


PROCESS = _layout("PROCESS", r"process-rec-\d+", "dem-info", (), {"people": 157})
PROCESS_2 = _layout(
    "PROCESS-2",
    r"process-2_rec_+\d+",
    "meta-info",
    ("transcripts",),
    {"controls": 200, "people with MCI": 150, "people with dementia": 50},
)
