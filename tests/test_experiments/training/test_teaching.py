import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from experiments.config.data import DataOptions
from experiments.config.search import SearchSettings
from experiments.corpus.loading import load_corpus
from experiments.features.store import Features
from experiments.training.runtime import CPU
from experiments.training.teaching.lessons import PERIOD, WIDTH, Lessons, Speech, speech_of
from experiments.training.teaching.muon import orthogonalised
from experiments.training.teaching.trainer import Teaching
from nas.oneshot.shortlist import cheapest, shortlist
from search_spaces.branches.taught import BANDS, TaughtBranch
from search_spaces.branches.taught.cost import multiply_adds
from search_spaces.branches.taught.student import MARGIN, Student, levelled, pooled
from search_spaces.darts.derivation import DARTS_V2, derive, random_cells
from search_spaces.darts.topology import EDGES, OPERATIONS
from tests import tiny


@pytest.fixture(scope="module")
def features(tiny_manifest):
    return Features(load_corpus(tiny_manifest, DataOptions(), audio=True, text=False).recordings, CPU.device)


@pytest.fixture(scope="module")
def branch(tmp_path_factory):
    teacher = tiny.whisper_model(tmp_path_factory.mktemp("whisper"))
    return TaughtBranch(teacher=teacher, cells=DARTS_V2, channels=8, window=32)


@pytest.mark.parametrize(("depth", "stride"), [(1, 2), (2, 4), (3, 2), (5, 4)])
def test_the_cost_and_the_shape_are_those_of_the_network(depth, stride):
    branch = TaughtBranch(cells=random_cells(depth), depth=depth, channels=6, stride=stride)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        maps = Student(branch).double().network.forward_features(torch.zeros(1, 3, BANDS, 400, dtype=torch.float64))
    assert multiply_adds(branch) == pytest.approx(counter.get_total_flops() / 2 / 4e6)
    assert (maps.shape[1] * maps.shape[2], maps.shape[3]) == (branch.frame_width, 400 // branch.period)


@pytest.mark.parametrize("window", [32, 256])
def test_each_target_is_that_of_its_own_frames_in_its_own_recording(window):
    lengths = np.array([3, 70, 33])
    numbers = torch.arange(lengths.sum()).float()
    lessons = Lessons(Speech(numbers.repeat_interleave(PERIOD)[:, None], numbers[:, None], lengths), window)
    for training in (None, object()):
        batch = lessons.batch(rows := lessons.rows_of([1]), training)
        assert torch.equal(batch.inputs["taught"][:, MARGIN:-MARGIN:PERIOD, 0], batch.targets)
        assert set(batch.inputs["taught"].flatten().tolist()) <= set(range(3, 73))
    assert set(lessons.batch(rows).targets.flatten().tolist()) == set(range(3, 73))
    assert lessons.batch(lessons.rows_of([1, 2], spans=2)).targets.flatten().tolist() == [
        *range(3, 35),
        105,
        *range(73, 104),
    ]


def test_the_targets_have_unit_variance_and_owe_nothing_to_the_rows_that_validate(features, branch):
    first, second = (speech_of(features, branch, np.arange(8), np.array([row])) for row in (9, 10))
    taught = first.lengths[:8].sum()
    assert torch.equal(first.targets[:taught], second.targets[:taught])
    assert first.targets[:taught].float().var(0).sum() == pytest.approx(WIDTH, rel=0.02)


@pytest.mark.parametrize(("depth", "stride"), [(1, 2), (2, 2), (2, 4)])
def test_a_student_learns_targets_that_follow_the_sound(branch, depth, stride):
    generator = torch.manual_seed(0)
    loudness = torch.randn(1000, 1, generator=generator).repeat_interleave(2, 0)
    spectrogram = loudness.repeat_interleave(PERIOD, 0) + torch.randn(2000 * PERIOD, BANDS, generator=generator)
    lessons = Lessons(Speech(spectrogram, loudness.expand(-1, WIDTH), np.array([1900, 100])), branch.window)
    shaped = branch.model_copy(update={"depth": depth, "stride": stride})
    assert Teaching(shaped, lessons, lessons.rows_of([0]), 4, (0,), CPU).fit(lessons.rows_of([1])).loss < 0.5


def test_the_vector_ignores_the_gain_and_exists_for_a_single_frame(branch):
    student, decibels = Student(branch).eval(), 10 * torch.randn(100, BANDS, generator=torch.manual_seed(0))
    quiet, loud = (pooled(student.frames(levelled(decibels + gain))) for gain in (-30, 0))
    assert torch.allclose(quiet, loud, atol=1e-3) and pooled(student.frames(levelled(decibels[:1]))).isfinite().all()


def test_a_shortlist_begins_with_the_favourite_and_keeps_to_its_cap():
    branch, weights = TaughtBranch(), np.random.default_rng(0).dirichlet(np.ones(len(OPERATIONS)), (2, len(EDGES)))
    free = list(shortlist(weights, branch, SearchSettings()))
    assert free[0] == derive(weights) and len(set(free)) == SearchSettings().shortlist
    for cap in (cheapest(branch), cheapest(branch) + 1):
        for cells in shortlist(weights, branch, SearchSettings(most_multiply_adds=cap)):
            assert multiply_adds(branch.model_copy(update={"cells": cells})) <= cap


@pytest.mark.parametrize("shape", [(3, 8, 8), (2, 24, 8), (1, 8, 72)])
def test_an_orthogonalised_matrix_keeps_its_directions_and_has_singular_values_near_one(shape):
    matrices = 1e-3 * torch.randn(shape, generator=torch.manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    middle = left.mT @ orthogonalised(matrices) @ right.mT
    values = middle.diagonal(dim1=1, dim2=2)
    assert torch.allclose(middle, values.diag_embed(), atol=1e-3) and ((values - 1).abs() < 0.35).all()
    assert not orthogonalised(torch.zeros(shape)).any()
