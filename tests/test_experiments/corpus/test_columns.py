"""The user's own columns: how they are found and read, and which are refused."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from experiments.config.data import DataOptions
from experiments.config.settings import Settings
from experiments.corpus.columns.training import with_columns
from experiments.corpus.manifest import write_manifest
from experiments.corpus.recording import DIAGNOSES, Recording
from experiments.corpus.sample import Sample, fingerprint
from experiments.corpus.sources import list_corpus
from experiments.features import cache
from experiments.features.store import Features
from search_spaces.errors import InputError

COUNT, TRAIN = 80, 60
RANDOM = np.random.default_rng(0)
ROWS = np.arange(COUNT)
LABELS, NOISE = ROWS % 2, RANDOM.standard_normal(COUNT)
SCORES = (27 - 4 * LABELS + 2 * RANDOM.standard_normal(COUNT)).round(1)
NAN = float("nan")


def sample_of(columns, train=TRAIN):
    rows = [
        Recording(
            f"r{n}", f"p{n}", label=n % 2, diagnosis=DIAGNOSES[[0, 1, 0, 2][n % 4]], score=SCORES[n],
            age=60.0 + n % 7, sex="fm"[n // 2 % 2],
            columns={name: str(cells[n % len(cells)]) for name, cells in columns.items()},
        )
        for n in range(COUNT)
    ]  # fmt: skip
    return Sample(tuple(rows[:train]), tuple(rows[train:]), "study")


def read(columns, names=None, train=TRAIN, **changes):
    settings = Settings().changed({"columns.names": names or list(columns), **changes})
    sample, (settings,) = with_columns(sample_of(columns, train), settings)
    branch = settings.branch("columns")
    return branch, branch.featurise(Features(sample.train + sample.test, torch.device("cpu")), False).values


def test_numbers_categories_and_empty_cells_become_a_matrix():
    columns = {
        "Years": ["12,5", "", "\u22123", "NA", "1e1"],
        "drug": ["None", "done pezil", "n/a", "Done  Pezil", "none"],
    }
    branch, values = read(columns, ["years", "Gender", "drug"])
    assert branch.columns == ("Years", "sex=f", "sex=m", "drug=done pezil", "drug=none")
    expected = [[12.5, 1, 0, 0, 1], [NAN, 1, 0, 1, 0], [-3, 0, 1, NAN, NAN], [NAN, 0, 1, 1, 0], [10, 1, 0, 0, 1]]
    np.testing.assert_array_equal(values[:5], np.float32(expected))
    assert values.dtype == torch.float32


def test_signs_and_numeric_codes_can_be_categories():
    branch, _ = read({"amyloid": "+-+", "site": ["1", "2.0", "2"]}, **{"columns.categories": "Site"})
    assert branch.columns == ("amyloid=+", "amyloid=-", "site=1", "site=2")


def test_patterns_select_sorted_columns_and_pass_over_constant_ones(capsys):
    columns = {"os_mfcc[2]": NOISE, "OS_mfcc[1]": NOISE[::-1], "os_zero": "0", "other": NOISE}
    assert read(columns, ["os_*"])[0].names == ("OS_mfcc[1]", "os_mfcc[2]")
    assert "os_zero" in capsys.readouterr().err
    assert read(columns, ["os_mfcc[2]", "age, sex"])[0].names == ("os_mfcc[2]", "age", "sex")


def test_rare_categories_are_not_stored_and_unknown_ones_are_reported(capsys):
    towns = ["Ely", *["York", "York", "Leeds"] * 25, "Bath", "Bath", "Bath", "Bath"]
    branch, values = read({"town": towns})
    assert branch.columns == ("town=(other)", "town=leeds", "town=york")
    assert values[0].tolist() == values[-1].tolist() == [1, 0, 0]
    branch, values = read({"town": ["York", *towns[1:]]})
    assert branch.categories == ("town=leeds", "town=york")
    assert values[-1].isnan().all()
    assert "No training speaker has the town of r76, r77, r78, r79" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["12", "9", ">20"], "recording r2: the x cell is not a plain number"),
        (["12 years", "9 years", "16 years"], "without a unit"),
        (["12", "9", "inf"], "not a plain number"),
        (["12", "9", "#DIV/0!"], "spreadsheet error"),
        (["12", "9", "-999"], "code for a missing value"),
        (["12", "9", "10", "11", "16", "18", "99"], "code for a missing value"),
        (["950", "1,200", "700"], "thousands"),
        ([f"a note {n}" for n in ROWS], "neither numbers nor categories"),
        (["0"] * TRAIN + ["1"] * 20, "copy of the split"),
        (1000 + RANDOM.permutation(COUNT), "as an id does"),
        (np.sort(RANDOM.choice(10**6, COUNT, replace=False)), "as an id does"),
        (LABELS, "gives the label away"),
        (["well", "ill"], "gives the label away"),
        ([2, 1, 2, 3], "gives the label away"),
        (LABELS ^ (ROWS == 5), "gives the label away"),
        (10 * LABELS + NOISE, "gives the label away"),
        (np.exp(3 * (2 * LABELS - 1) * abs(NOISE)) % 1e6, "gives the label away"),
        (["english" if n % 2 else f"tongue {n}" for n in ROWS], "gives the label away"),
        ([noise if label else "" for noise, label in zip(NOISE, LABELS, strict=True)], "which of its cells are empty"),
    ],
)
def test_a_bad_column_is_refused_with_its_cause(cells, cause):
    with pytest.raises(InputError, match=cause):
        read({"x": cells})


@pytest.mark.parametrize(
    "cells",
    [[-1, 1, 1], [0, 0, 1, 2, 9], [0, 1, 2, 3, 4, 5, 9], [88, 99, 101, 110, 95, 120, 104], ["0,125", "1,250", "2"]],
)
def test_honest_numbers_that_look_like_codes_are_read(cells):
    assert read({"x": cells})[1][: len(cells), 0].tolist() == [float(str(cell).replace(",", ".")) for cell in cells]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Label", "is the label"), ("dx", "is the label"), ("id", "is no measure"), ("split", "is no measure"),
        ("Patient no.", "is no measure"), ("educaton", "Did you mean education"), ("os_*", "no column matches"),
        ("twice", "more than one column"),
    ],
)  # fmt: skip
def test_a_bad_name_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        read({"education": NOISE, "twice": NOISE, "Twice #9": NOISE}, [name])


@pytest.mark.parametrize(
    ("columns", "names", "task", "cause"),
    [
        ({}, ["mmse"], "mmse", "gives the score away"),
        ({"x": (100 - SCORES / 0.3).round()}, None, "mmse", "gives the score away"),
        ({"x": np.exp(SCORES / 2)}, None, "mmse", "gives the score away"),
        ({"a": SCORES / 2 + 2 * NOISE, "b": SCORES / 2 - 2 * NOISE}, None, "mmse", "together give the score away"),
        ({"x": ["well", "ill"]}, None, "mmse", "the label under another name"),
        ({"x": [0, 0, 0, 1]}, None, "three-class", "gives the label away"),
        ({"is_mci": [0, 1, 0, 0], "is_ad": [0, 0, 0, 1]}, None, "binary", "together give the label away"),
    ],
)
def test_copies_are_refused_in_every_task(columns, names, task, cause):
    with pytest.raises(InputError, match=cause):
        read(columns, names, task=task)


def test_only_training_rows_are_judged():
    assert read({"x": np.where(ROWS < 12, NOISE, 50 * LABELS)}, train=12)[0].names == ("x",)
    with pytest.raises(InputError, match="gives the label away"):
        read({"x": np.where(ROWS < 12, LABELS, NOISE)}, train=12)


def test_a_strong_predictor_that_separates_few_speakers_gets_a_warning(capsys):
    assert read({"x": LABELS + RANDOM.uniform(0, 0.99, COUNT)}, train=20)[0].names == ("x",)
    assert "Warning: By itself, x tells the label" in capsys.readouterr().err


def test_a_cognitive_test_beside_a_diagnosis_is_remarked_on(capsys):
    read({"MoCA_total": SCORES, "surface": NOISE}, ["moca_total", "surface", "mmse"])
    assert "A cognitive test, such as MoCA_total, score, is often" in capsys.readouterr().err


def test_a_fingerprint_holds_only_the_columns_that_are_read():
    def of(columns, names):
        return fingerprint(
            with_columns(sample_of(columns), Settings().changed({"columns.names": names}))[0].train, "binary"
        )

    first, second = {"x": NOISE, "y": NOISE}, {"x": NOISE, "y": -NOISE}
    assert of(first, []) == cache.digest([(f"r{n}", f"p{n}", "", None, None, n % 2) for n in range(TRAIN)])
    assert of(first, ["x"]) == of(second, ["x"])
    assert of(first, ["y"]) != of(second, ["y"])
    assert not [key for key in Settings().record() if key.startswith("columns")]


def test_a_written_manifest_keeps_the_other_columns(tmp_path):
    (tmp_path / "a.csv").write_text(";id;audio;Patient;Years, school;note\n0;a;a.wav;p1;12,5;=1+1\n1;b;b.wav;p2;;ok\n")
    rows = list_corpus(tmp_path / "a.csv", DataOptions()).rows
    write_manifest(tmp_path / "b.csv", [replace(row, speaker="p3") for row in rows])
    expected = [{"Years, school": "12,5", "note": "=1+1"}, {"Years, school": "", "note": "ok"}]
    assert [row.columns for row in list_corpus(tmp_path / "b.csv", DataOptions()).rows] == expected
