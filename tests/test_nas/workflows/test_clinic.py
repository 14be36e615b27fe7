"""A clinic's study, from its own spreadsheet to a report, an external score and an exported model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.metrics import roc_auc_score

from nas import api
from search_spaces.errors import InputError
from tests import tiny

LEEDS, YORK = ({"data.only": f"site={name}"} for name in ("Leeds", "York"))
QUICK = {"modalities": "speech", "markers_branch": "off"}


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return tiny.clinic(tmp_path_factory.mktemp("clinic"))


@pytest.fixture(scope="module")
def trained(sheet, tiny_speech, tmp_path_factory):
    """A model of one site with a covariate and a threshold, and its search."""
    runs = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nas.reporting.plots.plot_run", lambda folder: [])
        settings = tiny.CLINIC | QUICK | LEEDS
        search = api.search(sheet, speech_models=tiny_speech, columns="education", settings=settings, out=runs / "s")
        return search, api.retrain(search, specificity=0.8, prevalence=0.1, learning_curve=True, out=runs / "model")


def test_five_commands_lead_from_the_spreadsheet_to_an_external_score_and_a_model(
    command, sheet, tiny_speech, monkeypatch
):
    settings = tiny.CLINIC | QUICK | LEEDS | {"data.test_fraction": 0, "data.name": "Leeds & York"}
    words = "--data", sheet, "--speech-model", tiny_speech, *tiny.sets(settings)
    command("search", *words)
    command("evaluate", *words, "--folds", 3, "--repeats", 1, "--out", "runs/nested")
    command("retrain", "genotype.json", "--final", "--specificity", 0.9, "--out", "runs/final")
    monkeypatch.setenv("COLUMNS", "80")
    out = command("score", "runs/final", "--data", sheet, *tiny.sets(YORK), "--by", "task", "--out", "york").out
    command("export", "runs/final", "--out", "model")

    assert max(map(len, out.splitlines())) <= 80 and out.index("report.html") < out.index("for aMCI against SCD")
    metrics, rows = json.loads(Path("york/metrics.json").read_text()), pd.read_csv("york/predictions.csv")
    people = rows.groupby("speaker")[["label", "probability"]].mean()
    assert (metrics["speakers"], metrics["answers"], metrics["recordings"]) == (24, 24, 48)
    assert (
        metrics["test"]["auc"]["mean"] == pytest.approx(roc_auc_score(*people.T.to_numpy()))
        and "probe" in metrics["baselines"]
    )
    assert {"Site", "Task", "MoCA", "Education", "class_name"} <= set(rows) and len(
        pd.read_csv("york/people.csv")
    ) == 24
    threshold = json.loads(Path("model/model.json").read_text())["facts"]["threshold"]["value"]
    assert (
        metrics["clinical"]["specificity"]["mean"] == (people["probability"][people["label"] == 0] <= threshold).mean()
    )

    page, card = Path("york/report.html").read_text(), Path("model/README.md").read_text()
    assert all(text in page for text in ("aMCI against SCD", "By Task", "applied unchanged")) and "P030" not in page
    nested = api.Scored(Path("runs/nested")).metrics["test"]["auc"]["mean"]
    assert all(
        text in card for text in ("12 SCD, 12 aMCI", f"AUC {nested:.3f}", "English", "Leeds & York", "the baseline")
    )
    assert not any(b"P003" in file.read_bytes() for file in Path("model").glob("*.*"))
    assert "Final model" in api.report("runs/final").read_text()
    found = json.loads(command("predict", "model", sheet.parent / "audio/P030_cookie.wav", "--json").out)
    assert (
        found["threshold"] == threshold
        and found["decision"] == (found["probability"] > threshold)
        and found["warnings"]
    )


def test_a_retraining_reports_its_threshold_covariates_and_learning_curve(trained):
    model = trained[1]
    clinical, verdict = model.metrics["clinical"], " ".join(model.verdict)
    assert clinical["prevalence"] == 0.1 and set(model.predictions["threshold"]) == {clinical["threshold"]} != {0.5}
    assert "the covariates alone" in verdict and "speakers in place of" in verdict
    assert pd.read_csv(model.folder / "learning_curve.csv")["speakers"].is_monotonic_increasing
    assert pd.read_csv(model.folder / "references.csv").groupby("system")["threshold"].first().nunique() > 1
    assert "published" in (model.folder / "comparison.md").read_text()
    assert "published" not in (model.folder / "comparison.tex").read_text()
    assert api.compare(model, model).loc["auc", "difference"] == 0
    with pytest.raises(InputError, match="no column 'sight'.*Site"):
        api.report(model, by="sight")


def test_the_test_speakers_do_not_move_the_threshold(trained, sheet, tmp_path, no_plots):
    search, model = trained
    copy = shutil.copytree(sheet.parent, tmp_path / "copy")
    for number, name in enumerate(model.predictions["id"]):
        tiny.write_wav(copy / f"audio/{name}.wav", 0.1 * np.random.default_rng(number).standard_normal(9000))
    again = api.retrain(search, copy / sheet.name, specificity=0.8, out=tmp_path / "again")
    assert again.metrics["clinical"]["threshold"] == model.metrics["clinical"]["threshold"]
    assert not np.allclose(again.predictions["probability"], model.predictions["probability"])


def test_score_refuses_the_people_that_a_model_was_trained_on(trained, sheet, tmp_path, monkeypatch):
    monkeypatch.chdir(sheet.parent)
    monkeypatch.setattr("nas.workflows.score.plot_run", lambda folder: [])
    monkeypatch.setattr("nas.reporting.report.page.run_figures", lambda run: {})
    model, frame = api.load_model(trained[1]), pd.read_excel(sheet, header=1)
    exported = model.export(tmp_path / "export")
    for form in (model, exported):
        with pytest.raises(InputError, match="was trained on recordings of P0"):
            api.score(form, sheet, out=tmp_path / "never")
    renamed = frame[frame["Site"] == "York"].assign(Patient=frame["Patient"][:48].to_numpy())
    with pytest.raises(InputError, match="speakers called P0.*--other-people"):
        api.score(model, renamed, out=tmp_path / "never")
    assert not (tmp_path / "never").exists()
    own = api.score(model, renamed, other_people=True, out=tmp_path / "own")
    sent = api.score(exported, sheet, settings=YORK, out=tmp_path / "sent")
    assert own.metrics["test"] == sent.metrics["test"] and "cross-validated inside this cohort" in " ".join(
        sent.verdict
    )


def test_each_site_is_left_out_in_turn(command, sheet, tiny_speech, no_plots):
    settings = tiny.CLINIC | QUICK | {"task": "mmse"}
    found = api.evaluate(
        sheet, speech_models=tiny_speech, settings=settings, leave_out="site", all_speakers=True, out="e"
    )
    assert len(found.predictions) == 96 and "for MoCA" in found.verdict[0]
    searched = [
        len(json.loads(file.read_text())["provenance"]["searched"]) for file in Path("e").glob("folds/*/genotype.json")
    ]
    page = api.report(found).read_text()
    assert searched == [48, 48] and "By Site" in page and "Predicted against true" in page
    words = "evaluate", "--data", sheet, "--speech-model", tiny_speech, *tiny.sets(settings), "--leave-out"
    assert "needs 2 to 50 values" in command(*words, "language", status=2).err
    assert "the other columns are Site" in command(*words, "centre", status=2).err


def test_predict_takes_samples_and_corpora_and_needs_no_labels(trained, sheet, monkeypatch):
    monkeypatch.chdir(sheet.parent)
    model, file = api.load_model(trained[1]), "audio/P030_cookie.wav"
    years = {"Education": 12} if "columns" in model.folder.recipe.modalities else None
    expected, (samples, rate) = model.predict(file, columns=years)["probability"][0], soundfile.read(file)
    assert model.predict(samples, sample_rate=rate, columns=years)["probability"][0] == pytest.approx(
        expected, abs=1e-4
    )
    assert len(model.predict([samples, samples[:9000]], sample_rate=rate, columns=years)) == 2
    frame = pd.read_excel(sheet, header=1)[:6].rename(columns={"Group": "label"})
    each, pooled = model.predict(frame), model.predict(frame, by_person=True)
    assert pooled["probability"].tolist() == pytest.approx(
        each["probability"].to_numpy().reshape(3, 2).mean(1).tolist()
    )
    assert set(pooled["class_name"]) <= {"SCD", "aMCI"} and each.attrs["warnings"] and not pooled.attrs["warnings"]
    assert len(model.predict(api.load_corpus(sheet, tiny.CLINIC | YORK))) == 48
    for wrong, cause in ((samples, "sample_rate="), ("the boy takes a cookie", "text="), (3, "not int")):
        with pytest.raises(InputError, match=cause):
            model.predict(wrong)


def test_imbalanced_classes_are_named_in_the_verdict(sheet, trained, tmp_path, no_plots, monkeypatch):
    monkeypatch.chdir(sheet.parent)
    frame = pd.read_excel(sheet, header=1)
    frame = frame[(frame["Group"] == "SCD") | (frame["Patient"] > "P034")]
    settings = tiny.CLINIC | {"modalities": "columns", "training.protocol": "holdout"}
    found = api.evaluate(
        frame, columns="education", settings=settings, folds=3, repeats=1, all_speakers=True, out=tmp_path / "e"
    )
    assert "imbalanced (24 SCD, 7 aMCI)" in " ".join(found.verdict) and "--sensitivity" in " ".join(found.verdict)
    assert "duration" in api.controls(frame, settings=tiny.CLINIC)


def test_a_final_network_is_trained_on_everyone_and_reads_text(command, tiny_manifest, tiny_text, no_plots):
    words = "--space", "fusion", "--data", tiny_manifest, "--modalities", "text", "--text-model", tiny_text
    command("search", *words, "--trials", 1, "--epochs", 1, "--set", "training.protocol=holdout")
    out = command("retrain", "genotype.json", "--final", "--seeds", 1, "--out", "final").out
    assert "all 24 recordings" in out and "its score is unknown" in out and not Path("final/predictions.csv").exists()
    model, file = api.load_model("final"), tiny_manifest.parent / "020.txt"
    assert model.genotype.training.protocol == "average"
    assert model.predict(text=file.read_text())["probability"][0] == model.predict(file)["probability"][0]
    assert "a final model has no test set" in command("compare", "final", "final", status=2).err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--specificity", 0.99], "needs 99 training speakers of the class SCD"),
        (["--specificity", 0.8, "--sensitivity", 0.8], "cannot fix both"),
        (["--sensitivity", 1], "must lie between 0 and 1"),
        (["--final", "--prevalence", 0.2], "--prevalence has no effect"),
        (["--estimate", "."], "--estimate has no effect"),
        (["--set", "data.test_fraction=0"], "use --final"),
    ],
)
def test_what_cannot_apply_is_refused(command, trained, more, message):
    assert message in command("retrain", trained[0].folder / "genotype.json", *more, status=2).err
