import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nas import api
from nas.study.planning import make_plan
from search_spaces.errors import InputError
from search_spaces.genotype import read_genotype
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return tiny.whisper_model(tmp_path_factory.mktemp("whisper"))


@pytest.fixture
def words(tiny_manifest, tiny_speech, tiny_text):
    models = ["--speech-model", tiny_speech, "--text-model", tiny_text, "--set", "language.model=none"]
    return ["--data", tiny_manifest, *models]


def edited(manifest, change):
    table = pd.read_csv(manifest, dtype=str)
    for column in ("audio", "transcript"):
        table[column] = [str(manifest.parent / name) for name in table[column]]
    change(table).to_csv("edited.csv", index=False)
    return Path("edited.csv").resolve()


def test_a_corpus_is_searched_retrained_exported_and_predicted_without_naming_a_space(command, words, whisper):
    command("search", *words, "--speech-model", whisper, "--out", "search")
    genotype, board = read_genotype(Path("search/genotype.json")), pd.read_csv("search/leaderboard.csv")
    assert genotype.provenance.space == "auto" and genotype.mean_of == "logits" and len(genotype.members) > 1
    layers = board.dropna(subset="layer").groupby("family")["layer"].nunique()
    assert sorted(layers) == [4, 5, 5] and {"tfidf", "language", "markers"} <= set(board["family"])
    assert sorted(board["weight"][board["weight"] > 0]) == pytest.approx(
        sorted(member.weight for member in genotype.members), abs=1e-5
    )
    command("retrain", "search/genotype.json", "--out", "model")
    metrics = json.loads(Path("model/metrics.json").read_text())
    assert metrics["test"]["auc"]["mean"] == 1 and {"tfidf", "probe", "markers"} == metrics["baselines"].keys()
    command("export", "model", "--out", "export")
    stored = pd.read_csv("model/predictions.csv", index_col="id")["probability"]
    found = pd.read_csv(io.StringIO(command("predict", "export", words[1]).out), index_col="id")["probability"]
    np.testing.assert_allclose(found[stored.index], stored, atol=1e-5)


def test_the_test_speakers_labels_change_nothing(command, words, tiny_manifest):
    def flipped(table):
        return table.assign(label=table["label"].where(table["split"] == "train", np.roll(table["label"], 1)))

    command("search", *words, "--out", "first")
    command("search", *words, "--data", edited(tiny_manifest, flipped), "--out", "second")
    first, second = (read_genotype(Path(name, "genotype.json")) for name in ("first", "second"))
    assert first.members == second.members


@pytest.mark.parametrize(("column", "modality"), [("audio", "text"), ("transcript", "speech")])
def test_it_reads_the_modalities_that_the_corpus_has(command, words, tiny_manifest, column, modality):
    manifest = edited(tiny_manifest, lambda table: table.drop(columns=column))
    assert "not read" in command("search", *words[:-2], "--data", manifest, "--out", "search", *words[-2:]).err
    assert {m.architecture.modalities for m in read_genotype(Path("search/genotype.json")).members} == {modality}


def test_one_missing_transcript_stops_the_search(command, words, tiny_manifest):
    manifest = edited(tiny_manifest, lambda table: table.assign(transcript=table["transcript"].mask(table.index == 3)))
    assert "no transcript for 003" in command("search", *words, "--data", manifest, status=2).err


@pytest.mark.parametrize(("task", "metric", "bound"), [("mmse", "rmse", 2.5), ("three-class", "accuracy", 0.49)])
def test_scores_and_three_classes_are_evaluated(command, words, task, metric, bound):
    command("evaluate", *words, "--task", task, "--folds", 2, "--repeats", 1, "--all-speakers", "--out", "nested")
    found = json.loads(Path("nested/metrics.json").read_text())["test"][metric]["mean"]
    assert found < bound if task == "mmse" else found > bound


def test_trials_add_networks_and_minutes_bound_them(command, words):
    command("search", *words, "--minutes", 1e-4, "--epochs", 2, "--out", "search")
    board, trials = pd.read_csv("search/leaderboard.csv"), pd.read_csv("search/trials.csv")
    (row,) = board[board["family"] == "trained"].itertuples()
    assert len(trials) == 1 and row.candidate == "trial 0" and row.auc > 0.5
    before = Path("search/genotype.json").read_text()
    command("search", *words, "--minutes", 1e-4, "--epochs", 2, "--out", "search")
    assert Path("search/genotype.json").read_text() == before


def test_named_columns_are_a_family_of_their_own(tiny_manifest, tiny_text, tmp_path):
    settings = {"modalities": "text", "language_branch": "off"}
    found = api.search(tiny_manifest, text_models=tiny_text, columns="age", settings=settings, out=tmp_path / "search")
    assert set(found.genotype.provenance.search["chosen"]) == {"columns", Path(tiny_text).name, "tfidf"}
    assert all(len(member.architecture.branches) == 1 for member in found.genotype.members)


def test_a_fixed_pooling_or_layer_narrows_the_candidates(tiny_speech):
    changes = {"modalities": "speech", "ssl.model": tiny_speech, "ssl.pooling": "max", "markers_branch": "off"}
    for more, layers in (({}, [0, 1, 2, 3, "all"]), ({"ssl.layer": 2}, [2])):
        plan = make_plan("auto", None, False, changes | more)
        found = plan.pool.candidates(plan.settings, plan.given)
        assert [(one.layer, one.pooling) for one in found] == [(layer, "max") for layer in layers]


@pytest.mark.parametrize(
    ("demo", "changes", "space"),
    [(True, {}, "darts_speech"), (False, {}, "auto"), (False, {"search.trials": 3}, "auto")]
    + [(False, {key: value}, "darts_speech") for key, value in (("search.strategy", "gdas"), ("speech.depth", 8))],
)
def test_the_default_space(demo, changes, space):
    assert make_plan(None, None, demo, changes).space == space


@pytest.mark.parametrize(
    ("space", "changes", "options", "cause"),
    [
        ("auto", {"training.rate": 0.1}, {}, "training.rate has no effect"),
        ("auto", {"search.sampler": "grid"}, {}, "only with --minutes or --trials"),
        ("auto", {}, {"epochs": 3}, "only with --minutes or --trials"),
        ("auto", {"learner": "linear"}, {}, "the auto space chooses it"),
        ("auto", {"speech.kind": "cells"}, {}, "no cells"),
        ("fusion", {}, {"minutes": 3}, "only --space auto takes --minutes"),
        ("fusion", {"text.model": ["a", "b"]}, {}, "several encoders"),
    ],
)
def test_options_without_effect_are_refused(space, changes, options, cause):
    with pytest.raises(InputError, match=cause):
        make_plan(space, None, False, changes, **options)


def test_the_fusion_space_draws_ridge_unless_that_would_pass_over_a_setting(command, words):
    command("search", "--space", "fusion", *words[:-2], "--trials", 8, "--epochs", 1, "--out", "search")
    trials = pd.read_csv("search/trials.csv")
    assert set(trials["learner"]) == {"gradient", "ridge"} and "FAIL" not in set(trials["state"])
    for changes in ({"fusion.operator": "mfb"}, {"ssl.pooling": "attentive"}, {"text.tuned_layers": 1}):
        assert "learner" not in make_plan("fusion", None, False, changes).dimensions
