import numpy as np
import pytest
import torch

from experiments.config.data import DataOptions
from experiments.config.presets import PRESETS
from experiments.corpus.loading import load_corpus
from experiments.corpus.recording import Recording
from experiments.corpus.sources import DEMO
from experiments.features import encoding, speech_features
from experiments.features.speech_features import SpeechCache
from experiments.features.store import Features
from nas.study.planning import make_plan
from nas.study.sampling import announce
from search_spaces.branches.ssl import SslBranch
from search_spaces.branches.ssl.source import pooled_groups
from search_spaces.encoders.families import family_of
from search_spaces.encoders.precision import Lowered
from search_spaces.migration import from_format_1
from tests import tiny

CPU = torch.device("cpu")
FUSION = PRESETS["fusion-practical"].settings


@pytest.fixture
def recordings(tiny_manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("DEMENTIA_NAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(speech_features, "fastest", lambda device: "float32")
    return load_corpus(tiny_manifest, DataOptions(), audio=True, text=False).recordings[:3]


@pytest.fixture
def decoded(monkeypatch):
    found, real = [], speech_features.chunks_of
    monkeypatch.setattr(speech_features, "chunks_of", lambda one, spec: found.append(one.id) or real(one, spec))
    return found


@pytest.fixture(params=["Hubert", "Wav2Vec2 large", "WavLM", "Whisper"])
def encoder(request, tmp_path):
    family, _, large = request.param.partition(" ")
    return tiny.whisper_model(tmp_path) if family == "Whisper" else tiny.speech_model(tmp_path, family, bool(large))


def architecture(model, **changes):
    changes = {f"ssl.{name}": value for name, value in changes.items()}
    return FUSION.changed({"modalities": "speech", "ssl.model": model} | changes).architecture


def test_pooled_models_keep_no_frames_and_share_one_pass(recordings, tiny_speech, decoded, tmp_path):
    store = Features(recordings, CPU)
    for changes in ({}, {"last_layers": 3}, {"layer_mix": "tsac"}, {"layer_mix": "single", "pooling": "max"}):
        store.dataset(architecture(tiny_speech, **changes))
    assert len(decoded) == 3 and not list((tmp_path / "cache" / "frames").glob("*.npy"))


def test_an_hour_of_a_base_model_takes_under_100_mb():
    assert 3600 / SslBranch().chunk_seconds * len(pooled_groups(12)) * 3 * 768 * 4 < 100e6


def test_only_the_frames_that_are_read_are_kept_and_expected_ones_need_no_second_pass(
    recordings, tiny_speech, decoded, tmp_path
):
    store, attentive = Features(recordings, CPU), architecture(tiny_speech, pooling="attentive", last_layers=2)
    store.expect(attentive)
    store.dataset(architecture(tiny_speech))
    store.dataset(attentive).batch(np.arange(3))
    assert len(decoded) == 3 and len(list((tmp_path / "cache" / "frames").glob("*.npy"))) == 3 * 2


def test_cached_statistics_are_those_of_the_cached_frames(recordings, tiny_speech):
    cached = SpeechCache(recordings, SslBranch(model=tiny_speech, chunk_seconds=0.3), CPU)
    frames = list(cached.frames(0, cached.groups))
    expected = [torch.stack([x.mean(1), x.std(1, correction=0).clamp_min(1e-3), x.amax(1)], 1) for x in frames]
    assert len(frames) > 1
    torch.testing.assert_close(cached.chunk_statistics(0, cached.groups), torch.stack(expected))
    torch.testing.assert_close(cached.chunk_statistics(0, [(2,), (0, 1)])[:, 0], torch.stack(expected)[:, 2])


@pytest.mark.parametrize(
    ("changes", "states"),
    [
        ({}, {2, 3}),
        ({"ssl.pooling": "mean"}, set()),
        ({"ssl.pooling": "attentive"}, {1, 2, 3}),
        ({"ssl.layer_mix": "single", "ssl.layer": 1}, {1}),
        ({"ssl.pooling": "mean", "ssl.layer_mix": "last", "ssl.last_layers": 1, "ssl.tuned_layers": 2}, {1}),
    ],
)
def test_a_search_announces_the_frames_that_its_trials_can_read(recordings, tiny_speech, changes, states):
    plan = make_plan("fusion", None, False, {"modalities": "speech", "ssl.model": tiny_speech} | changes)
    announce(plan, store := Features(recordings, CPU))
    assert set().union(*store._expected.values()) == states


def test_batches_of_equal_chunks_give_the_states_of_single_chunks(recordings, encoder, monkeypatch, tmp_path):
    branch, sizes, real = SslBranch(model=encoder, chunk_seconds=0.22), [], encoding.Encoding._encode

    def read():
        cached = SpeechCache(recordings, branch, CPU)
        return torch.cat(list(cached.frames(0, [(1,)])), 1), cached.chunk_statistics(0, cached.groups)

    def encode(self, stack, chunks, work):
        sizes.append(len(chunks))
        return real(self, stack, chunks, work)

    alone = read()
    monkeypatch.setenv("DEMENTIA_NAS_CACHE", str(tmp_path / "batched"))
    monkeypatch.setattr(encoding, "BATCH_SECONDS", {"cpu": 0.7})
    monkeypatch.setattr(encoding.Encoding, "_encode", encode)
    torch.testing.assert_close(read(), alone, atol=5e-3, rtol=2e-3)
    assert max(sizes) == 3 and sizes[-1] < 3


def test_a_held_sound_is_encoded_in_float32(recordings, tiny_speech):
    exact, low = (
        Features(recordings, CPU).speech_statistics(SslBranch(model=tiny_speech, precision=name), [(1,)])
        for name in ("float32", "bfloat16")
    )
    assert torch.equal(low, exact)  # these recordings are tones


def test_bfloat16_is_close_to_float32_and_cached_apart(recordings, encoder):
    recordings = [Recording("demo", "demo", DEMO.parent / "audio" / "demo02.ogg", digest="demo", keep=((0, 2),))]
    exact, low = (
        Features(recordings, CPU).speech_statistics(SslBranch(model=encoder, precision=name), [(1,), (2,)])
        for name in ("float32", "bfloat16")
    )
    assert 0 < (low - exact).norm() < 0.02 * exact.norm()


def test_a_layer_with_huge_attention_scores_stays_in_float32(tiny_speech):
    stack = family_of(tiny_speech).stack().eval().requires_grad_(False)
    attention = stack.layers[1].attention
    for part, scale in (
        (attention.q_proj, 100),
        (attention.k_proj, 20),
        (attention.v_proj, 20),
        (attention.out_proj, 20),
    ):
        part.weight *= scale
    attention.k_proj.bias += 1000
    stack.lower(torch.randn(8000, generator=torch.Generator().manual_seed(0)))
    assert [isinstance(layer, Lowered) for layer in stack.layers] == [True, False, True]


def test_auto_reads_a_whole_cache_in_either_precision_and_never_mixes_them(recordings, tiny_speech, monkeypatch):
    auto = SslBranch(model=tiny_speech)
    SpeechCache(recordings[:2], auto, CPU).fill()
    monkeypatch.setattr(speech_features, "fastest", lambda device: "bfloat16")
    assert [SpeechCache(some, auto, CPU).precision for some in (recordings[:2], recordings)] == ["float32", "bfloat16"]


def test_a_model_that_was_stored_in_format_1_stays_in_float32():
    stored = from_format_1({"architecture": {"speech": {"kind": "ssl"}}}, "genotype.json")
    assert stored["members"][0]["architecture"].branches["ssl"].precision == "float32"
