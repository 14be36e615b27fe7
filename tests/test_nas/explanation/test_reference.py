"""The ranges that an explanation compares a person with."""

import numpy as np
import pytest
from scipy.stats.mstats import hdquantiles

from experiments.runs.reference import reference_of
from experiments.training.calibration import Outcomes

VALUES = np.random.default_rng(0).lognormal(size=11)


def range_of(values, targets, speakers=None, task="binary"):
    speakers = np.arange(len(values)) if speakers is None else np.array(speakers)
    return reference_of({"x": np.array(values, float)}, Outcomes(task, np.array(targets), speakers)).ranges.get("x")


def test_a_range_is_of_the_controls_and_holds_nobodys_value():
    found = range_of([*VALUES, np.nan, 50, 60], [0] * 12 + [1, 1])
    ends = [found.low, found.median, found.high]
    assert ends == pytest.approx(list(hdquantiles(VALUES, [0.1, 0.5, 0.9])), rel=1e-3) and found.speakers == 11
    assert not np.isclose(VALUES[:, None], ends, rtol=1e-3).any()
    assert range_of(VALUES, np.arange(11.0), task="mmse") == found


def test_many_recordings_of_one_person_neither_move_a_range_nor_make_one():
    assert range_of([*VALUES, *[VALUES[0]] * 9], [0] * 20, [*range(11), *[0] * 9]) == range_of(VALUES, [0] * 11)
    assert range_of([*VALUES[:9], *VALUES[:9], 7], [0] * 18 + [1], [*range(9), *range(10)]) is None


def test_a_count_that_is_often_zero_has_zero_in_its_range():
    assert range_of([0, 0, 0, *VALUES], [0] * 14).low == 0
