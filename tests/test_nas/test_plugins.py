import json
import re
import shutil
from pathlib import Path

import numpy as np

from tests import tiny
from tests.processes import finish, start

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_manuals_plug_ins_are_searched_retrained_and_needed_again(command, tiny_manifest, tiny_text, monkeypatch):
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text().partition("## Plug-ins")[2], re.DOTALL)
    Path("mine.py").write_text("\n".join(examples))
    Path("clinic").mkdir()
    for row in tiny.read_rows(tiny_manifest):
        for suffix in ("wav", "txt"):
            group = "HC" if row["label"] == "HC" else "AD"
            shutil.copy(tiny_manifest.with_name(f"{row['id']}.{suffix}"), f"clinic/Clinic_{group}_{row['id']}.{suffix}")
    words = "--data", "clinic", "--text-model", tiny_text, "--trials", 1, "--epochs", 2, "--one-shot"
    small = tiny.sets(
        tiny.CELLS | {"speech.depth": 1, "speech.channels": 2, "search.reruns": 0, "search.beta_decay": 0}
    )
    for strategy in ("darts", "gdas"):
        finish(start("--plugin", "mine.py", "search", *words, *small, "--strategy", strategy, "--out", strategy))
        moved = np.ptp(np.load(f"{strategy}/trials/0000/alphas.npy")[:, 1, :, 8], axis=0)
        assert moved.max() > 1e-3
    genotype = json.loads(Path("gdas/genotype.json").read_text())
    assert "product" in genotype["provenance"]["search"]["diagnostics"]["fusion.operator"]["weights"]
    genotype["architecture"]["fusion"]["operator"] = "product"
    genotype["architecture"]["speech"]["cells"]["reduce"][0][0] = "conv_1x7"
    Path("genotype.json").write_text(json.dumps(genotype))
    assert "--plugin" in command("retrain", "genotype.json", status=2).err
    monkeypatch.setenv("DEMENTIA_NAS_PLUGINS", "mine.py")
    finish(start("retrain", "genotype.json", "--seeds", 1, "--epochs", 1))
    finish(start("plot", "gdas"))
