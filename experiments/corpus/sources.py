"""List the corpus at the path that a user gives: a manifest, a known layout, a plain folder or one file."""

import os
import re
from pathlib import Path

from experiments.config.data import DataOptions, names
from experiments.corpus.cohort import keep_only, select
from experiments.corpus.formats import audio, tables, transcripts
from experiments.corpus.formats.reading import read_text
from experiments.corpus.layouts import LAYOUTS
from experiments.corpus.layouts.folders import read_folders
from experiments.corpus.layouts.layout import Layout
from experiments.corpus.layouts.tree import TABLE, Tree, report_unread
from experiments.corpus.listing import Listing, some
from experiments.corpus.manifest import read_manifest
from experiments.corpus.recording import Row
from experiments.corpus.visits import TASK
from search_spaces.errors import InputError

DEMO = Path(__file__).parent / "demo" / "manifest.csv"
DEMO_NAME = "synthetic demo"
MANIFESTS = ("manifest.csv", "manifest.tsv", "manifest.xlsx")
LAYOUT_OPTIONS = ("task", "labels", "media", "transcripts", "speaker", "label_column", "score_column")
MANIFEST_OPTIONS = ("speaker", "task", "label_column", "score_column")


def list_corpus(path: Path | None, options: DataOptions, *, people: bool = True, labels: bool | None = None) -> Listing:
    """List a corpus's recordings and label them, without opening their files.

    Args:
        path: A manifest, a corpus folder or one recording. None stands for the demo.
        options: The data.* settings.
        people: Whether it matters who is who. If so, a corpus that leaves this in doubt is refused. Pass False only
            where nothing is trained and no manifest is written, as in predicting.
        labels: Whether a label that is not recognised is a problem. By default it is one if ``people`` matter.
    """
    if options.speaker and not people:
        raise InputError("data.speaker does not apply here, because each recording is treated on its own")
    path, labels = Path(os.path.abspath(path or DEMO)), people if labels is None else labels
    if not os.path.exists(path):
        raise InputError(f"{path}: there is no such file or folder")
    if path.is_dir():
        manifests = sorted(file for file in path.glob("*") if file.name.lower() in MANIFESTS)
        if len(manifests) > 1:
            raise InputError(f"{path} holds {some(file.name for file in manifests)}. Name the one to read.")
        if not manifests:
            return _list_folder(path, options, people, labels)
        path = manifests[0]
    if path.suffix.lower() in (".zip", ".tar", ".tgz", ".gz", ".7z"):
        raise InputError(f"{path}: unpack the archive, and name its folder")
    single = path.suffix.lower() in audio.SUFFIXES or _is_transcript(path)
    _check_options(options, path.name, () if single or path.resolve() == DEMO.resolve() else MANIFEST_OPTIONS)
    if path.suffix.lower() in audio.SUFFIXES:
        listing = Listing(path, path.name, rows=[Row(path.stem, path.stem, audio=path)])
    elif single:
        listing = Listing(path, path.name, rows=[Row(path.stem, path.stem, transcript=path)])
    else:
        known = [layout.name for layout in LAYOUTS]
        listing = read_manifest(path, [*known, DEMO_NAME], options, people=people)
        listing.layout = listing.name if listing.name in known else None
        if path.resolve() == DEMO.resolve():
            listing.name = DEMO_NAME
        if options.task:
            keep_only(listing, "data.task", TASK, names(options.task))
    select(listing, options, strict=labels)
    return listing


def _is_transcript(path: Path) -> bool:
    """Say whether ``path`` is one transcript. A .txt file is a manifest if a row of its cells names a file."""
    if path.suffix.lower() != ".txt":
        return path.suffix.lower() in transcripts.SUFFIXES
    named = re.compile(rf"\w(?:{'|'.join(map(re.escape, (*audio.SUFFIXES, *transcripts.SUFFIXES)))})\b", re.IGNORECASE)
    lines = read_text(path, tables.MOST_BYTES).split("\n")
    rows = [line for line in lines if re.search(r"[,;\t|]", line)]
    return not any(named.search(row) or {"id", "label"} <= set(re.findall(r"\w+", row.lower())) for row in rows)


def _list_folder(path: Path, options: DataOptions, people: bool, labels: bool) -> Listing:
    tree = Tree(path)
    layouts = [layout for layout in LAYOUTS if tree.find(layout.signature)]
    if len(layouts) > 1:
        raise InputError(
            f"{path} holds {' and '.join(layout.name for layout in layouts)}. Name the folder of one. To combine them, "
            "write each out with `dementia-nas check FOLDER --manifest FILE` and join the tables."
        )
    if layouts:
        return _list_layout(layouts[0], tree, options, labels)
    _check_options(options, "a plain folder", ("speaker",))
    listing = Listing(path, path.name)
    read_folders(tree, options, listing, people=people)
    if not listing.rows:
        raise InputError(
            f"{path}: found no manifest.csv, no known corpus ({', '.join(layout.name for layout in LAYOUTS)}) "
            f"and no audio or transcripts ({', '.join(audio.SUFFIXES[:6] + transcripts.SUFFIXES)})"
            + "".join(f". {remark}" for remark in listing.warnings + listing.notes)
        )
    select(listing, options, strict=labels)
    return listing


def _list_layout(layout: Layout, tree: Tree, options: DataOptions, labels: bool) -> Listing:
    _check_options(options, layout.name, layout.options)
    listing = Listing(tree.root, layout.name, layout.name)
    layout.read(tree, options, listing)
    used = {row.audio.stem for row in listing.rows if row.audio}
    if unused := [file.relative_to(tree.root) for file in tree.audio() if file.stem not in used]:
        listing.notes.append(f"Left out {len(unused)} audio files of other tasks or parts: {some(unused, 3)}")
    read = [file for row in listing.rows for file in (row.audio, row.transcript) if file]
    folders = {file.parent for file in read}
    usual = (*audio.SUFFIXES, *transcripts.SUFFIXES)
    strange = [file for file in tree.files if file.parent in folders and file.suffix.lower() not in usual]
    strange = [file for file in strange if not re.fullmatch(TABLE, file.suffix.lower())]
    report_unread(tree, strange, [file.stem for file in read], listing)
    select(listing, options, layout.cases, strict=labels)
    listing.notes += layout.compare(listing.rows, options)
    return listing


def _check_options(options: DataOptions, source: str, allowed: tuple[str, ...] = ()) -> None:
    if idle := [f"data.{name}" for name in options.changed(*LAYOUT_OPTIONS) if name not in allowed]:
        raise InputError(f"{', '.join(idle)} does not apply to {source}")
