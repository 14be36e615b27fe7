import numpy as np
import pytest

from experiments.config.presets import PRESETS, WITHOUT_TEST_SPLIT
from experiments.corpus.recording import Recording
from experiments.corpus.sample import Sample
from experiments.corpus.splits import folds, hold_out
from experiments.training.protocols import Part, plan, predictions


def people(count, visits=lambda n: 1, prefix=""):
    return tuple(
        Recording(f"{prefix}{n}-{visit}", f"{prefix}{n}", label=n % 2, score=n % 30)
        for n in range(count)
        for visit in range(visits(n))
    )


@pytest.mark.parametrize("task", ["binary", "mmse"])
@pytest.mark.parametrize("seed", range(10))
def test_splits_keep_speakers_whole_and_classes_even(task, seed):
    generator = np.random.default_rng(seed)
    recordings = people(int(generator.integers(12, 80)), lambda n: generator.integers(1, 5))
    rows = np.arange(len(recordings))
    pairs = folds(recordings, rows, task, 5, seed)
    assert sorted(np.concatenate([held for _, held in pairs])) == list(rows)
    for rest, held in [*pairs, hold_out(recordings, rows, task, 0.3, seed)]:
        assert sorted([*rest, *held]) == list(rows)
        assert not {recordings[row].speaker for row in rest} & {recordings[row].speaker for row in held}
        if task == "binary":
            counts = [
                len({recordings[row].speaker for row in held if recordings[row].label == label}) for label in (0, 1)
            ]
            assert abs(counts[0] - counts[1]) <= 1


def test_the_papers_protocols_at_the_size_of_adress():
    sample = Sample(people(108), people(48, prefix="t"), "invented")
    sizes = lambda parts: [(len(p.train), len(p.valid), len(p.test)) for p in parts]  # noqa: E731
    assert sizes(plan(sample, PRESETS["hubert-mine"].settings)) == [(70, 38, 48)] * 5
    assert sizes(plan(sample, PRESETS["tsac-att"].settings)) == [(96, 12, 48)] * 9
    parts = plan(sample, PRESETS["tsac-att"].settings.changed(WITHOUT_TEST_SPLIT["tsac-att"]))
    assert len(parts) == 10 and sorted(np.concatenate([part.test for part in parts])) == list(range(156))
    assert all(sorted([*part.train, *part.valid, *part.test]) == list(range(156)) for part in parts)


def test_a_vote_counts_models_where_an_average_weighs_them():
    none, row = np.arange(0), np.arange(1)
    outputs = [(Part(0, n, none, none, row), np.array([[1 - p, p]])) for n, p in enumerate((0.55, 0.55, 0.01))]
    assert predictions(people(1), "binary", outputs)["probability"][0] == pytest.approx(0.37)
    assert predictions(people(1), "binary", outputs, vote=True)["probability"][0] == pytest.approx(2 / 3, abs=1e-5)
