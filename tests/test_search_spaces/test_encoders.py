import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from fusion.pooling import AttentiveStatistics
from search_spaces.branches.ssl.module import FastAttention
from search_spaces.branches.text import TextBranch
from search_spaces.encoders import pretrained, text
from search_spaces.encoders.families import family_of
from search_spaces.encoders.text import tokenize
from search_spaces.errors import ModelUnavailable
from tests import tiny


def assert_states_are_transformers(name, samples, tolerance):
    stack, model = family_of(name).stack().eval(), transformers.AutoModel.from_pretrained(name).eval()
    scaled = transformers.AutoFeatureExtractor.from_pretrained(name)(
        samples.numpy(), sampling_rate=16000, return_tensors="pt"
    )
    with torch.no_grad():
        output, ours = model(scaled.input_values, output_hidden_states=True), stack(samples)
        for mine, theirs in zip(ours, [*output.hidden_states[:-1], output.last_hidden_state], strict=True):
            assert (mine - theirs[0]).norm() < tolerance * theirs.norm()
        torch.testing.assert_close(family_of(name).stack(first=2).eval()(ours[2])[-1], ours[-1])


@pytest.mark.parametrize("family", ["Hubert", "Wav2Vec2", "WavLM"])
@pytest.mark.parametrize("large", [False, True])
def test_every_speech_family_gives_transformers_states_from_any_layer(tmp_path, family, large):
    assert_states_are_transformers(tiny.speech_model(tmp_path, family, large), 0.1 + 0.1 * torch.randn(30_000), 1e-4)


def test_a_real_checkpoint_gives_transformers_states():
    torch.manual_seed(0)
    assert_states_are_transformers("facebook/wav2vec2-base-960h", 0.1 * torch.randn(24_000), 1e-3)


@pytest.mark.parametrize("length", [1, 399, 400, 2000])
def test_short_or_silent_audio_gives_every_state_in_training(tiny_speech, length):
    states = family_of(tiny_speech).stack().train()(torch.zeros(length))
    assert len(states) == 4
    assert all(state.isfinite().all() and len(state) >= 1 for state in states)


@pytest.mark.parametrize("family", ["Bert", "Roberta", "DistilBert"])
@pytest.mark.parametrize("pooling", ["cls", "mean"])
@pytest.mark.parametrize("checkpoint_tokens", [0, 2048])
def test_tuned_text_gives_the_padded_models_output_and_gradients(
    tmp_path, monkeypatch, family, pooling, checkpoint_tokens
):
    monkeypatch.setattr(text, "CHECKPOINT_TOKENS", checkpoint_tokens)
    spec = TextBranch(model=tiny.text_model(tmp_path, family), tuned_layers="all", pooling=pooling, projection=0)
    texts = ["the boy takes a cookie .", "uh", "water sink " * 9, ""]
    branch, model = spec.build(False).eval(), transformers.AutoModel.from_pretrained(spec.model).eval()
    padded = transformers.AutoTokenizer.from_pretrained(spec.model)(texts, padding=True, return_tensors="pt")
    states, mask = (
        model(padded.input_ids, attention_mask=padded.attention_mask).last_hidden_state,
        padded.attention_mask[..., None],
    )
    theirs = states[:, 0] if pooling == "cls" else (states * mask).sum(1) / mask.sum(1)
    ours = branch([tokenize(spec, one) for one in texts]).vector
    torch.testing.assert_close(ours, theirs)
    direction = torch.randn_like(ours)
    used = [p for name, p in model.named_parameters() if not name.startswith("pooler")]
    mine = torch.autograd.grad(ours, list(branch.parameters()), direction)
    torch.testing.assert_close(mine, torch.autograd.grad(theirs, used, direction), atol=1e-4, rtol=1e-4)


def test_windows_cover_the_whole_text_within_the_models_limit(tiny_text):
    long = "the boy takes a cookie . " * 30
    ids, lengths = tokenize(TextBranch(model=tiny_text), long)
    assert lengths == [62, 62, 62]
    whole = transformers.AutoTokenizer.from_pretrained(tiny_text)(long, add_special_tokens=False)["input_ids"]
    assert [token for window in ids.split(lengths) for token in window[1:-1].tolist()] == whole
    assert tokenize(TextBranch(model=tiny_text, overflow="truncate"), long).lengths == [64]


def test_a_checkpoint_without_some_weights_is_refused_and_not_filled_with_noise(tiny_text, tmp_path):
    shutil.copytree(tiny_text, tmp_path / "model")
    weights = tmp_path / "model" / "model.safetensors"
    save_file({k: v.clone() for k, v in load_file(weights).items() if "layer.1" not in k}, weights, {"format": "pt"})
    with pytest.raises(ModelUnavailable, match="(?s)lacks.*--text-model"):
        pretrained.encoder(str(weights.parent), "--text-model")


def test_a_model_of_the_wrong_kind_is_refused(tiny_text, tiny_speech):
    with pytest.raises(ModelUnavailable, match="(?s)bert model.*--speech-model"):
        family_of(tiny_text).stack()
    with pytest.raises(ModelUnavailable, match="(?s)hubert model.*--text-model"):
        TextBranch(model=tiny_speech).build(False)


@pytest.mark.parametrize(("width", "hidden", "scale"), [(16, 8, 1), (48, 32, 1), (768, 32, 30)])
def test_the_attention_kernels_give_the_plain_value_and_gradients(width, hidden, scale):
    torch.manual_seed(0)
    fast, plain = FastAttention(width, hidden), AttentiveStatistics(width, hidden).double()
    fast.vector.data.normal_()
    plain.load_state_dict(fast.state_dict())
    groups = [[scale * torch.randn(n, width) for n in lengths] for lengths in ((499, 130, 7), (64,), (1, 20))]
    found = []
    for module in (fast, plain):
        moments = module.moments([h.to(module.vector.dtype) for g in groups for h in g], *module.hidden.parameters())
        direction = torch.arange(moments.numel()).sin().view(moments.shape).to(moments)
        found.append([moments, *torch.autograd.grad(moments, list(module.parameters()), direction)])
    assert all((ours - exact).norm() < 1e-4 * exact.norm() for ours, exact in zip(*found, strict=True))
