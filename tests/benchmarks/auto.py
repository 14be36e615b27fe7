"""The auto space against its rivals, by nested cross-validation on the same folds of all speakers.

python -m tests.benchmarks.auto --out FOLDER --data MANIFEST... [--scores MANIFEST...] [--rows auto probe ...]

The corpora of --data are classified, and those of --scores are regressions. A corpus whose folder holds transcripts is
read with them. The same command again resumes, and rows that are left out are printed if FOLDER holds them.
"""

import argparse
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from experiments.config.changes import SPEECH_MODEL
from experiments.corpus.sample import read_corpus
from experiments.corpus.splits import folds
from experiments.evaluation.baselines import Baselines
from experiments.features.store import Features
from experiments.training.protocols import Part, predictions
from experiments.training.runtime import CPU
from nas.study.planning import make_plan
from nas.workflows.nested import nested
from tests.benchmarks import nkululeko_peer

ENCODERS = ["facebook/wav2vec2-base-960h", "openai/whisper-base"]
ROWS = {
    "auto": "`auto`",
    "trained": "`auto` with 10 trials of networks",
    "fusion": "`fusion`",
    "networks": "`fusion`, networks alone",
    "probe": "Best-layer probe of wav2vec2",
    "whisper": "Best-layer probe of Whisper",
    "probes": "Best-layer probe of either",
    "markers": "Markers alone",
    "svm": "nkululeko: eGeMAPS, SVM",
    "xgb": "nkululeko: eGeMAPS, XGBoost",
    "shuffled": "`auto` on shuffled labels",
}


class Study:
    def __init__(self, data, task, options):
        self.data, self.task, self.options = data, task, options
        self.name = f"{(data if data.is_dir() else data.parent).name}{' score' * (task == 'mmse')}"
        self.folder, self.changes = options.out / self.name, {"task": task, SPEECH_MODEL: ENCODERS}
        self.plan = make_plan("auto", None, False, self.changes, corpus=data)
        self.recordings = read_corpus(data, self.plan.settings, self.plan.values("modalities")).recordings
        self.features = Features(self.recordings, CPU.device)

    def outer(self, recordings, seeds):
        return [
            Part(seed, fold, rest, rest[:0], held)
            for seed in seeds
            for fold, (rest, held) in enumerate(folds(recordings, np.arange(len(recordings)), self.task, 5, seed))
        ]

    def searched(self, plan, features, parts, row):
        return nested(plan, features, parts, self.folder / row, CPU, self.data)[0]

    def predict(self, row):
        seeds = range(self.options.repeats)
        parts, plan = self.outer(self.recordings, seeds), self.plan
        if row == "shuffled":  # each repeat has a shuffle of its own
            frames = []
            for seed in seeds:
                others = np.random.default_rng(seed).permutation(len(self.recordings))
                pairs = zip(self.recordings, (self.recordings[n] for n in others), strict=True)
                mixed = [replace(one, label=other.label, score=other.score) for one, other in pairs]
                frames.append(self.searched(plan, Features(mixed, CPU.device), self.outer(mixed, [seed]), row))
            return pd.concat(frames)
        if row == "trained":
            plan = make_plan("auto", None, False, self.changes | {"search.trials": 10}, corpus=self.data)
        if row in ("fusion", "networks"):
            (config := self.folder / "fusion.toml").write_text(f'[space]\n"speech.model" = {ENCODERS}\n')
            changes = {"task": self.task, "search.trials": self.options.trials}
            changes |= {"learner": "gradient"} if row == "networks" else {}
            changes |= {} if plan.settings.modalities == "both" else {"modalities": "speech"}
            plan = make_plan("fusion", None, False, changes, config)
        if row in ("auto", "trained", "fusion", "networks"):
            return self.searched(plan, self.features, parts, row)
        if row in ("svm", "xgb"):
            splits = [(part.train, part.test) for part in parts]
            found = nkululeko_peer.predictions(self.recordings, self.task, splits, row, self.options.nkululeko)
            return predictions(self.recordings, self.task, [(p, f[:, None]) for p, f in zip(parts, found, strict=True)])
        recipe = plan.recipe()
        models = {"probe": ENCODERS[row == "whisper"]} if row in ("probe", "whisper") else {}
        name = "markers" if row == "markers" else "probe"
        return Baselines(recipe, models).run(name, self.features, parts, self.folder, CPU)

    def result(self, row):
        file = self.folder / f"{row}.csv"
        if row in self.options.rows and not file.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            start = time.process_time()
            self.predict(row).to_csv(file, index=False)
            print(f"{self.name}, {row}: {time.process_time() - start:.0f} s of CPU", flush=True)
        return pd.read_csv(file) if file.exists() else None


def score(frame):
    """The mean over the repeats of the AUC, or of the RMSE, of all folds' predictions together."""
    repeats = [rows for _, rows in frame.groupby("seed")]
    if "prediction" in frame:
        return np.mean([np.sqrt(np.mean((rows["prediction"] - rows["label"]) ** 2)) for rows in repeats])
    return np.mean([roc_auc_score(rows["label"], rows["probability"]) for rows in repeats])


def calibration_slope(frame):
    logits = logit(frame["probability"].clip(1e-9, 1 - 1e-9)).to_numpy()[:, None]
    return LogisticRegression(alpha=0).fit(logits, frame["label"]).coef_[0, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", type=Path, nargs="*", default=[])
    parser.add_argument("--scores", type=Path, nargs="*", default=[])
    parser.add_argument("--rows", nargs="*", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--trials", type=int, default=20, help="of each fusion search")
    parser.add_argument("--nkululeko", help="the folder of its environment. Without it, one in --out")
    options = parser.parse_args()
    options.nkululeko = options.nkululeko or os.fspath(options.out.absolute() / "nkululeko")
    studies = [Study(path, "binary", options) for path in options.data]
    studies += [Study(path, "mmse", options) for path in options.scores]
    found = {row: [study.result(row) for study in studies] for row in ROWS}
    print(f"| system | {' | '.join(study.name for study in studies)} |\n|---|{'---|' * len(studies)}")
    for row, frames in found.items():
        print(f"| {ROWS[row]} | {' | '.join('' if frame is None else f'{score(frame):.3f}' for frame in frames)} |")
    slopes = ["" if f is None or "prediction" in f else f"{calibration_slope(f):.2f}" for f in found["auto"]]
    print(f"| Calibration slope of `auto` | {' | '.join(slopes)} |")


if __name__ == "__main__":
    main()
