import stat
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch
import transformers

from nas import api
from search_spaces.branches.markers import MARKERS, LanguageBranch, MarkersBranch
from tests import tiny


@torch.no_grad()
def test_the_table_holds_each_models_pooled_layers(command, tiny_manifest, tiny_speech, tiny_text):
    rows = [
        {"id": row["id"].replace("000", "=0"), **{k: tiny_manifest.with_name(row[k]) for k in ("audio", "transcript")}}
        for row in tiny.read_rows(tiny_manifest)[:4]
    ]
    tiny.write_rows(Path("unlabelled.csv"), rows)
    words = "features", "unlabelled.csv", "--out", "table.csv", "--speech-model", tiny_speech, "--text-model", tiny_text
    words += "--language-model", "none"
    assert command(*words).out == "table.csv\n" and stat.S_IMODE(Path("table.csv").stat().st_mode) == 0o600
    table = pd.read_csv("table.csv", dtype={"id": str})
    assert list(table["id"]) == ["'=0", "001", "002", "003"]
    assert table.shape[1] == len(MARKERS) - 1 + 4 * 2 * 16 + 3 * 16

    samples = torch.from_numpy(soundfile.read(rows[1]["audio"], dtype="float32")[0])
    frames = transformers.AutoModel.from_pretrained(tiny_speech)(
        samples[None], output_hidden_states=True
    ).hidden_states[2][0]
    found = table.filter(like=f"{Path(tiny_speech).name}/layer2/").iloc[1]
    assert np.allclose(found, torch.cat([frames.mean(0), frames.std(0, correction=0)]), atol=2e-3)
    ids = transformers.AutoTokenizer.from_pretrained(tiny_text)(rows[1]["transcript"].read_text(), return_tensors="pt")
    tokens = transformers.AutoModel.from_pretrained(tiny_text)(**ids, output_hidden_states=True).hidden_states[1][0]
    assert np.allclose(table.filter(regex=f"^{Path(tiny_text).name}/layer1/mean/").iloc[1], tokens.mean(0), atol=1e-5)

    frame = api.features("unlabelled.csv", speech_models=tiny_speech, text_models=[tiny_text], language_model="none")
    assert list(frame) == list(table)
    assert np.array_equal(frame.iloc[:, 1:], table.iloc[:, 1:].astype("float32"), equal_nan=True)
    assert "would be overwritten" in command(*words, status=2).err


def test_the_table_holds_the_markers_that_each_rows_files_allow(command, tiny_manifest, tiny_language):
    Path("said.txt").write_text("The boy takes a cookie. Uh the girl takes a thing.")
    audio = tiny_manifest.with_name("000.wav")
    rows = [{"id": "nan", "audio": "", "transcript": "said.txt"}, {"id": "b", "audio": audio, "transcript": ""}]
    tiny.write_rows(Path("mixed.csv"), rows)
    command("features", "mixed.csv", "--out", "a.csv", "--language-model", tiny_language)
    written, heard = tiny.read_rows(Path("a.csv"))
    assert list(written) == ["id", *(marker.name for marker in MARKERS)] and written["id"] == "nan"
    assert (written["filler_rate"], written["pitch_median"], heard["filler_rate"]) == ("10", "", "")
    assert 300 < float(heard["pitch_median"]) < 500 and heard["pause_mean"] == "" and float(written["surprisal"]) > 0
    assert list(api.features(tiny.write_rows(Path("b.csv"), rows[1:]))) == ["id", *MarkersBranch().columns]
    text = api.features(tiny_manifest, modalities="text", language_model="none")
    assert list(text) == ["id", *LanguageBranch(model="none").columns]
    for words, cause in (
        (["mixed.csv", "--modalities", "both"], "no audio for nan"),
        (["b.csv", "--language-model", "none"], "no transcripts"),
        (["b.csv", "--modalities", "speech", "--text-model", "any"], "--text-model has no effect"),
    ):
        assert cause in command("features", *words, "--out", "c.csv", status=2).err


def test_a_model_needs_its_input(command, tiny_manifest, tiny_speech):
    tiny.write_rows(Path("text.csv"), [{"id": "a", "transcript": tiny_manifest.with_name("000.txt")}])
    assert "no audio" in command("features", "text.csv", "--out", "a.csv", "--speech-model", tiny_speech, status=2).err
    assert not Path("a.csv").exists()
