"""The package's own Whisper against Transformers', and the forms in which checkpoints come."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from experiments.transcription import recognisers
from experiments.transcription.alignment import _first_frames, token_ends
from experiments.transcription.linear import FrameLinear, TokenLinear, has_int8
from experiments.transcription.recognisers import Whisper
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError
from tests.voices import speech

CPU, TINY = torch.device("cpu"), "openai/whisper-tiny"
needs_int8 = pytest.mark.skipif(not has_int8(CPU), reason="needs an x86 CPU with AVX2")


def load(name, language=None, int8=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recognisers, "has_int8", lambda device: int8)
        whisper = Whisper(str(name), language, CPU)
    whisper.verbatim = False
    return whisper


@pytest.fixture(scope="module")
def plain():
    return load(TINY, "en")


@pytest.fixture(scope="module")
def samples():
    return speech(1, 3)


def test_float32_gives_the_words_times_and_probabilities_of_transformers(plain, samples):
    model = pretrained.load("AutoModelForSpeechSeq2Seq", TINY, "", dtype="float32")
    inputs = plain.extractor(samples, sampling_rate=16000, return_tensors="pt", return_attention_mask=True)
    result = model.generate(
        **inputs, language="en", task="transcribe", return_token_timestamps=True, force_unique_generate_call=True,
        return_dict_in_generate=True, output_scores=True,
    )  # fmt: skip
    expected = plain._words(result["sequences"][0].tolist(), result["token_timestamps"][0].tolist())
    words = plain(samples)
    assert len(words) > 4 and [word.text for word in words] == [word.text for word in expected]
    assert [word.end for word in words] == pytest.approx([word.end for word in expected], abs=1e-4)
    fit = torch.stack(result["scores"]).log_softmax(-1).amax(-1).mean()
    assert plain.fit(samples, "en") == pytest.approx(float(fit), abs=1e-3)
    logits = model(inputs.input_features, decoder_input_ids=result["sequences"][:, :1]).logits[0, 0].detach()
    languages = logits[list(model.generation_config.lang_to_id.values())].softmax(0)
    assert plain.identify(samples) == pytest.approx(languages.numpy(), abs=1e-4)


@needs_int8
def test_8_bits_give_the_words_of_float32(plain, samples):
    rounded = load(TINY, "en", int8=True)
    assert rounded.identify(samples) == pytest.approx(plain.identify(samples), abs=0.05)
    words, expected = rounded(samples), plain(samples)
    assert [word.text.strip(".,") for word in words] == [word.text.strip(".,") for word in expected]
    assert [word.end for word in words[:-1]] == pytest.approx([word.end for word in expected[:-1]], abs=0.1)


@needs_int8
def test_8_bit_layers_keep_faint_frames_beside_loud_ones_and_never_overflow():
    torch.manual_seed(0)
    weight, bias, x = torch.randn(24, 70), torch.randn(24) / 1000, torch.randn(5, 70)
    weight[0], weight[1], x[1], x[2], x[3], x[4] = 1, 0, x[1] * 1000, x[2] / 1000, 0, (torch.arange(70) > 0)
    expected = x @ weight.T + bias
    for found in FrameLinear(weight, bias)(x), torch.stack(list(map(TokenLinear(weight, bias), x))):
        assert ((found - expected).norm(dim=1) < 0.02 * expected.norm(dim=1)).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (6, 40), (12, 5)])
def test_time_warping_takes_the_path_of_transformers(shape):
    from transformers.models.whisper.generation_whisper import _dynamic_time_warping

    cost = np.random.default_rng(0).normal(size=shape)
    rows, frames = _dynamic_time_warping(cost)
    assert _first_frames(cost) == frames[np.diff(rows, prepend=-1) > 0].tolist()
    assert np.isfinite(token_ends(torch.rand(2, *shape))).all()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A Whisper of random weights, which has the real vocabulary."""
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    folder = tmp_path_factory.mktemp("whisper")
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 8}
    sizes = {f"{part}_{key}": size for key, size in sizes.items() for part in ("encoder", "decoder")}
    torch.manual_seed(0)
    WhisperForConditionalGeneration(WhisperConfig(d_model=8, init_std=0.5, **sizes)).half().save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json", "preprocessor_config.json", "generation_config.json"):
        shutil.copy(pretrained.locate(TINY, "") / name, folder)  # Its alignment heads are in layers that this lacks.
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_an_old_checkpoint_in_shards_and_without_generation_settings_knows_its_languages(original, folder, samples):
    tensors, index = load_file(original / "model.safetensors"), {}
    for n in range(2):
        keys = list(tensors)[n::2]
        torch.save({key: tensors[key] for key in keys}, folder / f"pytorch_model-{n}.bin")
        index |= dict.fromkeys(keys, f"pytorch_model-{n}.bin")
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": index}))
    (folder / "model.safetensors").unlink()
    (folder / "generation_config.json").unlink()
    old, new = load(folder, "Greek"), load(original)
    assert old.languages == ["el"]
    found, expected = (dict(zip(one.known, one.identify(samples), strict=True)) for one in (old, new))
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_verbatim_recogniser_favours_fillers_in_english_alone(samples, monkeypatch):
    monkeypatch.setattr(recognisers, "FILLER_BIAS", 30)
    whisper = load(TINY, "en")

    @torch.inference_mode()
    def fillers(language):
        written = whisper._write(whisper._context(samples, keep=True), language, 4, True, whisper._prompt(language))
        return sum(whisper.tokenizer.decode([token]) in recognisers.FILLERS for token in written.tokens)

    plain = fillers("en"), fillers("de")
    whisper.verbatim = True
    assert fillers("en") > plain[0] and fillers("de") == plain[1]


def test_a_model_of_english_alone_gets_no_language_in_its_prompt(folder, samples, monkeypatch):
    (folder / "generation_config.json").write_text('{"is_multilingual": false}')
    whisper, read = load(folder), []
    step = whisper.decoder.step
    monkeypatch.setattr(whisper.decoder, "step", lambda *given: read.append(given[1]) or step(*given))
    whisper(samples[:4000])
    assert (whisper.languages, whisper.tokenizer.decode(read[:2])) == (["en"], "<|startoftranscript|><|notimestamps|>")


def test_a_damaged_or_incomplete_checkpoint_is_refused(original, folder):
    tensors = load_file(original / "model.safetensors")
    del tensors["model.decoder.layers.1.fc2.bias"]
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(InputError, match="lacks weights, such as decoder.layers.1.fc2.bias"):
        load(folder)
    (folder / "model.safetensors").write_bytes(b"<html>")
    with pytest.raises(InputError, match="cannot load the model"):
        load(folder)


def test_a_chunk_is_encoded_once_for_its_language_and_its_words(original, samples, monkeypatch):
    whisper, calls = load(original, "en"), []
    first, second = samples[:4000], samples[4000:8000]
    expected, encoder = [whisper(first), whisper(second)], whisper.encoder
    monkeypatch.setattr(whisper, "encoder", lambda mel: calls.append(mel) or encoder(mel))
    whisper.identify(first), whisper.identify(second), whisper.fit(first, "de")
    assert [whisper(first), whisper(second)] == expected
    assert (len(calls), whisper._states) == (2, {})
