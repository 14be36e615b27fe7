import csv
from dataclasses import replace

import openpyxl
import pytest

from experiments.corpus.manifest import write_manifest
from tests.test_experiments.corpus.samples import fields, load, notes, refusal, write

CLEAN = "id,transcript,label,split,score,age,sex\n001,t/é.txt,1,train,21.5,70,f\nNA,t/b.txt,0,test,,66,m\n"
EXPECTED = [("001", "one", 1, "train", 21.5, 70, "f"), ("NA", "two", 0, "test", None, 66, "m")]
NAMES = "id", "text", "label", "split", "score", "age", "sex"


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "t/é.txt", "one")
    write(tmp_path / "t/b.txt", "two")
    return tmp_path / "table.csv"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("21.5", "21,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " ,\u00a0 "),
        CLEAN.replace("21.5", '"21,5"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "sep=;\nOur study, wave 2\nID\n\n" + CLEAN.replace(",", ";"),
        CLEAN.upper(),
        CLEAN.replace(",1,", ",\uff21\uff24,").replace("70", "\uff17\uff10"),
        CLEAN.replace("/", "\\").replace("é", "e\u0301"),
        CLEAN.replace(",1,", ",Probable AD,").replace(",0,", ",control,"),
        CLEAN.replace(",1,", ",1.0,").replace(",,", ",N/A,").replace(",f\n", ",Female\n"),
        CLEAN.replace("score", "MMSE").replace("sex", "Gender"),
        CLEAN.replace("\nNA", "\n" + CLEAN.split()[0] + "\nNA"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(path, saved):
    assert fields(load(write(path, saved), needs="text labels"), *NAMES) == EXPECTED


def test_a_workbook_is_read_as_it_is_shown(path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet()
    for row in (
        ["Wave 2"],
        CLEAN.split()[0].split(","),
        [1, "t/é.txt", 1, "train", 21.5, 70, "f"],
        ["NA", "t/b.txt", False, "test", None, 66, "m"],
    ):
        sheet.append(row)
    sheet["A3"].number_format = "000"
    book.save(path.with_suffix(".xlsx"))
    assert fields(load(path.with_suffix(".xlsx"), needs="text labels"), *NAMES) == EXPECTED
    assert "not a readable .xlsx" in refusal(write(path.with_suffix(".xlsx"), CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",1,", ",ill,", "unrecognised label 'ill' (for 001). The values found are 'ill' (1), '0' (1)"),
        (",1,", ",-1,", "unrecognised label '-1'"),
        (",1,", ",AD?,", "unrecognised label 'AD?'"),
        ("21.5", "21,5", "line 2: more cells than the header"),
        ("21.5", "high", "line 2: the score 'high' is not a number"),
        ("21.5", "1e999", "not a number"),
        ("train", "valid", "the split 'valid'"),
        ("train", "", "in every row or in none: see 001"),
        ("1,train,21.5", ",train,", "needs a label or a score, and there is none for 001"),
        ("NA,", "001,", "duplicate id"),
        ("NA,", ",", "line 3: the row has no id"),
        (",f\n", ',"f\n', "line 2: a quote is not closed"),
        (",f\n", ',"f\nm"\n', "a cell runs over several lines"),
        ("age", "Label", "more than one column is headed label"),
        ("transcript", "words", "needs an audio or a transcript column"),
        ("t/b.txt", "the words themselves", "a transcript cell: a transcript must be the path"),
    ],
)
def test_a_faulty_manifest_gives_the_cause(path, old, new, message):
    assert message in refusal(write(path, CLEAN.replace(old, new)), needs="text labels")


def test_unread_columns_are_listed(path):
    assert "not read: spilt" in notes(load(write(path, CLEAN.replace("split", "spilt")), needs="text"))


def test_groups_of_ones_own_are_named_by_option(path):
    write(path, CLEAN.replace(",1,", ",PPA,").replace(",0,", ",depressed,"))
    assert fields(load(path, needs="text", cases="ppa", controls=["depressed"]), "label") == [(1,), (0,)]
    assert "no recording is in the group 'FTD'" in refusal(path, needs="text", cases="FTD", controls="PPA")
    assert "both take in" in refusal(path, needs="text", cases="PPA", controls="PPA")


def test_a_written_manifest_reads_back_and_holds_no_formula(path):
    first, second = load(write(path, CLEAN.replace(",1,", ",MCI,")), needs="text").recordings
    copy = path.parent / "elsewhere" / "copy.csv"
    write_manifest(copy, [replace(first, id="=1+1"), second], "ADReSS")
    row = next(csv.DictReader(copy.read_text().splitlines()))
    assert (row["id"], row["transcript"], row["label"], row["diagnosis"]) == ("'=1+1", "../t/é.txt", "1", "MCI")
    again = load(copy, needs="text")
    assert fields(again, *NAMES) == [("=1+1", *EXPECTED[0][1:]), EXPECTED[1]]
    assert (again.layout, again.recordings[0].diagnosis) == ("ADReSS", "MCI")
