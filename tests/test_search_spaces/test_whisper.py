import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from search_spaces.encoders.families import family_of
from tests import tiny


@torch.no_grad()
def test_a_chunk_that_fills_the_positions_gives_transformers_states_from_any_layer(tmp_path):
    name, samples = tiny.whisper_model(tmp_path, frames=100), 0.1 * torch.randn(32_000)
    mel = transformers.WhisperFeatureExtractor(chunk_length=2)(
        samples.numpy(), sampling_rate=16000, return_tensors="pt"
    )
    output = transformers.AutoModel.from_pretrained(name).encoder.eval()(mel.input_features, output_hidden_states=True)
    ours = family_of(name).stack().eval()(samples)
    torch.testing.assert_close(torch.stack(ours), torch.cat([*output.hidden_states[:-1], output.last_hidden_state]))
    torch.testing.assert_close(family_of(name).stack(first=1, last=2).eval()(ours[1]), ours[1:3])


@torch.no_grad()
@pytest.mark.parametrize("length", [1, 399, 400, 480, 16_001, 16_160, 70_000])
def test_any_length_gives_only_its_own_frames(tmp_path, length):
    family = family_of(tiny.whisper_model(tmp_path, frames=100))
    states = torch.stack(family.stack().eval()(torch.zeros(length)))
    assert states.shape == (4, family.frames(length), 16) and states.isfinite().all()
    assert abs(family.frames(length) - length / 320) <= 1


def test_whisper_is_searched_tuned_and_exported(command, tiny_manifest, tmp_path, no_plots):
    words = "--space", "fusion", "--data", tiny_manifest, "--modalities", "speech", "--set", "search.folds=2"
    command("search", *words, "--speech-model", tiny.whisper_model(tmp_path / "whisper"), "--trials", 3, "--epochs", 2)
    changes = {"speech.tuned_layers": 1, "training.protocol": "holdout", "speech.layer_mix": "last"}
    command("retrain", "genotype.json", "--seeds", 1, "--epochs", 2, *tiny.sets(changes), "--out", "run")
    command("export", "run")
    stored, found = (
        pd.read_csv("run/predictions.csv"),
        pd.read_csv(io.StringIO(command("predict", "model", tiny_manifest).out)),
    )
    assert np.allclose(found.set_index("id")["probability"][stored["id"]], stored["probability"], atol=1e-5)
    assert '"probe"' in Path("run/metrics.json").read_text()
