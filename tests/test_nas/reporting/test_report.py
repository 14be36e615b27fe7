import base64
import json
import re
from html.parser import HTMLParser

import pytest

from experiments.evaluation.groups import by_sex_and_age
from experiments.evaluation.intervals import score
from experiments.evaluation.predictions import read_predictions
from experiments.evaluation.tables import cell
from experiments.evaluation.verdicts import sentence
from nas.reporting.report import render_report
from nas.workflows import report
from search_spaces.errors import InputError
from tests.test_nas.run_folders import MAIN, rescore, scored_run, search_run


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.images, self.texts = set(), [], {}, []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.add(tag)
        self.links += [attrs[name] for name in ("src", "href") if name in attrs]
        if tag == "img":
            self.images[attrs["alt"]] = base64.b64decode(attrs["src"].partition(",")[2]).decode()

    def handle_data(self, data):
        self.texts += [data.strip()] * bool(data.strip())


def shareable(html):
    page = Page(html)
    assert not any("SECRET" in text for text in (html, *page.images.values()))
    assert all(link.startswith(("data:", "#")) for link in page.links) and not re.search(r"url\(|@import", html)
    assert not page.tags & {"script", "b", "i"}
    return page


@pytest.mark.parametrize(
    ("task", "kind", "figures"),
    [
        ("binary", "retrain", {"ROC curve", "Calibration", "Confusion matrix", "The model's blocks"}),
        ("three-class", "evaluate", {"ROC curve", "Calibration", "Confusion matrix"}),
        ("mmse", "evaluate", {"Calibration", "Predicted against true scores"}),
    ],
)
def test_a_scored_run(tmp_path, task, kind, figures):
    page = shareable(render_report(scored_run(tmp_path, task, kind, synthetic=False)))
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    main, (stored, other) = MAIN[task], metrics["verdict"]
    references = metrics["baselines"] | metrics["controls"]
    worded = [sentence(name, task, main, metrics["test"][main]["mean"], one) for name, one in references.items()]
    assert stored not in page.texts  # comparisons are worded afresh from the figures
    order = [other, *worded, "<b>BERT</b>", "Control: recording length", "Female"]
    places = [page.texts.index(text) for text in order]
    assert places[:-3] == sorted(places[:-3]) and max(places[:-3]) < min(places[-3:])
    assert cell(main, metrics["test"][main]) in " ".join(page.texts) and "We used dementia-nas" in " ".join(page.texts)
    assert figures <= set(page.images)
    assert "scored 2 times" in " ".join(page.texts) and "synthetic demo" not in " ".join(page.texts)


def test_a_search(tmp_path):
    page = shareable(render_report(search_run(tmp_path)))
    assert page.texts[page.texts.index("Verdict") + 1].startswith(
        "The search chose trial 3, with a validation loss of 0.550"
    )
    assert "Trials: 35 complete, 4 pruned, 1 failed." in page.texts
    assert len(page.images) == 8 and all("synthetic demo" in text for text in (page.texts[0], *page.images.values()))


def test_small_groups_are_left_out(tmp_path):
    rows = read_predictions(scored_run(tmp_path) / "predictions.csv")
    table = {row[0]: row[1:] for row in by_sex_and_age(rows, "binary", "").rows}
    assert table["80 and over"] == ["under 5", "-", "-", "-", "-"]
    assert table["Female"][:2] == ["24", cell("auc", score(rows[rows.sex == "f"], "binary")["auc"])]
    assert table["Under 60"][0] == "8" and table["Under 60"][1] == "-"  # 8 cannot hold 5 of each class
    assert by_sex_and_age(rows.assign(sex=None, age=float("nan")), "binary", "") is None


@pytest.mark.parametrize("labelled", [0, 4])
def test_too_few_labelled_speakers_get_no_figure(tmp_path, labelled):
    rows = read_predictions(scored_run(tmp_path / "run", kind="evaluate") / "predictions.csv")
    rows["label"] = rows.label.where(rows.speaker.isin(rows.speaker.unique()[:labelled]))
    rescore(tmp_path / "run", rows)
    places = {None: "run/report.html", tmp_path / "new": "new/report.html", tmp_path / "a.html": "a.html"}
    for out, place in places.items():
        assert report.run(tmp_path / "run", out) == tmp_path / place
        assert shareable((tmp_path / place).read_text(encoding="utf-8")).images == {}


@pytest.mark.parametrize("name", ["run.json", "metrics.json", "comparison.json", "predictions.csv"])
@pytest.mark.parametrize("content", [None, '{"format": 2}'])
def test_a_missing_or_damaged_file_is_named(tmp_path, name, content):
    (scored_run(tmp_path, speakers=8) / name).unlink()
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=name):
        report.run(tmp_path, None)
    assert not (tmp_path / "report.html").exists()
