import json

import pytest
from transformers import BertConfig, BertModel, BertTokenizer

from experiments.config.data import DataOptions
from experiments.corpus.formats.pauses import MARKS
from nas.workflows import check
from search_spaces.errors import InputError
from search_spaces.genotype import Text
from tests.test_experiments.corpus.samples import WORDS, chat, edit, fields, load, small_corpus, write


@pytest.fixture
def manifest(tmp_path):
    return small_corpus(tmp_path / "study")


def run(path, **arguments):
    check.run(path, DataOptions(), **{"as_json": False, "manifest": None, "text_model": Text().model} | arguments)


def test_json_alone_goes_to_stdout(manifest, capsys):
    run(manifest, as_json=True)
    first, *others = json.loads(capsys.readouterr().out)
    expected = {"id": "a", "speaker": "a", "label": 0, "split": "train", "score": None, "seconds": 1, "text": WORDS}
    assert expected.items() <= first.items()
    assert len(others) == 3


def test_the_summary_counts_people_by_class_and_quotes_no_speech(manifest, capsys):
    rows = "a,p,a.wav,a.cha,HC,60,f\nb,p,b.wav,b.cha,HC,64,f\nc,q,c.wav,c.cha,AD,80,m\n"
    run(write(manifest, f"id,speaker,audio,transcript,label,age,sex\n{rows}"))
    out, err = capsys.readouterr()
    table = [[cell.strip() for cell in line.split("|")[2:-1]] for line in out.splitlines()]
    assert ["0 (HC)", "1", "2", "0.00", "1.0", "62.0 ± 2.0", "1", "0", "-"] in table
    assert "no test split" in out and out.endswith("No problems found.\n")
    assert "sleeps" not in out + err


def test_what_can_be_read_is_printed_and_written_before_the_problems(manifest, capsys):
    (manifest.parent / "a.wav").unlink()
    write(manifest.parent / "b.cha", "")
    with pytest.raises(InputError, match="(?s)2 problems.*a.wav.*b.cha"):
        run(manifest, as_json=True, manifest=manifest.with_name("copy.csv"))
    assert [row["seconds"] for row in json.loads(capsys.readouterr().out)] == [None, 1, 1, 1]
    assert len(manifest.with_name("copy.csv").read_text().splitlines()) == 5


def test_the_manifest_is_written_out_but_never_over_a_file(manifest, tmp_path):
    run(manifest, manifest=tmp_path / "copy.csv")
    names = "id", "label", "diagnosis", "split", "digest", "text"
    assert fields(load(tmp_path / "copy.csv"), *names) == fields(load(manifest), *names)
    with pytest.raises(InputError, match="exists"):
        run(manifest, manifest=manifest)


def test_one_class_and_one_file_are_reported_without_an_error(manifest, capsys):
    run(edit(manifest, "AD", "HC"))
    assert "only one class" in capsys.readouterr().out
    run(manifest.with_name("a.cha"), as_json=True)
    assert json.loads(capsys.readouterr().out)[0]["text"] == WORDS


def test_transcripts_over_the_token_limit_are_counted(manifest, tmp_path, capsys):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "-", "."]
    tokenizer = BertTokenizer(vocab={token: index for index, token in enumerate(vocabulary)})
    assert all("[UNK]" not in tokenizer.tokenize(mark) for mark in MARKS)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    for part in (tokenizer, BertModel(BertConfig(vocab_size=8, max_position_embeddings=16, **sizes))):
        part.save_pretrained(tmp_path / "bert")
    write(manifest.parent / "a.cha", chat("*PAR:\ta [x 13] ."))
    write(manifest.parent / "b.cha", chat("*PAR:\ta [x 14] ."))
    run(manifest, text_model=str(tmp_path / "bert"))
    assert "1 of 4 transcripts exceed the token limit" in capsys.readouterr().out
