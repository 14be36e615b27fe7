"""The layout of the Pitt corpus. Labels come from the transcripts, since the Dementia folder is not all AD."""

import os
import re
from pathlib import Path
from typing import Any

from experiments.config.data import DataOptions, names
from experiments.corpus.formats import values
from experiments.corpus.formats.chat import read_person
from experiments.corpus.formats.missing import coded_ages, coded_scores
from experiments.corpus.formats.reading import read_text
from experiments.corpus.formats.transcripts import MOST_BYTES
from experiments.corpus.layouts.layout import Layout, tasks
from experiments.corpus.layouts.tree import AUDIO, Tree, by_stem
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row

TASKS = ("cookie", "fluency", "recall", "sentence")
VISIT = r"(\d+)-\d+[a-z]?"  # the speaker, then the visit


def read(tree: Tree, options: DataOptions, listing: Listing) -> None:
    """Add a row to ``listing`` for each Pitt transcript in ``tree``, as the data.* ``options`` ask."""
    wanted = tasks(options, TASKS, ["cookie"])
    if wanted != ["cookie"]:
        listing.warnings.append(
            "Pitt's tasks other than cookie hold almost only patients, so the task leaks the label."
        )
    listing.audio_advice = "It is a separate download: name its folder with --set data.media=FOLDER"
    for task in wanted:
        texts = tree.find(rf"(control|dementia)/{task}/{VISIT}\.cha")
        if not texts:
            listing.problems.append(f"{tree.root}: found no {task} transcripts (.cha), which hold Pitt's diagnoses")
        sounds = by_stem(_media(tree, task, options, listing), listing)
        undiagnosed = []
        for name, file in by_stem(texts, listing).items():
            folder, speaker = texts[file].groups()
            sound, id = sounds.pop(name, None), file.stem if len(wanted) == 1 else f"{file.stem}-{task}"
            columns = {"task": task, "visit": file.stem.partition("-")[2]}
            if {id, speaker} & set(names(options.exclude)):  # its header may be the reason
                listing.rows.append(Row(id, speaker, columns=columns))
                continue
            with listing.collecting():
                person = read_person(read_text(file, MOST_BYTES), file, options.participant)
                group = values.group(person.group) or ("Control" if folder == "control" else None)
                if group is None:
                    undiagnosed.append(id)
                    continue
                with listing.collecting(str(file)):
                    score, age = values.number(person.score, "MMSE"), values.number(person.age, "age")
                    sex = values.choice(person.sex, "sex", values.SEXES)
                    facts: dict[str, Any] = {"score": score, "age": age, "sex": sex, "group": group}
                    listing.rows.append(Row(id, speaker, sound, file, columns=columns, **facts))
        listing.exclude(undiagnosed, "the @ID line gives no diagnosis")
        listing.exclude([file.stem for file in sounds.values()], f"{task} audio with no transcript to give a diagnosis")
        if task == "cookie":
            listing.notes.append(f"Pitt: {len(texts)} Cookie Theft transcripts (published: 552).")
    headers = [(f"{row.transcript} (the @ID line)", row) for row in listing.rows]
    listing.problems += coded_scores([(where, row.score) for where, row in headers], "MMSE")
    listing.problems += coded_ages([(where, row.age) for where, row in headers])


def _media(tree: Tree, task: str, options: DataOptions, listing: Listing) -> list[Path]:
    """Find the audio where ``data.media`` says, else in the tree, else beside it in a folder named for Pitt."""
    pattern = rf"(?:control|dementia)/(?:0wav/)?{task}/(?:0wav/)?{VISIT}{AUDIO}"
    if options.media:
        media = Tree(Path(options.media))
        files = list(media.find(pattern) or media.find(f"{re.escape(media.root.name.lower())}/{VISIT}{AUDIO}"))
        if not files:
            listing.problems.append(f"data.media: {media.root} holds no audio such as Control/{task}/002-0.mp3")
        return files
    if files := list(tree.find(pattern)):
        return files
    for folder in sorted(tree.root.parent.glob("*")):
        likely = re.search("pitt|media|audio", folder.name.lower()) and os.access(folder, os.R_OK) and folder.is_dir()
        if likely and folder != tree.root and (files := list(Tree(folder).find(pattern))):
            listing.notes.append(f"Read the audio in {folder}, which lies outside the corpus folder.")
            return files
    listing.notes.append(f"Found no audio. {listing.audio_advice}.")
    return []


SIGNATURE = rf"(?:control|dementia)/(?:{'|'.join(TASKS)})/{VISIT}(?:\.cha|{AUDIO})"
PITT = Layout("Pitt", SIGNATURE, read, ("task", "media"), cases="AD", published={"recordings": 477})
