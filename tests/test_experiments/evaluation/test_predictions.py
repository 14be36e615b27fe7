import csv

import numpy as np
import pandas as pd
import pytest

from experiments.evaluation.predictions import read_predictions, write_predictions
from search_spaces.errors import InputError

IDS = ["001", "NA", "1.0", "=1+1", "'=1+1", "+a", "-a", "-1", "@a", " =a", "\ta", "a\rb", "'a", 'é,"x"\n']


def test_round_trip_keeps_ids_and_every_digit(tmp_path):
    frame = pd.DataFrame({"id": IDS, "seed": 3, "label": 1.0, "probability": np.random.default_rng(0).random(len(IDS))})
    frame = frame.assign(speaker=IDS[::-1], age=71.5, sex="f")
    frame.loc[1, ["label", "age", "sex"]] = np.nan
    write_predictions(tmp_path / "p.csv", frame)
    pd.testing.assert_frame_equal(read_predictions(tmp_path / "p.csv"), frame, check_exact=True)
    with (tmp_path / "p.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[1][:3] == ["001", "3", "1"]
    assert [text for row in rows for text in row if text.lstrip().startswith(tuple("=+-@"))] == ["-1", "-1"]


def test_recordings_are_their_own_speakers_by_default(tmp_path):
    (tmp_path / "p.csv").write_text("id,seed,label,prediction\n007,0,21,19.5\n")
    assert list(read_predictions(tmp_path / "p.csv").speaker) == ["007"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        (b"", "not a CSV"),
        (b"\xff\xfe\x00", "not a CSV"),
        (b"id,label\na,1\n", "no column for seed, probability"),
        (b"id,seed,label,probability\na,,1,0.5\n", "no seed"),
        (b"id,seed,label,probability\na,0,1,high\n", "column probability"),
    ],
)
def test_damaged_files_are_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "p.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"p.csv: .*{cause}"):
        read_predictions(tmp_path / "p.csv")
