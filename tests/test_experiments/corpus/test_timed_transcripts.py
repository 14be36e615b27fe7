"""One conversation, saved as each tool saves it."""

import json

import docx
import pytest
from praatio import textgrid
from pympi.Elan import Eaf

from experiments.config.data import DataOptions
from experiments.corpus.formats.marks import interviewer_spans
from experiments.corpus.formats.transcripts import joined, read_transcript
from experiments.corpus.loading import load_corpus
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import babble, write_audio

TALK = [
    ("INV", 0.5, 2.0, "what do you see ?"),
    ("PAR", 2.25, 5.0, "uh the boy (..) is on a stool ."),
    ("PAR", 5.5, 7.0, "and the the café is closed ."),
    ("INV", 7.0, 8.125, "anything else ?"),
    ("PAR", 8.5, 9.5, "no that's all ."),
]
TEXT = "uh the boy -- is on a stool . and the the café is closed . no that's all ."
FOUND = TEXT, "what do you see ? anything else ?", ((0.5, 2.0), (7.0, 8.125))


def clock(seconds, mark="."):
    return f"00:00:{seconds:06.3f}".replace(".", mark)


def chat(path, talk):
    lines = [f"*{who}:\t{text} \x15{start * 1000:.0f}_{end * 1000:.0f}\x15" for who, start, end, text in talk]
    path.write_text("\n".join(["@Begin", "@Participants:\tPAR Participant, INV Investigator", *lines, "@End"]))


def by_speaker(talk, name="{}"):
    return {name.format(who): [one[1:] for one in talk if one[0] == who] for who, *_ in talk}


def grid(path, tiers, form="long_textgrid", encoding="utf-8"):
    made = textgrid.Textgrid()
    for name, intervals in tiers.items():
        made.addTier(textgrid.IntervalTier(name, intervals, 0, 10))
    made.save(str(path), form, includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), encoding)


def elan(path, talk):
    made = Eaf()
    made.add_linguistic_type("gloss", "Symbolic_Association", timealignable=False)
    for number, (who, intervals) in enumerate(by_speaker(talk).items()):
        made.add_tier(f"T{number}", part=who)
        made.add_tier(f"English {number}", "gloss", f"T{number}")
        for start, end, text in intervals:
            made.add_annotation(f"T{number}", int(start * 1000), int(end * 1000), text)
            made.add_ref_annotation(f"English {number}", f"T{number}", int(start * 1000) + 1, "not speech")
    made.to_file(str(path))


def srt(path, talk):
    cues = (f"{n}\n{clock(a, ',')} --> {clock(b, ',')}\n{who}: {text}\n" for n, (who, a, b, text) in enumerate(talk, 1))
    path.write_text("\n".join(cues), "utf-8-sig", newline="\r\n")


def vtt(path, talk):
    cues = (
        f"cue-{a}\n{clock(a)} --> {clock(b)}\n<v {who}>{text.replace(' is', '\nis')}</v>\n" for who, a, b, text in talk
    )
    path.write_text("\n".join(["WEBVTT\n\nNOTE Diagnosis: AD\n", *cues]))


def whisperx(path, talk):
    segments = [{"start": a, "end": b, "text": f" {text}", "speaker": who, "words": []} for who, a, b, text in talk]
    path.write_text(json.dumps({"segments": segments, "language": "en"}))


def word(path, talk):
    made = docx.Document()
    made.add_paragraph("Diagnosis: AD")
    for who, start, end, text in talk:
        made.add_paragraph(f"[{clock(start)} - {clock(end)}] ").add_run(f"{who}: {text}").bold = True
    made.save(path)


def word_table(path, talk):
    table = (made := docx.Document()).add_table(0, 4)
    for row in [("Start", "End", "Speaker", "Text"), *((clock(a), clock(b), who, text) for who, a, b, text in talk)]:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    made.save(path)


NOTES = {"notes": [(0, 10, "tired")], "PAR - phones": [(2.25, 2.5, "AH")]}
WRITERS = {
    "a.cha": chat,
    "a.TextGrid": lambda path, talk: grid(path, by_speaker(talk) | NOTES),
    "short.TextGrid": lambda path, talk: grid(path, by_speaker(talk, "{} - words"), "short_textgrid", "utf-16"),
    "tagged.TextGrid": lambda path, talk: grid(path, {"text": [(a, b, f"{who}: {t}") for who, a, b, t in talk]}),
    "named.TextGrid": lambda path, talk: grid(
        path, {"speaker": [(a, b, who) for who, a, b, _ in talk], "text": [one[1:] for one in talk]}
    ),
    "a.eaf": elan,
    "a.srt": srt,
    "a.vtt": vtt,
    "a.json": whisperx,
    "a.docx": word,
    "table.docx": word_table,
}


