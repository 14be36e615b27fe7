"""Workbooks, missing-value codes, the units of segmentations, and files that are not read."""

import zipfile

import openpyxl
import pytest

from experiments.corpus.formats.marks import interviewer_spans, read_segmentation, write_segmentation
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import chat, listed, write

HEADER = ["id", "audio", "label"]
FIRST, SECOND = [["a", "a.wav", "AD"], ["b", "b.wav", "HC"]], [["c", "c.wav", "HC"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, *names, change=None):
        book.save(path := tmp_path / "m.xlsx")
        if change:  # openpyxl cannot write a formula's result
            with zipfile.ZipFile(path) as old:
                parts = {name: old.read(name).decode() for name in old.namelist()}
            with zipfile.ZipFile(path, "w") as new:
                for name, text in parts.items():
                    new.writestr(name, change(text))
        listing = listed(path)
        return [tuple(getattr(row, name) for name in names) for row in listing.rows], "\n".join(listing.notes)

    return read


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_not_read(read, state):
    book = workbook(draft=[[*HEADER, "age"], *SECOND], final=[HEADER, *FIRST])
    book["draft"].sheet_state, book.active = state, 1
    rows, notes = read(book, "id", "label")
    assert rows == [("a", 1), ("b", 0)]
    assert "not read: 'draft' (hidden)" in notes


def test_sheets_with_the_same_columns_are_joined(read):
    other = [["Site B"], ["Label", "ID", "Audio", "Patient"], ["HC", "c", "c.wav", "x"]]
    book = workbook(about=[["id", "the recording"], ["audio", "its file"]], a=[[*HEADER, "patient"]], b=other)
    for row, person in zip(FIRST, "xy", strict=True):
        book["a"].append([*row, person])
    assert read(book, "id", "speaker", "label")[0] == [("a", "x", 1), ("b", "y", 0), ("c", "x", 0)]


@pytest.mark.parametrize("header", [[*HEADER, "age"], ["code", "audio", "label"], ["id", "speaker", "notes"]])
def test_sheets_with_other_columns_are_refused_by_name(read, header):
    with pytest.raises(InputError, match=r"the sheets '(one|two)' and '(one|two)' both look like the table"):
        read(workbook(one=[HEADER, *FIRST], two=[header, *SECOND]))


def test_sheets_named_for_a_split_are_not_mixed(read):
    with pytest.raises(InputError, match="look like a split"):
        read(workbook(Train=[HEADER, *FIRST], Test=[HEADER, *SECOND]))


def test_merged_cells_hold_their_value_in_every_row(read):
    rows = [["a", "a.wav", "AD", "x", 70], ["b", "b.wav"], ["c", "c.wav", "HC", "y"]]
    book = workbook(one=[["Our study"], [*HEADER, "speaker", "age"], *rows])
    for cells in ("A1:E1", "C3:C4", "D3:D4", "E3:E4"):
        book["one"].merge_cells(cells)
    assert read(book, "speaker", "label", "age")[0] == [("x", 1, 70), ("x", 1, 70), ("y", 0, None)]


def test_a_hidden_row_is_refused_unless_a_filter_hides_it(read):
    book = workbook(one=[HEADER, *FIRST])
    book["one"].row_dimensions[3].hidden = True
    with pytest.raises(InputError, match="line 3: the row is hidden"):
        read(book)
    book["one"].auto_filter.ref = "A1:C3"
    book["one"].auto_filter.add_filter_column(2, ["AD"])
    rows, notes = read(book, "id")
    assert (rows, "a filter hides 1 rows" in notes) == ([("a",), ("b",)], True)


def test_a_formula_is_read_only_with_its_result(read):
    book = workbook(one=[[*HEADER, "mmse", "unread"], ["a", "a.wav", "AD", "=1-1", "=2"], [*[None] * 4, "=2"]])

    def calculated(result, reopen="0"):
        def change(text):
            text = text.replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            text = text.replace('r="D2"><f>1-1</f><v></v>', f'r="D2"{result}')
            return text.replace('fullCalcOnLoad="1"', f'fullCalcOnLoad="{reopen}"')

        return change

    assert read(book, "score", change=calculated("><f>1-1</f><v>0</v>"))[0] == [(0,)]
    assert read(book, "score", change=calculated(' t="str"><f>1-1</f><v></v>'))[0] == [(None,)]
    for change in (None, calculated("><f>1-1</f><v>0</v>", reopen="1")):
        with pytest.raises(InputError, match="line 2: the mmse cell is a formula whose result is not stored"):
            read(book, change=change)


@pytest.mark.parametrize("heading", ["speaker", "patient", "diagnosis", "transcript"])
@pytest.mark.parametrize("error", ["#REF!", "#N/A"])
def test_an_error_cell_is_refused(tmp_path, heading, error):
    with pytest.raises(InputError, match=f"line 2: the {heading} cell holds the spreadsheet error {error}"):
        listed(write(tmp_path / "m.csv", f"id,audio,label,{heading}\na,a.wav,1,{error}"))


def column(folder, heading, cells):
    rows = [f"r{n},r{n}.wav,1,{cell}" for n, cell in enumerate(cells.split())]
    return write(folder / "m.csv", "\n".join([f"id,audio,label,{heading}", *rows]))


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        *(("age", f"{code} 70 85") for code in (-999, -1, 0, 99, 888, 999)),
        *(("MMSE", f"{code} 12 30") for code in (-999, -1, 31, 88, 99, 999)),
        *(("score", f"{code} 12 30") for code in (-999, -9, -1, 77, 88, 98, 99, 888, 999.9)),
        *(("score", cells) for cells in ("999 99 64", "-999 -1.2 0.4", "-1 7.5 -9", "99")),
    ],
)
def test_a_missing_value_code_is_refused_by_cell(tmp_path, heading, cells):
    with pytest.raises(InputError, match=f"line 2: the {heading} {cells.split()[0]} .* Leave a missing value blank"):
        listed(column(tmp_path, heading, cells))


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("age", "99 93 6 88 101"), ("mmse", "0 30"), *(("score", one) for one in ("99 88 64 100", "-1 -0.4 2", "9 8.8"))],
)
def test_true_values_on_any_scale_are_kept(tmp_path, heading, cells):
    rows = listed(column(tmp_path, heading, f"{cells} #N/A")).rows
    assert [row.age if heading == "age" else row.score for row in rows] == [*map(float, cells.split()), None]


