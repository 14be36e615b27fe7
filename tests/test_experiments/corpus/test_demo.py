from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score

from experiments.config.data import DataOptions
from experiments.corpus import make_demo
from experiments.corpus.formats.audio import waveform
from experiments.corpus.loading import load_corpus
from experiments.corpus.sources import DEMO
from tests.test_experiments.corpus.samples import load


@pytest.fixture(scope="module")
def demo():
    return load_corpus(None, DataOptions(), audio=True, text=True)


def test_the_demo_is_small_clean_and_marked_as_synthetic(demo):
    assert (demo.name, demo.synthetic, demo.layout, demo.notes) == ("synthetic demo", True, None, ())
    assert load(DEMO.parent) == demo
    assert sum(file.stat().st_size for file in DEMO.parent.rglob("*.*")) < 4 * 10**6
    assert all(one.keep and one.interviewer_text for one in demo.recordings)
    planned = make_demo.speakers(np.random.default_rng(make_demo.SEED))
    assert [(one.diagnosis, one.split) for one in demo.recordings] == [(one.group, one.split) for one in planned]
    assert Counter(one.split for one in demo.recordings) == {"train": 40, "test": 20}


def test_sound_and_words_each_hold_part_of_the_signal_and_length_holds_none(demo):
    labels = [one.label for one in demo.recordings]
    dullness = [-np.log(np.diff(samples).std() / samples.std()) for samples in map(waveform, demo.recordings)]
    vague = CountVectorizer(vocabulary=["something", "anything", "stuff", "thing", "things", "doing", "uh", "um"])
    cues = np.array([dullness, vague.transform([one.text for one in demo.recordings]).toarray().sum(1)])
    sound, words = (roc_auc_score(labels, cue) for cue in cues)
    both = roc_auc_score(labels, (cues / cues.std(1, keepdims=True)).sum(0))
    assert 0.7 < min(sound, words) <= max(sound, words) < both - 0.03 < 0.95
    assert roc_auc_score(labels, [one.seconds for one in demo.recordings]) == pytest.approx(0.5, abs=0.1)