def read(path, code=None):
    turns = read_transcript(path, code)
    return joined(turns, participant=True), joined(turns, participant=False), interviewer_spans(turns, 10)


def renamed(talk):
    return [({"PAR": "SPEAKER_01", "INV": "SPEAKER_00"}[who], *rest) for who, *rest in talk]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_text_and_segmentation(tmp_path, name):
    WRITERS[name](tmp_path / name, TALK)
    assert read(tmp_path / name) == read(tmp_path / name, "most") == FOUND


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.cha"])
def test_numbered_speakers_are_refused_until_the_participant_is_named(tmp_path, name):
    talk = renamed([*TALK[:3], ("INV", 7.0, 8.125, "anything else ?"), TALK[4]])
    WRITERS[name](path := tmp_path / name, talk)
    with pytest.raises(InputError, match="data.participant") as caught:
        read(path)
    assert name in str(caught.value) and "stool" not in str(caught.value)
    assert read(path, "SPEAKER_01") == read(path, "most") == FOUND


def test_who_speaks_most_is_not_guessed_in_a_close_call(tmp_path):
    whisperx(path := tmp_path / "a.json", renamed([TALK[0], TALK[4]]))
    with pytest.raises(InputError, match="about as much"):
        read(path, "most")


def test_a_tagged_interviewer_is_not_the_participant_however_much_they_say(tmp_path):
    (path := tmp_path / "a.txt").write_text("Interviewer: Tell me all that you see in this picture.\nAnna: a boy\n")
    assert joined(read_transcript(path, "most"), participant=True) == "a boy"


def test_whisper_names_no_speaker_and_so_gives_no_segmentation(tmp_path):
    whisperx(path := tmp_path / "a.json", [(None, *one[1:]) for one in TALK if one[0] == "PAR"])
    assert read(path) == (TEXT, None, None)
    whisperx(path, [*TALK[:2], (None, *TALK[2][1:])])
    with pytest.raises(InputError, match="segment 3"):
        read(path)


def test_a_tier_of_notes_is_not_cut_out_as_a_speaker(tmp_path):
    grid(path := tmp_path / "a.TextGrid", by_speaker(TALK) | {"fillers": [(2.25, 2.5, "uh")]})
    with pytest.raises(InputError, match="tier fillers"):
        read(path, "PAR")


def test_a_word_turn_without_an_end_lasts_until_the_next(tmp_path):
    made = docx.Document()
    for text in ("Interviewer  0:00", "go on", "Participant  0:03", "the boy falls", "Interviewer  0:08", "thank you"):
        made.add_paragraph(text)
    made.save(path := tmp_path / "a.docx")
    assert read(path) == ("the boy falls", "go on thank you", ((0, 3), (8, 10)))


@pytest.mark.parametrize("name", [name for name in WRITERS if name.startswith("a.") and name != "a.cha"])
def test_another_kind_of_file_is_refused_without_its_words(tmp_path, name):
    (path := tmp_path / name).write_text("the boy is on a stool")
    with pytest.raises(InputError, match=name) as caught:
        read(path)
    assert "stool" not in str(caught.value)


def test_a_cue_that_cannot_be_read_is_not_skipped(tmp_path):
    srt(path := tmp_path / "a.srt", TALK)
    path.write_text(path.read_text().replace("00:00:05,500", "0:5"))
    with pytest.raises(InputError, match="a.srt"):
        read(path)


def test_a_folder_pairs_them_with_audio_and_leaves_out_paperwork(tmp_path):
    for number, (group, name) in enumerate([("AD", "a.eaf"), ("AD", "a.json"), ("HC", "a.docx"), ("HC", "a.vtt")]):
        (folder := tmp_path / group).mkdir(exist_ok=True)
        write_audio(folder / f"p{number}.wav", babble(number, 10))
        WRITERS[name](folder / f"p{number}{name[1:]}", TALK)
    word(tmp_path / "AD" / "consent.docx", TALK)
    (tmp_path / "HC" / "settings.json").write_text('{"gain": 3}')
    recordings = load_corpus(tmp_path, DataOptions(), audio=True, text=True).recordings
    assert [(one.text, one.interviewer_text, one.interviewer) for one in recordings] == [FOUND] * 4
