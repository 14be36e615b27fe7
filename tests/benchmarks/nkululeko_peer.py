"""nkululeko as a peer: its eGeMAPS features with its SVM or XGBoost, on the splits that a benchmark gives it.

nkululeko runs in a virtual environment of its own, because openSMILE's licence is non-commercial. It hears the same
16 kHz samples as our models. Its features are standardised and its classes weighted, by its own options. Everything
else is at its defaults, except that support vector regression gets the classifier's C of 1: at its own default of
0.001 it predicts nearly a constant.

    python -m tests.benchmarks.nkululeko_peer FOLDER CORPUS...            extracts the features beforehand
    python -m tests.benchmarks.nkululeko_peer FOLDER CORPUS --confirm     compares one split with nkululeko's command

This file is also the program that runs in that environment, so each function imports what only one side has.
"""

import argparse
import configparser
import csv
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import venv
import wave
from pathlib import Path

import numpy as np

NKULULEKO = "nkululeko==1.14.1"
# All that these features and models import. nkululeko's full list would bring torch and CUDA, several gigabytes.
NEEDED = (
    "audeer", "audformat", "audmetric", "audplot", "confidence-intervals", "opensmile", "pandas<3", "scikit-learn",
    "seaborn", "xgboost" if sys.platform == "darwin" else "xgboost-cpu",
)  # fmt: skip
REGRESSORS = {"svm": "svr", "xgb": "xgr"}


def predictions(recordings, task, splits, model, folder):
    """Return nkululeko's probability of class 1, or its score, for the test rows of each split.

    Args:
        recordings: The recordings that the splits index.
        task: "binary" or "mmse".
        splits: Pairs of training rows and test rows.
        model: "svm" or "xgb". For a score, their regressors are used.
        folder: Where the environment, the features and the results are kept from one call to the next.
    """
    from experiments.corpus.splits import target

    if task not in ("binary", "mmse") or model not in REGRESSORS:
        raise ValueError(f"the task must be binary or mmse, and the model svm or xgb, not {task} and {model}")
    folder = Path(folder).absolute()
    job = {
        "options": _options(task, model),
        "features": extract(recordings, folder),
        "targets": [target(one, task) for one in recordings],
        "splits": [[np.asarray(rows).tolist() for rows in split] for split in splits],
    }
    result = folder / "results" / f"{_digest(job)}.json"
    if not result.exists():
        _in_environment(folder, _fit, job | {"result": str(result)})
    return [np.array(values) for values in json.loads(result.read_text())]


def extract(recordings, folder):
    """Have the features of ``recordings`` extracted into ``folder``, unless they are there, and return their files."""
    files = [folder / "features" / f"{_digest([one.digest, one.keep])}.json" for one in recordings]
    if lacking := {file: one for file, one in zip(files, recordings, strict=True) if not file.exists()}:
        with tempfile.TemporaryDirectory() as scratch:
            sounds = {_write_wav(one, Path(scratch) / f"{file.stem}.wav"): str(file) for file, one in lacking.items()}
            _in_environment(folder, _extract, {"options": _options("binary", "svm"), "sounds": sounds})
    return list(map(str, files))


def by_command(recordings, split, model, folder):
    """Return the probabilities that nkululeko's own command gives for one ``split``, as ``predictions`` does."""
    with tempfile.TemporaryDirectory() as name:
        scratch, options = Path(name), _options("binary", model)
        for side, rows in zip(("train", "test"), split, strict=True):
            with (scratch / f"{side}.csv").open("w", newline="") as file:
                table = csv.writer(file)
                table.writerow(["file", "speaker", "target"])
                for row in rows:
                    sound = _write_wav(one := recordings[row], scratch / f"{row}.wav")
                    table.writerow([sound, f"s{one.speaker}", f"class{one.label}"])
            options["DATA"] |= {side: scratch / f"{side}.csv", f"{side}.type": "csv", f"{side}.split_strategy": side}
        options["DATA"] |= {"databases": ["train", "test"]}
        with (scratch / "peer.ini").open("w") as file:
            _config(options, scratch).write(file)
        _run([_python(folder), "-m", "nkululeko.nkululeko", "--config", "peer.ini"], scratch)
        (found,) = scratch.glob("peer/results/**/*pred*.csv")
        with found.open(newline="") as file:
            rows = {Path(row["file"]).stem: row for row in csv.DictReader(file)}
    return np.array([float(rows[str(row)]["class1"]) for row in split[1]])


