"""``dementia-nas predict`` and ``explain``"""

import json
from pathlib import Path
from typing import Any

from nas.workflows.trained import TrainedModel


def predict(model: TrainedModel, audio: Path, as_json: bool, how: dict[str, Any]) -> None:
    from experiments.corpus.formats.spreadsheet import csv_text
    from experiments.inference.recordings import is_one_recording

    table = model.predict(audio, **how)
    rows, about = table.to_dict("records"), {"synthetic": True} if model.folder.card.synthetic else {}
    if as_json:
        rows = [row | about for row in rows]
        print(json.dumps(rows[0] if is_one_recording(audio) else rows, indent=2))
    elif is_one_recording(audio):
        values = ", ".join(f"{name} {value:.3f}" for name, value in rows[0].items() if name != "id")
        print(f"{rows[0]['id']}: {values}{' (synthetic demo)' * bool(about)}")
    else:
        print(csv_text([list(table), *(map(str, row.values()) for row in rows)]), end="")


def explain(model: TrainedModel, audio: Path, out: Path | None, as_json: bool, how: dict[str, Any]) -> None:
    out = out or Path(f"{audio.stem}-explanation.html")
    found = model.explain(audio, out=out, **how)
    if not as_json:
        print(out)
        return
    maps = {name: values.tolist() for name, values in found.maps.items() if name != "grad_cam"}
    words = found.words._asdict() if found.words else {}
    print(json.dumps({**found.prediction, "output": found.output, **words, **maps, "page": str(out)}, indent=2))
