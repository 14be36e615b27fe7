import os
from pathlib import Path

import numpy as np
import pytest
import torch

from experiments.corpus.recording import Recording
from experiments.evaluation import controls
from experiments.features import cache, speech_features, text_features
from experiments.features.images import images
from search_spaces.branches.image import Image
from search_spaces.branches.ssl import SslBranch
from search_spaces.branches.text import TextBranch
from search_spaces.errors import InputError
from tests import tiny

CPU = torch.device("cpu")
DAMAGE = {
    "deleted": None,
    "empty": lambda data: b"",
    "half": lambda data: data[: len(data) // 2],
    "a little short": lambda data: data[:-6],
    "zeros": lambda data: bytes(len(data)),
    "garbled header": lambda data: data[:20] + b"('''\xff" + data[25:],
    "garbled values": lambda data: data[:-12] + bytes(byte ^ 0x55 for byte in data[-12:-4]) + data[-4:],
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def features(root, tmp_path, tiny_speech, tiny_text):
    tiny.write_wav(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 24000))
    one, speech = Recording("a", "a", tmp_path / "a.wav", digest="a"), SslBranch(model=tiny_speech, chunk_seconds=1)

    def compute():
        cached = speech_features.SpeechCache([one], speech, CPU)
        (path,) = text_features.states(["the boy takes a cookie"], TextBranch(model=tiny_text), 1, CPU)
        found = [*cached.frames(0, [(1,)]), cached.chunk_statistics(0, [(1,)])]
        found += [*text_features.read(path), *images([one], Image(size=32)), controls._spectra([one])]
        return [np.asarray(values).tolist() for values in found]

    return compute


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_of_any_kind_is_computed_again(features, root, damage):
    expected, entries = features(), sorted(root.rglob("*.npy"))
    assert [path.parent.name for path in entries] == [
        "frames",
        "images",
        "lengths",
        "pooled",
        "spectra",
        "text",
        "text",
    ]
    for path in entries:
        if spoil := DAMAGE[damage]:
            path.write_bytes(spoil(path.read_bytes()))
        else:
            path.unlink()
        assert not cache.has(path)
        assert features() == expected and cache.has(path)


def test_a_warm_cache_is_neither_computed_again_nor_read_in_full(features, monkeypatch):
    expected = features()
    monkeypatch.delattr(cache, "_checksum")
    assert features() == expected


@pytest.mark.parametrize("array", [np.arange(6.0).reshape(2, 3), np.array([], int)])
def test_copied_entries_and_those_without_a_checksum_are_whole(root, array):
    cache.save(path := cache.entry("sounds", 1), array)
    (copy := cache.entry("sounds", 2)).write_bytes(path.read_bytes())
    np.save(plain := cache.entry("sounds", 3), array)
    for entry in (path, copy, plain):
        assert cache.has(entry) and np.array_equal(cache.load(entry), array)


def test_only_what_is_ours_becomes_private_in_a_folder_of_the_users(features, root):
    name = "0" * 32
    ours = [f"matches/{name}.npy", f"scored/{name}/{name}", f"images/{name}.npy", "matches", "scored", f"scored/{name}"]
    theirs = ["notes.txt", "images/photo.png", "images", "."]
    for file in (root / item for item in ours[:3] + theirs[:2]):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    for item in ours + theirs:
        (root / item).chmod(0o755)
    features()
    assert {(root / item).stat().st_mode & 0o777 for item in theirs} == {0o755}
    private = [*root.rglob("*.npy"), root / "frames", root / "text", *(root / item for item in ours)]
    assert {path.stat().st_mode & 0o077 for path in private} == {0}


def test_a_tilde_is_expanded_and_a_relative_folder_stays_where_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv(cache.VARIABLE, "~/x")
    assert cache.root() == tmp_path / "home" / "x" and not Path("~").exists()
    monkeypatch.setenv(cache.VARIABLE, "near")
    assert cache.root() == tmp_path / "near"
    monkeypatch.chdir("home")
    assert cache.root() == Path(os.environ[cache.VARIABLE]) == tmp_path / "near"


def test_a_file_or_an_unwritable_folder_is_refused(root, monkeypatch):
    root.touch()
    with pytest.raises(InputError, match=f"{root} cannot hold.*not a folder.*{cache.VARIABLE}"):
        cache.root()
    root.unlink()
    monkeypatch.setattr(os, "access", lambda *_: False)  # the superuser may write anywhere
    with pytest.raises(InputError, match="may not write"):
        cache.root()
