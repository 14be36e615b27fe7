import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from experiments.config.data import DataOptions
from experiments.config.search import STRATEGIES
from experiments.config.settings import Settings
from experiments.corpus.loading import load_corpus
from experiments.features.images import image
from experiments.features.store import Features
from experiments.training import checkpoint, trainer
from experiments.training.runtime import CPU
from nas.oneshot.diagnostics import CELLS, agreement, decisiveness
from nas.oneshot.supernet import Supernet
from search_spaces.branches.image import Image
from search_spaces.branches.image.source import window_starts
from search_spaces.darts.derivation import random_cells
from search_spaces.darts.topology import OPERATIONS
from search_spaces.genotype import read_genotype
from tests import planted, tiny

OURS, NNI = ([name for name, one in STRATEGIES.items() if one.supernet == whose] for whose in ("ours", "nni"))


@pytest.fixture
def supernet(tiny_manifest, tiny_text):
    recordings = load_corpus(tiny_manifest, DataOptions(), audio=True, text=True).recordings

    def make(changes):
        settings = Settings().changed(
            {**tiny.CELLS, "speech.depth": 1, "text.model": tiny_text, "search.epochs": 4} | changes
        )
        options = {CELLS: tuple(OPERATIONS), "fusion.operator": ("concat", "gmu", "mfb")}
        return Supernet(settings, options, Features(recordings, CPU.device), np.arange(18), np.arange(18, 24), 0)

    return make


# Random paths find too few of the convolutions for three seeds to tell, and have a test of their own below.
LEARNED = [name for name in planted.RECIPES if name != "random"]


@pytest.mark.parametrize("name", LEARNED)
def test_each_strategy_finds_the_convolutions_that_a_planted_task_needs(name):
    seeds = range(1 if name == "gdas" else 3)  # it is slow, and the benchmark has more seeds
    assert np.mean([planted.shares(planted.RECIPES[name], seed)[1] for seed in seeds]) > planted.BAR


def test_with_shuffled_labels_the_strategies_fall_short_of_that_bar():
    quick = [(n, name) for n, name in enumerate(LEARNED) if name != "gdas"]
    wide = [planted.shares(planted.RECIPES[name], n % 3, shuffled=True)[1] for n, name in quick]
    assert np.mean(wide) < planted.BAR


def test_random_paths_keep_the_candidate_with_the_lowest_loss(supernet):
    strategy = supernet({"search.strategy": "random"}).strategy(CPU)
    wide, losses = ["5x5" in name for name in OPERATIONS], []

    def loss():
        losses.append(-strategy.choices[0].weights()[..., wide].sum().item())
        return losses[-1]

    assert -strategy.favoured(loss)[CELLS][..., wide].sum() == min(losses) < np.median(losses)


@pytest.mark.parametrize("name", OURS)
def test_each_strategy_resumes_to_the_unbroken_result(supernet, tmp_path, monkeypatch, name):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    search = supernet({"search.strategy": name, "search.redraw": True, "search.warmup": 0.25, "search.beta_decay": 1})
    whole = search.run(CPU, tmp_path / "whole", lambda row: None, 0)

    def stop(row):
        if row["epoch"] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search.run(CPU, tmp_path / "broken", stop, 0)
    for file in ("broken", "whole"):  # from the middle, and from the end
        resumed = search.run(CPU, tmp_path / file, lambda row: None, 0)
        np.testing.assert_equal(resumed[:4], whole[:4])


def test_warm_up_holds_the_alphas_and_beta_decay_flattens_them(supernet, tmp_path):
    def trace(changes):
        return supernet({"search.alpha_rate": 0.1} | changes).run(CPU, tmp_path / str(changes), lambda row: None, 0)

    held = trace({"search.warmup": 0.5})
    assert [np.array_equal(weights, held.traces[CELLS][0]) for weights in held.traces[CELLS]] == [1, 1, 1, 0, 0]
    assert held.best_epoch > 2
    assert not np.array_equal(*trace({"search.warmup": 0.5, "search.epochs": 1}).traces[CELLS])
    free, flat = (trace({"search.beta_decay": weight}).traces[CELLS][-1] for weight in (0, 100))
    assert decisiveness(flat, True)["entropy"] > decisiveness(free, True)["entropy"]


