"""The layout of ADReSS 2020."""

from experiments.config.data import DataOptions
from experiments.corpus.layouts.facts import Facts, alzheimers
from experiments.corpus.layouts.layout import Layout
from experiments.corpus.layouts.tree import AUDIO, TABLE, Tree, by_stem
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row

SOUND = rf"full_wave_enhanced_audio/(?:c[cd]/)?s\d+{AUDIO}"
TEXT = r"transcriptions?/(?:c[cd]/)?s\d+\.cha"
TABLES = (f"(?:c[cd]_)?meta_data{TABLE}", f"2020labels{TABLE}", f"meta_data_test{TABLE}")


def read(tree: Tree, options: DataOptions, listing: Listing) -> None:
    """Add a row to ``listing`` for each ADReSS recording in ``tree``, as the data.* ``options`` ask."""
    sounds, texts = by_stem(tree.find(SOUND), listing), by_stem(tree.find(TEXT), listing)
    facts = Facts(tree, TABLES, options, listing)
    for name, file in sorted((texts | sounds).items()):
        groups = {one.parent.name.lower() for one in (file, texts.get(name, file))}
        if groups == {"cc", "cd"}:
            listing.problems.append(f"{file.stem} lies under both cc and cd: {file} and {texts[name]}")
        group = {"cc": "control", "cd": "AD"}.get(file.parent.name.lower())
        fields = facts.of(file.stem, speaker=file.stem, group=group, split="train" if group else "test")
        listing.rows.append(Row(file.stem, audio=sounds.get(name), transcript=texts.get(name), **alzheimers(fields)))
    facts.finish()


PUBLISHED = {"training recordings": 108, "training controls": 54, "test recordings": 48}
ADRESS = Layout(
    "ADReSS", rf"{SOUND}|transcriptions?/c[cd]/s\d+\.cha|test/{TEXT}", read, ("labels",), published=PUBLISHED
)
