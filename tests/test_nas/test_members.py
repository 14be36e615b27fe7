"""Genotypes that list several members, and the linear learner."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.training.regression import RIDGE_PENALTIES, Columns, regression
from search_spaces.darts.derivation import DARTS_V2
from tests import tiny

LINEAR = {"kind": "linear"}


@pytest.fixture
def members(tiny_speech, tiny_text):
    cells = {"cells": DARTS_V2.model_dump(), "depth": 1, "channels": 2, "image": {"size": 32}}
    speech, text = {"model": tiny_speech, "chunk_seconds": 0.5}, {"model": tiny_text}
    network = {"branches": {"text": text, "cells": cells}, "fusion": {"operator": "gmu"}}
    return [
        {"weight": 1, "architecture": network, "learner": {"kind": "gradient", "epochs": 2}},
        {"weight": 2, "architecture": {"branches": {"ssl": speech, "text": text}}, "learner": LINEAR},
        {"weight": 5, "architecture": {"branches": {"tfidf": {}}}, "learner": LINEAR | {"inverse_penalty": 10}},
    ]


@pytest.fixture
def retrain(command, tiny_manifest):
    def run(members, name, *words, task="binary", status=0):
        members = [member | {"architecture": member["architecture"] | {"task": task}} for member in members]
        Path(f"{name}.json").write_text(json.dumps({"format": 2, "members": members, "training": {"seeds": 1}}))
        finished = command("retrain", f"{name}.json", "--data", tiny_manifest, "--out", name, *words, status=status)
        return finished.err if status else outputs(f"{name}/predictions.csv")

    return run


def outputs(source):
    return pd.read_csv(source, dtype={"id": str}).set_index("id").filter(regex="^(probability|prediction)")


@pytest.mark.parametrize("task", ["binary", "three-class", "mmse"])
def test_a_list_is_the_weighted_mean_of_its_members_everywhere(
    command, retrain, members, tiny_manifest, no_plots, task
):
    alone = [retrain([member], f"alone{n}", task=task) for n, member in enumerate(members)]
    together = retrain(members, "all", task=task)
    assert np.allclose(together, (alone[0] + 2 * alone[1] + 5 * alone[2]) / 8, atol=1e-6)
    command("export", "all")
    for folder in ("all", "model"):
        found = outputs(io.StringIO(command("predict", folder, tiny_manifest).out))
        assert np.allclose(found.loc[together.index], together, atol=1e-5)
    assert not any(b"cookie" in file.read_bytes() for file in Path("model/members").rglob("*.safetensors"))
    assert "hashes of the training transcripts" in Path("model/README.md").read_text()


def test_a_list_is_explained_and_drawn(command, retrain, members, tiny_manifest):
    retrain(members, "all")
    assert {"architecture.png", "normal_cell.png", "curves.png"} <= {file.name for file in Path("all").iterdir()}
    assert "member 3, weight 0.62" in Path("all/architecture.svg").read_text()
    recording = tiny_manifest.with_name("021.wav"), "--transcript", tiny_manifest.with_name("021.txt")
    found = json.loads(command("explain", "all", *recording, "--json").out)
    assert [member["weight"] for member in found["members"]] == [1 / 8, 2 / 8, 5 / 8]
    assert found["words"][np.argmax(found["attributions"])] == "uh"  # which the cases say more often
    assert len(found["members"][1]["chunks"]) > 1 and Path(found["page"]).read_text().count("<img") == 2
    assert sum(found["members"][1]["attributions"]) == pytest.approx(found["members"][1]["change"], abs=0.05)


def test_the_linear_members_are_the_baselines(retrain, members, no_plots):
    probe = {"architecture": {"branches": {"ssl": members[1]["architecture"]["branches"]["ssl"]}}, "learner": LINEAR}
    for name, member in (("probe", probe), ("tfidf", members[2])):
        retrain([member], name)
        metrics = json.loads(Path(name, "metrics.json").read_text())
        assert metrics["baselines"][name]["test"] == metrics["test"]


def test_a_change_reaches_the_members_that_it_applies_to_and_lost_weights_are_rebuilt(retrain, members, no_plots):
    before = retrain(members, "all", "--epochs", 1, "--set", "text.pooling=mean")
    stored = json.loads(Path("all/genotype.json").read_text())["members"]
    assert [member["learner"].get("epochs") for member in stored] == [1, None, None]
    assert [member["architecture"]["branches"].get("text", {}).get("pooling") for member in stored] == [
        "mean",
        "mean",
        None,
    ]
    Path("all/members/2/weights/seed0-fold0.safetensors").unlink()
    assert retrain(members, "all", "--epochs", 1, "--set", "text.pooling=mean").equals(before)
    assert Path("all/members/2/weights/seed0-fold0.safetensors").exists()
    assert "member1-training.epochs: was 1, now 2" in retrain(members, "all", "--set", "text.pooling=mean", status=2)
    assert "no effect, because learner is linear" in retrain(members[1:], "linear", "--epochs", 1, status=2)


def test_a_learner_refuses_a_branch_that_it_cannot_fit(retrain, members):
    assert "cells branch has weights to train" in retrain(
        [{"architecture": {"branches": members[0]["architecture"]["branches"]}, "learner": LINEAR}], "a", status=2
    )
    assert "only the linear and ridge" in retrain([{"architecture": members[2]["architecture"]}], "b", status=2)


def test_a_search_can_try_both_learners(command, tiny_manifest, tiny_speech, no_plots):
    Path("both.toml").write_text('[space]\nlearner = ["linear", "gradient"]\n"ssl.pooling" = ["mean", "max"]')
    words = "--space", "fusion", "--data", tiny_manifest, "--speech-model", tiny_speech, "--modalities", "speech"
    command(
        "search",
        *words,
        "--config",
        "both.toml",
        "--trials",
        6,
        "--epochs",
        2,
        "--sampler",
        "random",
        "--out",
        "s",
        *tiny.sets({"search.folds": 2, "ssl.layer_mix": "single"}),
    )
    trials = pd.read_csv("s/trials.csv")
    assert set(trials["learner"]) == {"linear", "gradient"} and "FAIL" not in set(trials["state"])
    assert (trials["training.rate"].isna() == (trials["learner"] == "linear")).all()


@pytest.mark.parametrize(
    ("task", "classes"), [("binary", [0, 1]), ("three-class", [0, 1, 2]), ("three-class", [0, 2]), ("mmse", None)]
)
def test_the_stored_regression_predicts_as_scikit_learn_does(task, classes):
    generator = np.random.default_rng(0)
    numbers = generator.normal(3, [1, 10, 100], (40, 3))
    targets = generator.choice(classes, 30) if classes else numbers[:30, 0] + generator.normal(size=30)
    last = LogisticRegression(max_iter=2000) if classes else RidgeCV(RIDGE_PENALTIES)
    plain = make_pipeline(StandardScaler(), last).fit(numbers[:30], targets)
    found = regression(Columns(numbers[:30]), targets, task, 1).predict(Columns(numbers[30:]))
    assert np.allclose(found[:, classes or 0], (plain.predict_proba if classes else plain.predict)(numbers[30:]))