def test_redrawing_divides_the_same_speakers_anew(supernet):
    strategy = supernet({"search.redraw": True}).strategy(CPU)
    before = strategy.rows
    strategy.before_epoch()
    assert set(strategy.rows) != set(before)
    assert sorted([*strategy.rows, *strategy.trainer.train]) == list(range(18))


def test_the_speech_loss_reaches_the_alphas_when_the_fusion_ignores_speech(supernet):
    for weight in (0, 1):
        strategy = supernet({"head.speech_weight": weight}).strategy(CPU)
        torch.nn.init.zeros_(strategy.trainer.model.head[-1].weight)
        assert strategy.alpha_gradient(strategy.trainer.data.batch(np.arange(8)))[0].any() == bool(weight)


def test_windows_keep_every_frame_and_are_averaged(supernet):
    spec = Image(size=32, hop=256, window=32)
    assert [image(np.random.default_rng(0).random(n, np.float32), spec).shape[2] for n in (2000, 25600)] == [32, 101]
    assert window_starts(101, 32) == [0, 23, 46, 69]
    fitted = supernet({"speech.image.window": 32, "speech.image.hop": 256, "training.crops": 3}).strategy(CPU).trainer
    assert fitted.data.batch(np.arange(2), fitted.training).inputs["cells"].counts == [3, 3]
    windows, branch = fitted.data.batch(np.arange(1)).inputs["cells"], fitted.model.eval().branches["cells"]
    assert windows.counts[0] > 1
    torch.testing.assert_close(branch(windows).vector[0], branch(windows.images).vector.mean(0))


def test_agreement_between_random_cells_is_its_stated_chance():
    found = agreement(CELLS, [random_cells(seed).model_dump() for seed in range(100)], len(OPERATIONS))
    assert found["agreement"] == pytest.approx(found["chance"], abs=0.005)
    assert decisiveness(np.array([[0.5, 0.25, 0.25]]), False) == pytest.approx({"entropy": 0.946, "margin": 0.25}, 1e-3)


def test_a_joint_search_keeps_any_branches_and_reports_its_diagnostics(command, tiny_manifest, tiny_text, tiny_speech):
    words = ["search", "--space", "joint", "--data", tiny_manifest, "--text-model", tiny_text, "--epochs", 2]
    words += ["--speech-model", tiny_speech, *tiny.sets(tiny.CELLS), "--sampler", "random"]
    out = command(*words, "--trials", 1, "--out", "run").out
    genotype = read_genotype(Path("run/genotype.json"))
    found, model = genotype.provenance.search["diagnostics"], genotype.members[0].architecture
    assert model.cells and model.branches["ssl"].model == tiny_speech and "text" in model.branches
    weights = sorted(found["fusion.operator"]["weights"].values())  # which two epochs leave level
    assert weights[-1] < 1.1 * weights[-2] and model.fusion.operator == "block" and "kept its starting value" in out
    assert len(pd.read_csv("run/trials/0000/derived.csv")) == 2 and Path("run/derived.png").exists()
    assert genotype.provenance.valid_loss != genotype.provenance.search["supernet_loss"]
    command("report", "run")
    for text in (out, Path("run/report.html").read_text()):
        assert all(word in text for word in ("entropy", "top-two margin", "skip connections", "between 2 seeds"))
    command(*words, "--trials", 12, "--set", "search.reruns=0", "--out", "many")
    table = pd.read_csv("many/trials.csv")
    assert set(table["ssl_branch"].dropna()) == {"beside", "off", "instead"} and "FAIL" not in set(table["state"])
    assert table["fusion.mine_weight"].nunique() > 1 and table["modalities"].nunique() == 3


