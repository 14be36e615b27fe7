import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from PIL import Image
from scipy import stats

from experiments.evaluation.groups import calibration
from experiments.runs.saved import open_run
from nas.reporting.plots import plot_bars, plot_run, plot_scatter, plot_series
from nas.reporting.plots.cells import COLUMN, cell_figures, first_and_best
from nas.reporting.plots.importance import importance_figure, importances
from nas.reporting.plots.runs import run_figures
from nas.reporting.plots.study import study_figure
from nas.reporting.plots.style import rendered
from nas.workflows import plot
from search_spaces.darts.topology import Cells
from search_spaces.errors import InputError
from tests.test_nas.run_folders import random_cells, random_trials, scored_run, search_run

CHAIN = [("max_pool_3x3", source) for source in (0, 1, 2, 2, 3, 3, 4, 4)]
FLAT = [("max_pool_3x3", 0)] * 8
GENERATOR = np.random.default_rng(0)
CELLS = [Cells(normal=CHAIN, reduce=FLAT), *(random_cells(GENERATOR) for _ in range(13))]


@pytest.mark.parametrize("index", range(0, len(CELLS), 2))
def test_no_cell_label_touches_a_label_a_node_an_edge_or_the_border(index):
    figure = first_and_best(*CELLS[index : index + 2], 12, "synthetic demo")
    (axes,) = figure.axes
    extents = [text.get_window_extent() for text in axes.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))
    assert all(figure.bbox.contains(*corner) for extent in extents for corner in extent.corners())
    labels = [text.get_window_extent() for text in axes.texts if "_" in text.get_text()]
    assert len(labels) == 4 * 8
    for patch in axes.patches:
        path = patch.get_transform().transform_path(patch.get_path())
        assert not any(path.intersects_bbox(label, filled=isinstance(patch, FancyBboxPatch)) for label in labels)