def test_codes_are_refused_in_label_tables_and_id_lines(tmp_path):
    write(tmp_path / "a/train/taukdial-002-1.wav", "")
    write(tmp_path / "a/groundtruth.csv", "tkdname,age,mmse,dx\ntaukdial-002-1.wav,999,-1,NC\n")
    with pytest.raises(InputError, match=r"(?s)groundtruth.csv, line 2: the MMSE -1 .*line 2: the age 999"):
        listed(tmp_path / "a")
    write(tmp_path / "b/Dementia/cookie/001-0.cha", chat(score="99").replace("68;", "999;"))
    with pytest.raises(InputError, match=r"(?s)001-0.cha \(the @ID line\): the MMSE 99 .*the age 999"):
        listed(tmp_path / "b")


def interviewer(folder, header, times, seconds=6.0):
    marks = times.split()
    rows = [f"{('INV', 'PAR')[n % 2]};{marks[n]};{marks[n + 1]}" for n in range(len(marks) - 1)]
    turns = read_segmentation(write(folder / "t.csv", "\n".join([f"speaker;{header}", *rows])), None)
    return interviewer_spans(turns, seconds)


@pytest.mark.parametrize(
    ("header", "times"),
    [
        *(("begin;end", times) for times in ("0 2000 4000 6000", "0 2 4 6", "0,0 2,0 4,0 6,0", "0s 2s 4s 6000ms")),
        *(("start;end", times) for times in ("0:00 0:02 0:04 0:06", "0 00:00:02,000 00:00:04.0 00:00:06")),
        *((header, "0 2 4 6") for header in ("start_s;end_s", "Start time (sec);End time (sec)", "onset;offset")),
        ("Begin Time - ss.msec;End Time - ss.msec", "0 2 4 6"),
        ("start_ms;stop_ms", "0 2000 4000 6000"),
    ],
)
def test_a_segmentation_reads_the_same_in_any_unit(tmp_path, header, times):
    assert interviewer(tmp_path, header, times) == ((0, 2), (4, 6))


@pytest.mark.parametrize(
    ("header", "times", "seconds"),
    [
        ("begin;end", "2 4", 6),  # one turn
        ("begin;end", "0 0.5 1.5 2", 120),  # minutes
        ("begin;end", "0 20 45 90", 60),  # seconds, of a longer recording
        ("begin;end", "0 200 400 600", 6),  # hundredths
        ("begin;end", "0 32000 64000 96000", 6),  # samples
        ("start_frame;end_frame", "0 50 100 150", 6),
        ("begin;end", "10:30:00 10:30:02 10:30:06", 6),  # the time of day
    ],
)
def test_a_segmentation_in_an_unclear_unit_is_refused(tmp_path, header, times, seconds):
    with pytest.raises(InputError, match=r"t\.csv, line .*begin_s and end_s for seconds"):
        interviewer(tmp_path, header, times, seconds)


def test_thousands_are_not_taken_for_decimals(tmp_path):
    assert interviewer(tmp_path, "begin;end", "0 2'000 4'000 6'000") == ((0, 2), (4, 6))
    assert interviewer(tmp_path, "begin;end", "0 2,000 4,000 6,000") == ((0, 2), (4, 6))
    for header, times in (("begin;end", "0 800 1,200 6,000"), ("begin_ms;end_ms", "0 2.000 6.000")):
        with pytest.raises(InputError, match="thousands separators"):
            interviewer(tmp_path, header, times)


def test_a_short_turn_in_milliseconds_stays_short(tmp_path):
    assert interviewer(tmp_path, "begin;end", "0 250", 600) == ((0, 0.25),)
    assert interviewer(tmp_path, "begin_ms;end_ms", "0 2 4 6") == ((0, 0.002), (0.004, 0.006))
    write_segmentation(tmp_path / "w.csv", ((0.0, 0.0125),), 6)
    assert interviewer_spans(read_segmentation(tmp_path / "w.csv", None), 6) == ((0, 0.0125),)


@pytest.mark.parametrize("folder", ["AD", "Full_wave_enhanced_audio/cd"])
def test_no_file_vanishes_from_a_class_folder(tmp_path, folder):
    for name in ("S1.wav", "S1.pdf", "S2.ds2", "S3", "Thumbs.db"):
        write(tmp_path / folder / name, "")
    listing = listed(tmp_path)
    assert [row.id for row in listing.rows] == ["S1"]
    assert f"left out: {folder}/S2.ds2, {folder}/S3." in "".join(listing.warnings)
    assert f"1 other files are not read: {folder}/S1.pdf" in listing.notes