def test_a_one_shot_fusion_search_finds_the_one_layer_that_knows(
    command, tiny_manifest, tiny_speech, no_plots, monkeypatch
):
    def pooled(recording, group):
        noise = torch.randn(3, 16, generator=torch.Generator().manual_seed(int(recording.id) * 10 + group[0]))
        return noise + torch.tensor([0, 0, 3])[:, None] * recording.label * (group == (2,))

    monkeypatch.setattr(
        "experiments.features.speech_features.SpeechCache.chunk_statistics",
        lambda self, row, groups: torch.stack([pooled(self.recordings[row], group) for group in groups])[None],
    )
    words = ["--data", tiny_manifest, "--speech-model", tiny_speech, "--modalities", "speech", "--trials", 1]
    command("search", "--space", "fusion", "--one-shot", *words, "--set", "training.rate=0.003")
    speech = read_genotype(Path("genotype.json")).members[0].architecture.branches["ssl"]
    assert (speech.layer_mix, speech.layer, speech.pooling) == ("single", 2, "max")


def test_drawing_trains_no_supernet_and_each_trial_draws_anew(command, tiny_manifest, no_plots):
    import optuna

    words = ["--data", tiny_manifest, "--modalities", "speech", "--strategy", "draw", *tiny.sets(tiny.CELLS)]
    command("search", *words, "--trials", 3, "--epochs", 2, "--out", "run")
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("run/study.journal"))
    trials = optuna.load_study(study_name=None, storage=storage).trials
    assert len({json.dumps(trial.user_attrs["cells"]) for trial in trials}) == 3
    assert not list(Path("run").rglob("alphas.npy"))


@pytest.mark.skipif(not find_spec("nni"), reason="needs the nni extra")
@pytest.mark.parametrize("name", NNI)
def test_nni_searches_our_images_resumes_and_its_genotype_retrains(command, tiny_manifest, no_plots, monkeypatch, name):
    words = ["search", "--data", tiny_manifest, "--modalities", "speech", "--strategy", name, "--trials", 1]
    words += tiny.sets(tiny.CELLS | {"speech.channels": 2, "search.reruns": 0, "search.warmup": 0, "search.epochs": 3})
    words += tiny.sets({"search.rank_epochs": 1})
    save, epochs = checkpoint.save_tensors, []

    def save_and_stop(path, tensors, history):
        save(path, tensors, history)
        epochs.append(len(history))
        if epochs == [1]:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save_tensors", save_and_stop)
        command(*words, "--out", "run", status=130)
        command(*words, "--out", "run")
    alphas = np.load("run/trials/0000/alphas.npy")
    assert epochs[:2] == [1, 2] and alphas.shape == (4, 2, 14, 8) and not np.array_equal(alphas[0], alphas[-1])
    if name == "nni-darts":
        command(*words, "--out", "runs/whole")
        np.testing.assert_allclose(alphas, np.load("runs/whole/trials/0000/alphas.npy"), atol=1e-6)
    command("retrain", "run/genotype.json", "--seeds", 1, "--epochs", 1)
    assert {path.name for path in Path().iterdir()} == {"run", "runs"}


@pytest.mark.skipif(not find_spec("nni"), reason="needs the nni extra")
def test_nni_refuses_fewer_cells_than_its_network_has_stages(supernet, tmp_path):
    with pytest.raises(trainer.Untrainable, match="at least 3 cells"):
        supernet({"search.strategy": "nni-darts"}).run(CPU, tmp_path / "checkpoint", lambda row: None, 0)


def test_a_missing_extra_says_how_to_install_it(command, monkeypatch):
    monkeypatch.setattr("nas.extras.find_spec", lambda name: None)
    assert "dementia-nas[nni]" in command("search", "--strategy", "nni-darts", status=2).err
    assert "dementia-nas[cluster]" in command("search", "--slurm", status=2).err


def test_the_remedies_in_the_manual_can_be_tuned(command, tiny_manifest, tiny_text, no_plots):
    manual = (Path(__file__).parents[3] / "docs" / "strategies.md").read_text()
    Path("remedies.toml").write_text(manual.partition("```toml")[2].partition("```")[0])
    words = ["--data", tiny_manifest, "--text-model", tiny_text, "--config", "remedies.toml", "--sampler", "random"]
    small = tiny.sets(tiny.CELLS | {"speech.depth": 1, "search.reruns": 0})
    command("search", *words, *small, "--trials", 8, "--epochs", 1, "--out", "run")
    table = pd.read_csv("run/trials.csv")
    remedies = ["training.mask_share", "speech.image.window", "search.redraw", "head.speech_weight"]
    assert "FAIL" not in set(table["state"]) and (table[remedies].nunique() > 1).all()