def _options(task, model):
    """Return the sections of nkululeko's INI file."""
    classes = task != "mmse"
    return {
        "EXP": {"name": "peer", "type": "classification" if classes else "regression"},
        "DATA": {"target": "target"},
        "FEATS": {"type": ["os"], "set": "eGeMAPSv02", "scale": "standard"},
        "MODEL": {"type": model if classes else REGRESSORS[model], "C_val": 1, "n_jobs": 1}
        | ({"class_weight": True} if classes else {"measure": "mse"}),
    }


def _config(options, root):
    config = configparser.ConfigParser()
    config.read_dict(options)
    config["EXP"]["root"] = str(root)
    return config


def _digest(value):
    return hashlib.sha256(json.dumps([NKULULEKO, value]).encode()).hexdigest()[:24]


def _write_wav(recording, path):
    from experiments.corpus.formats.audio import waveform
    from experiments.corpus.recording import SAMPLE_RATE

    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((np.clip(waveform(recording), -1, 1) * 32767).round().astype("<i2").tobytes())
    return str(path)


def _write_json(path, value):
    path.parent.mkdir(0o700, exist_ok=True)
    (unfinished := path.with_suffix(f".{os.getpid()}")).write_text(json.dumps(value))
    unfinished.replace(path)


def _python(folder):
    """Return the interpreter of nkululeko's environment, which is installed on the first call."""
    home = folder / "environment"
    python, installed = home / ("Scripts" if os.name == "nt" else "bin") / "python", home / _digest(NEEDED)
    if not installed.exists():
        venv.create(home, clear=True, with_pip=True)
        _run([python, "-m", "pip", "install", "--no-compile", *NEEDED], home)
        _run([python, "-m", "pip", "install", "--no-compile", "--no-deps", NKULULEKO], home)
        installed.touch()
    return python


def _run(command, place):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables |= {"OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}
    done = subprocess.run(command, cwd=place, env=variables, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"nkululeko's environment failed:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}")


def _in_environment(folder, function, job):
    """Call one of this file's functions with the arguments ``job``, in one process of nkululeko's environment."""
    program = "import json, runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]](**json.load(open('job.json')))"
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "job.json").write_text(json.dumps(job))
        _run([_python(folder), "-c", program, Path(__file__).absolute(), function.__name__], scratch)


def _start(options):
    """Begin an experiment, which is how nkululeko's classes get their configuration."""
    from nkululeko.experiment import Experiment

    experiment = Experiment(_config(options | {"DATA": options["DATA"] | {"databases": ["all"]}}, Path.cwd()))
    experiment.set_module("nkululeko")
    return experiment


def _extract(options, sounds):
    import audformat
    import pandas as pd
    from nkululeko.feat_extract.feats_opensmile import Opensmileset

    _start(options)
    for sound, file in sounds.items():
        index = audformat.utils.to_segmented_index(audformat.filewise_index([sound]), allow_nat=False)
        found = Opensmileset(Path(sound).stem, pd.DataFrame(index=index), "os").extract()
        _write_json(Path(file), found.iloc[0].tolist())


def _fit(options, features, targets, splits, result):
    import pandas as pd
    from nkululeko.modelrunner import Modelrunner
    from nkululeko.scaler import Scaler

    context, outputs = _start(options).context, []
    values = pd.DataFrame([json.loads(Path(file).read_text()) for file in features], dtype="float32")
    for split in splits:
        labels = [pd.DataFrame({"target": [targets[row] for row in rows]}, index=rows) for rows in split]
        scaled = Scaler(*labels, *(values.loc[rows] for rows in split), options["FEATS"]["scale"]).scale()
        model = Modelrunner(*labels, *scaled, 0, context=context).model
        model.train()
        predicted, probabilities = model.get_predictions()
        outputs.append((predicted if probabilities is None else probabilities[1]).tolist())
    _write_json(Path(result), outputs)


def main():
    """Extract the features of each corpus and, if asked, compare one split with nkululeko's own command."""
    from experiments.corpus.splits import hold_out
    from nas.api import load_corpus

    parser = argparse.ArgumentParser(description=main.__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--confirm", action="store_true")
    given = parser.parse_args()
    for corpus in given.corpora:
        recordings = load_corpus(corpus).recordings
        print(f"{corpus}: the features of {len(extract(recordings, given.folder))} recordings are ready", flush=True)
        for model in REGRESSORS if given.confirm else ():
            split = hold_out(recordings, np.arange(len(recordings)), "binary", 0.3, 0)
            (ours,) = predictions(recordings, "binary", [split], model, given.folder)
            theirs = by_command(recordings, split, model, given.folder)
            print(f"  {model}: {len(ours)} predictions differ from its command's by {abs(ours - theirs).max():.1e}")


if __name__ == "__main__":
    main()
