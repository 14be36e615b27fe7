import numpy as np
import pytest

from experiments.corpus.confounds import confounds
from experiments.corpus.recording import Encoding, Recording
from tests.test_experiments.corpus.samples import load, write_audio

USUAL = Encoding(16_000, "flac", 1)
PHONE = USUAL._replace(rate=8000)


def corpus(*groups, takes=1):
    """Each group is a number of people, their encoding and their other fields."""
    people = [(encoding, fields) for count, encoding, fields in groups for _ in range(count)]
    return [
        Recording(f"p{n}-{take}", f"p{n}", encoding=encoding, **fields)
        for n, (encoding, fields) in enumerate(people)
        for take in range(takes)
    ]


@pytest.mark.parametrize(
    ("odd", "name"),
    [(PHONE, "sample rate"), (USUAL._replace(codec="mp3"), "codec"), (USUAL._replace(channels=2), "channel count")],
)
def test_a_property_that_follows_the_label_is_named(odd, name):
    (warning,) = confounds(corpus((20, USUAL, {"label": 0}), (10, USUAL, {"label": 1}), (10, odd, {"label": 1})))
    assert warning.startswith(f"The {name} follows the label: 10 of 20 people with label 1")


def test_a_few_odd_files_in_both_classes_are_no_warning():
    groups = (29, USUAL, {"label": 0}), (1, PHONE, {"label": 0}), (26, USUAL, {"label": 1}), (4, PHONE, {"label": 1})
    assert confounds(corpus(*groups)) == []


def test_people_are_counted_and_not_their_recordings():
    assert (
        confounds(corpus((10, USUAL, {"label": 0}), (8, USUAL, {"label": 1}), (2, PHONE, {"label": 1}), takes=9)) == []
    )


def test_scores_and_diagnoses_are_tested_too():
    (warning,) = confounds(corpus((8, USUAL, {"score": 28}), (8, PHONE, {"score": 17})))
    assert "follows the score" in warning
    mci, dementia = ({"label": 1, "diagnosis": name} for name in ("MCI", "dementia"))
    (warning,) = confounds(corpus((8, USUAL, mci), (8, PHONE, dementia)))
    assert "people with dementia" in warning


def test_false_warnings_are_rare():
    rng = np.random.default_rng(0)
    encodings = [USUAL, PHONE, Encoding(16_000, "mp3", 1)]
    draws = [corpus(*((1, encodings[rng.integers(3)], {"label": n % 2}) for n in range(60))) for _ in range(100)]
    assert sum(bool(confounds(draw)) for draw in draws) <= 5


def test_every_command_that_loads_the_corpus_is_warned(tmp_path):
    for label, rate in (("HC", 16_000), ("AD", 8000)):
        for name in ("ash", "elm", "fir", "oak", "yew"):
            write_audio(tmp_path / label / f"{name}{label.lower()[::-1]}.wav", rate=rate)
    assert any(note.startswith("Warning: The sample rate follows") for note in load(tmp_path, needs="audio").notes)
