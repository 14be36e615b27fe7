import json
from pathlib import Path

import pytest

from nas.oneshot.interchange import from_nni, from_text, to_nni, to_text
from search_spaces.darts.derivation import DARTS_V2, random_cells
from search_spaces.genotype import read_genotype

STORED = Path(__file__).parents[2] / "test_search_spaces" / "format_1.json"
NORMAL, REDUCE = list(DARTS_V2.normal), list(DARTS_V2.reduce)
TEXT = f"Genotype(normal={NORMAL}, normal_concat=[2, 3, 4, 5], reduce={REDUCE}, reduce_concat=range(2, 6))"


def test_cells_survive_both_forms():
    for cells in map(random_cells, range(10)):
        assert from_text(to_text(cells), "") == from_nni(to_nni(cells), "") == cells


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        f"\ufeffDARTS_V2 = {TEXT}  # best\r\n\r\n",
        f"04/12 10:01:33 PM genotype = {TEXT}\n04/12 10:01:34 PM train 000 0.69",
        f"from collections import namedtuple\nGenotype = namedtuple('Genotype', 'a b')\n\nX = {TEXT}\nDARTS = X\n",
        f"Genotype(\n  {NORMAL},\n  range(2, 6),\n  {REDUCE},\n  (2, 3, 4, 5),\n)",
        json.dumps(to_nni(DARTS_V2)),
        repr(to_nni(DARTS_V2)),
    ],
)
def test_cells_as_people_paste_them_give_one_genotype(command, text):
    Path("cells.txt").write_text(text)
    command("convert", "cells.txt", "--out", "genotype.json")
    assert read_genotype(Path("genotype.json")).members[0].architecture.cells == DARTS_V2
    assert "exists" in command("convert", "cells.txt", "--out", "genotype.json", status=2).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Genotype(normal=open('ran', 'w'), reduce=[])", "nothing but literals"),
        (TEXT.replace("[2, 3, 4, 5]", "[4, 5]"), "normal_concat"),
        (TEXT.replace("dil_conv_3x3", "conv_7x1_1x7"), "conv_7x1_1x7"),
        (TEXT + "\n" + TEXT, "2 genotypes"),
        ('{"normal/op_2_0": "skip_connect"}', "normal/input_2_0"),
        ("(" * 5000, "expected"),
    ],
)
def test_other_text_is_refused_and_never_run(command, text, cause):
    Path("cells.txt").write_text(text)
    error = command("convert", "cells.txt", status=2).err
    assert "cells.txt" in error and cause in error and not Path("ran").exists()


def test_a_base_keeps_all_but_its_cells(command):
    assert from_text(command("convert", STORED, "--to", "darts").out, "") == DARTS_V2
    Path("nni.json").write_text(json.dumps(to_nni(random_cells(0))))
    command("convert", "nni.json", "--base", STORED, "--out", "new.json")
    new, old = read_genotype(Path("new.json")), read_genotype(STORED)
    (after,), (before,) = new.members, old.members
    assert after.architecture.cells == random_cells(0) and new.training == old.training
    assert (after.learner, after.architecture.fusion) == (before.learner, before.architecture.fusion)