@pytest.mark.parametrize("cells", CELLS[:4])
def test_the_drawing_can_be_read_back_as_the_cell(cells):
    (axes,) = cell_figures(cells, "")["normal_cell"].axes
    texts = [(text.get_text(), np.array(text.get_position())) for text in axes.texts]
    names = ["cₖ₋₂", "cₖ₋₁", "0", "1", "2", "3", "cₖ"]

    def nearest(point, chosen):
        return min((np.linalg.norm(at - point), text) for text, at in texts if chosen(text))[1]

    drawn = []
    for arrow in (patch for patch in axes.patches if isinstance(patch, FancyArrowPatch)):
        start, *_, end = arrow._path_original.vertices
        source, target = (names.index(nearest(point, names.__contains__)) for point in (start, end))
        drawn.append((source, target, nearest(end - (COLUMN / 2, 0), lambda text: "_" in text) if target < 6 else ""))
    edges = [(source, edge // 2 + 2, operation) for edge, (operation, source) in enumerate(cells.normal)]
    assert sorted(drawn) == sorted([*edges, *((node, 6, "") for node in range(2, 6))])


def test_a_search_gets_every_figure_marked_as_synthetic(tmp_path):
    written = plot_run(search_run(tmp_path))
    names = ["architecture", "normal_cell", "reduce_cell", "cells", "alphas", "curves", "study", "importance"]
    assert set(written) == {tmp_path / f"{name}.{kind}" for name in names for kind in ("png", "svg")}
    for name in names:
        assert np.asarray(Image.open(tmp_path / f"{name}.png").convert("L")).std() > 5
        drawing = (tmp_path / f"{name}.svg").read_text(encoding="utf-8")  # it keeps each text as a comment
        assert "synthetic demo" in drawing and "SECRET" not in drawing


def test_a_search_on_the_demo_stays_marked_when_retrained_on_a_corpus(tmp_path):
    folder = scored_run(tmp_path, synthetic=False, searched=True)
    genotype = json.loads((folder / "genotype.json").read_text())
    (folder / "genotype.json").write_text(json.dumps(genotype | {"provenance": {"trial": 3}}))
    figures = run_figures(open_run(folder))
    assert {"cells", "alphas", "roc", "calibration", "confusion"} < set(figures)
    assert figures["study"].get_supxlabel().startswith("synthetic demo")
    assert figures["curves"].get_supxlabel().startswith("measured on <i>clinic")


def test_the_roc_and_the_confusion_matrix_agree_with_the_metrics(tmp_path):
    run = open_run(scored_run(tmp_path, kind="evaluate"))
    figures = run_figures(run)
    x, y = figures["roc"].axes[0].lines[1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(run.results.test["auc"].mean, abs=0.005)
    counts = [int(text.get_text().split()[0]) for text in figures["confusion"].axes[0].texts]
    means = run.predictions.groupby("id")[["label", "probability"]].mean()
    assert counts == pd.crosstab(means["label"], means["probability"] > 0.5).to_numpy().ravel().tolist()
    assert f"AUC {run.results.test['auc'].mean:.3f}" in figures["roc"].axes[0].get_legend().get_texts()[0].get_text()


def test_calibration_groups_are_never_small_and_keep_ties_together():
    speakers = pd.Series(range(12))
    assert calibration(speakers, speakers / 12, speakers >= 6).tolist() == [[2.5 / 12, 0], [8.5 / 12, 1]]
    assert calibration(speakers, speakers * 0.0, speakers >= 6).tolist() == [[0, 0.5]]
    assert calibration(speakers, 1.0 * (speakers > 9), speakers >= 6).tolist() == [[0, 0.4]]
    assert len(calibration(speakers // 3, speakers / 12, speakers >= 6)) == 0


def test_best_so_far_ignores_pruned_trials():
    states, losses = ["COMPLETE", "PRUNED", "FAIL", "COMPLETE", "COMPLETE"], [0.6, 0.1, np.nan, 0.4, 0.5]
    figure = study_figure(pd.DataFrame({"number": range(5), "state": states, "valid_loss": losses}), 3, "")
    lines = {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines}
    assert lines["Best so far"][:3] == [[0, 0.6], [3, 0.4], [4, 0.4]]
    assert (lines["Pruned"], lines["Chosen"], lines["Failed"][0][0]) == ([[1, 0.1]], [[3, 0.4]], 2)


def test_importance_finds_the_planted_choices():
    shares = importances(random_trials(200))
    assert list(shares)[:2] == ["fusion.operator", "training.rate"]
    assert shares["training.weight_decay"] < 0.03 and shares["speech.model"] < 0.03


def test_importance_is_the_epsilon_squared_of_an_analysis_of_variance():
    trials = random_trials().query("state == 'COMPLETE'").dropna()
    groups = [np.log(losses) for _, losses in trials.groupby("fusion.operator")["valid_loss"]]
    ratio = stats.f_oneway(*groups).statistic
    expected = (ratio - 1) / (ratio + (len(trials) - len(groups)) / (len(groups) - 1))
    assert importances(trials)["fusion.operator"] == pytest.approx(expected)


def test_a_choice_matters_though_the_sampler_favours_one_value_and_prunes_it_most():
    kinds = ["speech"] * 44 + ["both", "text"] * 3
    losses = np.array([{"speech": 0.25, "both": 0.51, "text": 0.71}[kind] for kind in kinds])
    trials = pd.DataFrame({"number": range(50), "state": ["PRUNED"] * 22 + ["COMPLETE"] * 28, "modalities": kinds})
    assert importances(trials.assign(valid_loss=losses * GENERATOR.uniform(0.9, 1.1, 50)))["modalities"] > 0.8


@pytest.mark.filterwarnings("error")
def test_importance_copes_with_very_few_trials():
    trials = random_trials(2).assign(**{"training.rate": ["0.1", "0.2"]})[
        ["number", "state", "valid_loss", "training.rate"]
    ]
    assert b"too few trials" in rendered(importance_figure(trials, ""), "svg")
    assert importance_figure(trials[:1], "") is importance_figure(trials.assign(state="FAIL"), "") is None


@pytest.mark.parametrize("rows", ["", "0,FAIL,,1\n", "0,PRUNED,inf,1\n1,RUNNING,,\n"])
def test_a_search_without_a_winner_has_only_its_history(tmp_path, rows):
    (search_run(tmp_path) / "genotype.json").unlink()
    (tmp_path / "trials.csv").write_text(f"number,state,valid_loss,seconds\n{rows}")
    assert [path.name for path in plot_run(tmp_path, tmp_path / "out")] == ["study.png", "study.svg"]


@pytest.mark.parametrize(
    "name",
    [
        "run.json",
        "genotype.json",
        "trials.csv",
        *(f"trials/0003/{n}" for n in ("cells.json", "alphas.npy", "history.csv")),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name):
    path = search_run(tmp_path) / name
    path.write_bytes(path.read_bytes()[:14])
    with pytest.raises(InputError, match=name):
        plot_run(tmp_path)


def test_the_command_draws_a_genotype_and_refuses_other_paths(command, tmp_path):
    genotype = search_run(tmp_path / "run", cells=False) / "genotype.json"
    assert command("plot", genotype).out.split() == [
        str(genotype.with_name(f"architecture.{k}")) for k in ("png", "svg")
    ]
    assert "synthetic demo" in genotype.with_name("architecture.svg").read_text(encoding="utf-8")
    for path, out, cause in [
        (tmp_path, None, "not a run"),
        (tmp_path / "x", None, "cannot be read"),
        (genotype, genotype, "written"),
    ]:
        with pytest.raises(InputError, match=cause):
            plot.run(path, out)


def test_charts_show_their_numbers_and_notes(tmp_path):
    points = {"first": (1, 2), "same": (1, 2), "second": (2, 5), "third": (3, 4), "undefined": (np.nan, 1)}
    r, p = stats.pearsonr([1, 1, 2, 3], [2, 2, 5, 4])
    bars = {"speech": (71.5, 60, 80), "text": (75, None, None)}
    expected = {
        "_ours": plot_series(tmp_path / "a.1", "t", "x", "y", {"_ours": {8: 0.9, 4: 0.8}}, "$x^$"),
        f"r = {r:.2f}, p = {p:.2g}": plot_scatter(tmp_path / "b", "t", "x", "y", points, "$x^$"),
        "undefined": plot_scatter(tmp_path / "c", "t", "x", "y", {"one": (1, 1)}, "$x^$"),
        "71.5": plot_bars(tmp_path / "d", "t", "y", bars, "$x^$"),
    }
    for text, (png, svg) in expected.items():
        assert png.exists() and all(part in svg.read_text(encoding="utf-8") for part in (text, "$x^$"))
    assert (tmp_path / "a.1.png").exists()


def test_plots_and_statistics_need_neither_torch_nor_pyplot():
    code = "import sys, nas.workflows.report, nas.workflows.compare; "
    code += "print({'torch', 'matplotlib.pyplot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
