import stat
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch
import transformers

from nas import api
from tests import tiny


@torch.no_grad()
def test_the_table_holds_each_models_pooled_layers(command, tiny_manifest, tiny_speech, tiny_text):
    rows = [
        {"id": row["id"].replace("000", "=0"), **{k: tiny_manifest.with_name(row[k]) for k in ("audio", "transcript")}}
        for row in tiny.read_rows(tiny_manifest)[:4]
    ]
    tiny.write_rows(Path("unlabelled.csv"), rows)
    words = "features", "unlabelled.csv", "--out", "table.csv", "--speech-model", tiny_speech, "--text-model", tiny_text
    assert command(*words).out == "table.csv\n" and stat.S_IMODE(Path("table.csv").stat().st_mode) == 0o600
    table = pd.read_csv("table.csv", dtype={"id": str})
    assert list(table["id"]) == ["'=0", "001", "002", "003"] and table.shape[1] == 1 + 4 * 2 * 16 + 3 * 16

    samples = torch.from_numpy(soundfile.read(rows[1]["audio"], dtype="float32")[0])
    frames = transformers.AutoModel.from_pretrained(tiny_speech)(
        samples[None], output_hidden_states=True
    ).hidden_states[2][0]
    found = table.filter(like=f"{Path(tiny_speech).name}/layer2/").iloc[1]
    assert np.allclose(found, torch.cat([frames.mean(0), frames.std(0, correction=0)]), atol=2e-3)
    ids = transformers.AutoTokenizer.from_pretrained(tiny_text)(rows[1]["transcript"].read_text(), return_tensors="pt")
    tokens = transformers.AutoModel.from_pretrained(tiny_text)(**ids, output_hidden_states=True).hidden_states[1][0]
    assert np.allclose(table.filter(regex=f"^{Path(tiny_text).name}/layer1/mean/").iloc[1], tokens.mean(0), atol=1e-5)

    frame = api.features("unlabelled.csv", speech_models=tiny_speech, text_models=[tiny_text])
    assert list(frame) == list(table) and np.array_equal(frame.iloc[:, 1:], table.iloc[:, 1:].astype("float32"))
    assert "would be overwritten" in command(*words, status=2).err


def test_a_table_needs_a_model_and_its_input(command, tiny_manifest, tiny_speech):
    assert "--speech-model" in command("features", tiny_manifest, "--out", "a.csv", status=2).err
    tiny.write_rows(Path("text.csv"), [{"id": "a", "transcript": tiny_manifest.with_name("000.txt")}])
    assert "no audio" in command("features", "text.csv", "--out", "a.csv", "--speech-model", tiny_speech, status=2).err
    assert not Path("a.csv").exists()
