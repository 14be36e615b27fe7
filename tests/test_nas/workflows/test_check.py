import json

import pytest
from transformers import BertConfig, BertModel, BertTokenizer

from experiments.config.data import DataOptions
from experiments.corpus.formats.pauses import MARKS
from nas.cli.check import show
from nas.workflows import check
from search_spaces.branches.text import TextBranch
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import WORDS, chat, edit, fields, load, small_corpus, write


@pytest.fixture
def manifest(tmp_path):
    return small_corpus(tmp_path / "study")


def checked(path, **arguments):
    return check.run(path, DataOptions(), **{"manifest": None, "text_model": TextBranch().model} | arguments)


def run(path, as_json=False, **arguments):
    show(checked(path, **arguments), as_json=as_json)


def people(folder, cells, columns="label"):
    """A corpus of transcripts, with a person for each of the space-separated ``cells``."""
    rows = [f"p{n},{write(folder / f'p{n}.txt', WORDS).name},{cell}\n" for n, cell in enumerate(cells.split())]
    return write(folder / "manifest.csv", f"id,transcript,{columns}\n{''.join(rows)}")


def small_bert(folder):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "-", "."]
    tokenizer = BertTokenizer(vocab={token: index for index, token in enumerate(vocabulary)})
    assert all("[UNK]" not in tokenizer.tokenize(mark) for mark in MARKS)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    for part in (tokenizer, BertModel(BertConfig(vocab_size=8, max_position_embeddings=16, **sizes))):
        part.save_pretrained(folder)
    return str(folder)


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
    assert "no test split" in out and out.endswith("Found 1 warning.\n")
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
    write(manifest.parent / "a.cha", chat("*PAR:\ta [x 13] ."))
    write(manifest.parent / "b.cha", chat("*PAR:\ta [x 14] ."))
    run(manifest, text_model=small_bert(tmp_path / "bert"))
    assert "1 of 4 transcripts exceed the token limit" in capsys.readouterr().out


def test_no_problems_are_found_only_where_there_are_no_warnings(tmp_path, capsys):
    run(people(tmp_path, "HC AD " * 4))
    assert capsys.readouterr().out.endswith("No problems found.\n")


@pytest.mark.parametrize(
    ("cells", "columns", "expected"),
    [
        ("60 " * 8, "age", ["no labels"]),
        ("HC " * 8, "label", ["only one class"]),
        ("HC " * 8 + "AD " * 2, "label", ["label 1 has 1, and each class needs 3"]),
        ("HC " * 8 + "AD " * 3, "label", ["set aside: label 1 has 2"]),
        ("HC AD " * 8 + "MCI", "label", ["three-class"]),
        ("HC,train AD,train " * 3 + "HC,test " * 4, "label,split", ["to test on: label 1 has 0"]),
        ("HC,train AD,train " * 3 + "HC,test AD,test " * 2, "label,split", []),
        ("HC,train AD,train " * 3 + ",test " * 2, "label,split", []),
        ("12 15 18 21 24 27 29 30", "score", []),
    ],
)
def test_classes_that_cannot_be_trained_or_tested_are_warned_of(tmp_path, cells, columns, expected):
    findings = checked(people(tmp_path, cells, columns))
    assert not findings.problems
    assert len(findings.warnings) == len(expected)
    assert all(words in warning for words, warning in zip(expected, findings.warnings, strict=True))


def test_the_last_line_counts_warnings_and_the_workflow_prints_nothing(manifest, capsys):
    data = bytearray((manifest.parent / "a.wav").read_bytes())
    data[40:44] = (8000).to_bytes(4, "little")
    (manifest.parent / "a.wav").write_bytes(data)
    findings = checked(manifest)
    assert capsys.readouterr() == ("", "")
    show(findings, as_json=False)
    out = capsys.readouterr().out
    assert (out.count("Warning: "), out.splitlines()[-1]) == (3, "Found 3 warnings.")
    assert "a.wav (1.0 s, not 0.2 s)" in out
    show(findings, as_json=True)
    out, err = capsys.readouterr()
    assert (len(json.loads(out)), err.count("Warning: "), err.splitlines()[-1]) == (4, 3, "Found 3 warnings.")


def test_a_script_that_the_text_model_cannot_read_is_a_warning(tmp_path):
    manifest = people(tmp_path, "HC AD " * 4)
    write(tmp_path / "p0.txt", "今天早上我们在河边看见了一只白色的小船")
    findings = checked(manifest, text_model=small_bert(tmp_path / "bert"))
    assert (len(findings.warnings), findings.problems) == (1, ())
    assert "cannot read 1 of 8 transcripts (p0)" in findings.warnings[0]
