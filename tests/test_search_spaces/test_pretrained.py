import hashlib
import io
import json
import shutil
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub
import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file

from search_spaces.encoders import pretrained
from search_spaces.encoders.families import family_of
from search_spaces.encoders.text import tokenizer_of
from search_spaces.errors import ModelUnavailable

COMMIT, NAME, OPTION = "c" * 40, "someone/model", "--model"


class Hub:
    """Stands in for the downloads from one repository. The cache is a real one, and is read by the real client."""

    def __init__(self, folder, monkeypatch):
        self.files, self.online, self.requests = folder / "repository", True, []
        self.snapshot = folder / "cache" / "models--someone--model" / "snapshots" / COMMIT
        self.real = huggingface_hub.snapshot_download
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(folder / "cache"))
        monkeypatch.setattr(huggingface_hub, "snapshot_download", self.download)

    def holds(self, model, *cached):
        shutil.copytree(model, self.files, dirs_exist_ok=True)
        self.snapshot.mkdir(parents=True)
        (refs := self.snapshot.parents[1] / "refs").mkdir()
        (refs / "main").write_text(COMMIT)
        self.copy(cached)

    def copy(self, patterns):
        for file in self.files.iterdir():
            if any(fnmatch(file.name, pattern) for pattern in patterns):
                shutil.copy(file, self.snapshot)

    def download(self, repository, **options):
        if options.get("local_files_only"):
            return self.real(repository, **options)
        self.requests.append(options["revision"])
        if not self.online:
            raise ConnectionError("no network")
        self.copy(options["allow_patterns"])
        return str(self.snapshot)


def forget():
    for function in (pretrained.locate, pretrained.config, pretrained.revision, tokenizer_of):
        function.cache_clear()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    forget()
    yield Hub(tmp_path, monkeypatch)
    forget()


@pytest.mark.parametrize("name", [NAME, f"{NAME}@{COMMIT}"])
def test_weights_without_a_tokenizer_are_completed_at_their_commit_and_then_need_no_network(hub, tiny_text, name):
    hub.holds(tiny_text, "config.json", "model.safetensors")
    hub.online = False
    with pytest.raises(ModelUnavailable, match="lacks its tokenizer.*fetch.*no network"):
        pretrained.locate(name, OPTION)
    hub.online = True
    assert tokenizer_of(name).tokenize("the boy") == ["the", "boy"]
    assert set(hub.requests) == {COMMIT} == {pretrained.revision(name, OPTION)}
    forget()
    hub.requests.clear()
    assert pretrained.locate(name, OPTION) == hub.snapshot and not hub.requests


def test_weights_without_a_preprocessor_are_completed(hub, tiny_speech):
    hub.holds(tiny_speech, "config.json", "model.safetensors")
    hub.online = False
    with pytest.raises(ModelUnavailable, match="lacks its preprocessor"):
        family_of(NAME).stack()
    hub.online = True
    assert family_of(NAME).stack().normalizes is False


def test_a_recogniser_without_its_tokenizer_still_encodes_offline(hub, ctc):
    hub.holds(ctc, "config.json", "model.safetensors", "preprocessor_config.json")
    hub.online = False
    assert pretrained.normalizes(NAME, OPTION) is True
    with pytest.raises(ModelUnavailable, match="lacks its tokenizer"):
        pretrained.load("AutoTokenizer", NAME, OPTION)
    hub.online = True
    forget()
    assert (pretrained.locate(NAME, OPTION) / "vocab.json").exists()


@pytest.mark.parametrize("cached", ["model-00001-*", "pytorch_model.bin"])
def test_missing_shards_are_fetched_unless_the_other_format_is_whole(hub, tiny_text, cached):
    weights = load_file(Path(tiny_text, "model.safetensors"))
    transformers.AutoModel.from_pretrained(tiny_text).save_pretrained(hub.files, max_shard_size="10KB")
    torch.save(weights, hub.files / "pytorch_model.bin")
    hub.holds(tiny_text, "config.json", cached)
    (hub.files / "model.safetensors").unlink()
    loaded = pretrained.encoder(NAME, OPTION).state_dict()
    assert all(torch.equal(loaded[key], value) for key, value in weights.items())
    assert (hub.snapshot / "pytorch_model.bin").exists() != any(hub.snapshot.glob("*.safetensors"))


@pytest.mark.parametrize("normalizes", [True, False])
def test_a_folder_with_a_whole_processor_says_whether_to_normalise(ctc, tmp_path, normalizes):
    shutil.copytree(ctc, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("preprocessor_config.json"))
    with pytest.raises(ModelUnavailable, match="no preprocessor_config.json or processor_config.json"):
        pretrained.normalizes(str(tmp_path), OPTION)
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=normalizes)
    transformers.Wav2Vec2Processor(extractor, transformers.AutoTokenizer.from_pretrained(ctc)).save_pretrained(tmp_path)
    assert not (tmp_path / "preprocessor_config.json").exists()
    assert family_of(str(tmp_path)).stack().normalizes is normalizes
    assert tmp_path / "processor_config.json" in pretrained.model_files(tmp_path)


@pytest.mark.parametrize(
    ("family", "file"),
    [
        ("xlm-roberta", "sentencepiece.bpe.model"),
        ("camembert", "sentencepiece.bpe.model"),
        ("albert", "spiece.model"),
        ("deberta-v2", "spm.model"),
    ],
)
def test_a_tokenizer_that_is_only_a_sentencepiece_model_loads_and_is_exported(tmp_path, family, file):
    sentence, model = "the girl reaches for a biscuit", io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([sentence] * 5), model_writer=model, vocab_size=30, hard_vocab_limit=False,
        control_symbols=["[CLS]", "[SEP]"], minloglevel=2, num_threads=1,
    )  # fmt: skip
    (tmp_path / file).write_bytes(model.getvalue())
    (tmp_path / "config.json").write_text(json.dumps({"model_type": family}))
    (tmp_path / "model.safetensors").touch()
    expected = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(sentence, out_type=str)
    assert tokenizer_of(str(tmp_path)).tokenize(sentence) == expected
    assert set(pretrained.model_files(tmp_path)) == set(tmp_path.iterdir())


def test_a_local_revision_covers_the_files_that_stored_runs_expect(tmp_path):
    covered = ["config.json", "model.safetensors", "vocab.txt"]
    for name in [*covered, "spiece.model", "pytorch_model.bin"]:
        (tmp_path / name).write_text(name)
    expected = hashlib.sha256(b"".join(hashlib.sha256(name.encode()).digest() for name in covered))
    assert pretrained.revision(str(tmp_path), OPTION) == expected.hexdigest()[:40]
