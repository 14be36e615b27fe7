import re

import pytest

from experiments.evaluation.metrics import METRICS
from experiments.evaluation.tables import HEADINGS
from experiments.papers.published import PAPERS, published
from search_spaces.errors import InputError

OWN_ROWS = {
    "darts-bert": {"1": 6, "fig3": 2},
    "hubert-mine": {"1": 1, "2": 2, "3": 3, "4": 3, "5": 5, "6": 7, "7": 3},
    "tsac-att": {"5": 8, "6": 12, "7": 24, "8": 4, "9": 3, "10": 3, "fig5": 6},
}


def values(paper, table, system, corpus="ADReSS"):
    (row,) = (row for row in published(paper, table) if (row.system, row.corpus) == (system, corpus))
    return row.values


@pytest.mark.parametrize("paper", PAPERS)
def test_every_table_is_whole_and_well_formed(paper):
    for table, count in OWN_ROWS[paper].items():
        rows = published(paper, table)
        assert sum(row.own for row in rows) == count
        assert len({(row.corpus, row.system) for row in rows}) == len(rows)
        for row in rows:
            assert row.corpus in {"ADReSS", "PROCESS-2", "Pitt", "IVA", "DB-subset"}
            assert row.values and set(row.values) <= set(HEADINGS)
            assert all(re.fullmatch(r"\d\d\.\d\d?( ± \d+\.\d+)?", value) for value in row.values.values())


def test_figures_keep_their_printed_digits_and_columns():
    assert values("darts-bert", "1", "DARTS+BERT+BLOCK")["accuracy"] == "92.08 ± 1.56"
    assert values("darts-bert", "1", "DARTS")["specificity"] == "62.3 ± 7.05"
    assert values("darts-bert", "1", "ECAPA-TDNN") == {"accuracy": "66.70"}
    assert values("hubert-mine", "2", "HuBERT-MINE", "PROCESS-2")["f1"] == "81.40 ± 2.07"
    assert values("tsac-att", "5", "w2v ASR", "Pitt") == {"wer": "48.43"}


def test_bert_is_quoted_by_one_paper_and_run_by_the_other():
    for paper, table, own in (("darts-bert", "1", False), ("hubert-mine", "2", True)):
        assert [row.own for row in published(paper, table) if row.system == "BERT"] == [own]


def test_rows_that_the_papers_repeat_agree():
    proposed = values("hubert-mine", "1", "HuBERT-MINE")
    assert proposed == values("hubert-mine", "5", "λ = 0.25") == values("hubert-mine", "7", "2 layers")
    assert values("hubert-mine", "1", "TSAC-ATT") == values("tsac-att", "8", "TSAC-ATT")
    assert values("tsac-att", "6", "w2v ASR", "Pitt") == values("tsac-att", "10", "Linguistic only", "Pitt")


def test_each_paper_names_our_metric_for_its_convention():
    assert PAPERS["darts-bert"].metric("f1") == "f1"
    ours = [PAPERS["tsac-att"].metric(name) for name in values("tsac-att", "8", "TSAC-ATT")]
    assert ours == ["accuracy", "weighted_precision", "weighted_recall", "weighted_f1"]
    assert set(ours) <= set(METRICS["binary"])


@pytest.mark.parametrize(("paper", "table", "hint"), [("darts", "1", "darts-bert"), ("darts-bert", "2", "1, fig3")])
def test_unknown_names_list_the_known_ones(paper, table, hint):
    with pytest.raises(InputError, match=hint):
        published(paper, table)
