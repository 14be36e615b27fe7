"""Files as meeting software, spreadsheets and a clinic's own habits leave them."""

import stat

import pytest

from experiments.corpus.formats.marks import interviewer_spans, read_segmentation
from experiments.corpus.formats.missing import coded_scores
from experiments.corpus.formats.transcripts import joined, read_transcript
from experiments.transcription.folder import Folder
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import listed, write
from tests.test_experiments.corpus.test_tables import FIRST, HEADER, workbook

TEXT = "a cat sleeps then it wakes"
NAMES = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan", "yew"]


def talk(style, other="Interviewer", own="Participant"):
    turns = [(other, "What is there?"), (own, "a cat sleeps"), (other, "Go on."), (own, "then it wakes")]
    return "".join(style.format(n=n + 1, who=who, text=text) for n, (who, text) in enumerate(turns))


def said(folder, text, code=None):
    return joined(read_transcript(write(folder / "t.txt", text), code), participant=True)


def manifest(folder, ids, heading="site", cells=None):
    rows = [
        f"{id},{id}.wav,{'AD' if n < len(ids) / 2 else 'HC'},{cells[n] if cells else ''}" for n, id in enumerate(ids)
    ]
    return write(folder / "m.csv", "\n".join([f"id,audio,label,{heading}", *rows]))


@pytest.mark.parametrize("style", ["{who}  0:0{n}\n{text}\n\n", "{who}: {text}\n"])
@pytest.mark.parametrize(
    ("other", "own"),
    [
        ("ash", "elm"),
        ("Ash Fir (she/her)", "Elm's iPad"),
        ("Fir, Ash (Ward 2)", "Oak, Elm"),
        ("Ash", "Elm Yew de la Oak"),
    ],
)
def test_a_display_name_of_any_shape_is_a_tag(tmp_path, style, other, own):
    with pytest.raises(InputError, match="data.participant"):
        said(tmp_path, talk(style, other, own))
    assert said(tmp_path, talk(style, other, own), own) == TEXT


@pytest.mark.parametrize(
    "text",
    [
        "WEBVTT\n\n" + talk('{n} "{who}" (1234)\n00:00:0{n}.000 --> 00:00:0{n}.900\n{text}\n\n'),
        talk("{who}: (00:0{n})\n{text}\n\n"),
        talk("{who}   0:0{n}\n{text}\n") + "\nAsh Fir stopped transcription",
        f"Age: 71\nHospital no: 123 456\n\n{TEXT}",
    ],
)
def test_what_programs_add_is_dropped(tmp_path, text):
    assert said(tmp_path, text) == TEXT


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (talk("{who}: {text}\n") + "\nCohort B", "line 6: this may be a title"),
        (talk("{who}: {text}\n") + "Participant 2: go on", "more than one participant"),
        ("rec 1 0.00 2.00 a cat\nrec 1 2.00 4.00 sleeps", "cannot part the times"),
    ],
)
def test_words_of_unclear_origin_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        said(tmp_path, text)


def test_a_txt_file_is_a_transcript_unless_it_lists_files(tmp_path):
    one = write(tmp_path / "one.txt", "well, a cat sleeps")
    assert [row.transcript for row in listed(one).rows] == [one]
    assert [row.id for row in listed(write(tmp_path / "m.txt", "id\taudio\na\ta.wav")).rows] == ["a"]
    with pytest.raises(InputError, match="no header row"):
        listed(write(tmp_path / "m.txt", "who\tsound\na\ta.wav"))


@pytest.mark.parametrize(
    "ids",
    [
        [name.title() + task for name in NAMES for task in ("Cookie", "Fluency")],
        [f"2023-05-{10 + n}_{name}" for n, name in enumerate(NAMES)] + ["2024-06-01_oak"],
        [f"cookie_{n}" for n in range(1, 13)] + ["fluency_9"],
    ],
)
def test_people_who_repeat_in_names_stop_the_run(tmp_path, ids):
    with pytest.raises(InputError, match="for 12 people"):
        listed(manifest(tmp_path, ids))


@pytest.mark.parametrize(("heading", "blank"), [("rater_id", False), ("recall", False), ("speaker", True)])
def test_what_people_share_does_not_join_them(tmp_path, heading, blank):
    cells = ["NA", "NA", "unknown", "unknown", *range(20)] if blank else [n // 2 for n in range(24)]
    rows = listed(manifest(tmp_path, [f"S{n:03}" for n in range(24)], heading, cells)).rows
    assert len({row.speaker for row in rows}) == 24


@pytest.mark.parametrize(
    ("title", "rows", "cause"),
    [
        ("Withdrawn", [HEADER, ["c", "c.wav", "HC"]], "'Withdrawn' sets one apart"),
        ("Test set", [HEADER, ["c", "c.wav", "HC"]], "look like a split"),
        ("more", [["c", "c.wav", "HC"], ["d", "d.wav", "AD"]], "'more' lists files"),
    ],
)
def test_a_second_sheet_is_neither_mixed_in_nor_lost(tmp_path, title, rows, cause):
    workbook(main=[HEADER, *FIRST], **{title: rows}).save(tmp_path / "m.xlsx")
    with pytest.raises(InputError, match=cause):
        listed(tmp_path / "m.xlsx")


@pytest.mark.parametrize(("scores", "count"), [((0, 0.5, 2, 9), 1), ((20, 25, 555), 1), ((4, 7, 9), 0), ((9, 20), 0)])
def test_nine_is_a_code_only_on_a_short_scale(scores, count):
    assert len(coded_scores([("line 2", score) for score in scores], "score")) == count


def test_a_segmentation_takes_a_list_of_names_and_checks_a_stated_unit(tmp_path):
    rows = "Ash,0,2\nElm,2,4\nAsh,4,5\nElm,5,8"
    path = write(tmp_path / "s.csv", f"tier,start_s,end_s\n{rows}")
    assert interviewer_spans(read_segmentation(path, "Oak,Elm"), 8) == ((0, 2), (4, 5))
    with pytest.raises(InputError, match="more than one"):
        read_segmentation(path, "Ash,Elm")
    with pytest.raises(InputError, match="another unit"):
        interviewer_spans(read_segmentation(write(path, f"tier,start_ms,end_ms\n{rows}"), "Elm"), 8)


def test_a_resumed_transcription_folder_is_made_private(tmp_path):
    files = [
        write(tmp_path / name, "{}") for name in ("transcripts/a.txt", "wer.csv", "transcription.json", "mine.txt")
    ]
    for path in (*files, files[0].parent):
        path.chmod(0o755)
    Folder(tmp_path).claim([], object(), "model", "revision")
    modes = [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (files[0].parent, *files)]
    assert modes == [0, 0, 0, 0, 0o055]


@pytest.mark.parametrize(
    "text", ["A cat sleeps.\n\nTime for tea", "Lots of things going on today: a cat", "Oh no: a cat"]
)
def test_speech_that_resembles_a_note_or_a_tag_is_kept(tmp_path, text):
    assert said(tmp_path, text) == " ".join(text.split())
