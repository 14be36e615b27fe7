import threading
import time

import pytest
import torch

from experiments.config.data import DataOptions
from experiments.corpus.loading import load_corpus
from experiments.features import encoding, speech_features
from experiments.features.speech_features import SpeechCache
from experiments.files import claim
from search_spaces.branches.ssl import SslBranch
from search_spaces.encoders.families import family_of

CPU = torch.device("cpu")


@pytest.fixture
def recordings(tiny_manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("DEMENTIA_NAS_CACHE", str(tmp_path / "cache"))
    return load_corpus(tiny_manifest, DataOptions(), audio=True, text=False).recordings[:6]


def test_a_recording_that_another_process_holds_delays_only_itself(recordings, tiny_speech, monkeypatch):
    branch, told, waiting = SslBranch(model=tiny_speech), [], threading.Event()
    entries = [SpeechCache(recordings, branch, CPU).work(row).pooled for row in range(6)]
    monkeypatch.setattr(
        encoding, "say", lambda message: told.append(message) or ("Waiting" in message and waiting.set())
    )
    with claim(entries[0].with_suffix("")):  # by a process that then dies without finishing it
        SpeechCache(recordings[4:], branch, CPU).fill()
        assert not waiting.is_set()
        (other := threading.Thread(target=SpeechCache(recordings, branch, CPU).fill)).start()
        assert waiting.wait(60) and [entry.exists() for entry in entries] == [False] + [True] * 5
    other.join(60)
    assert entries[0].exists() and "Waiting for 1 recordings that another process is encoding." in told


def test_two_workers_encode_each_recording_once(recordings, tiny_speech, monkeypatch):
    decoded, real, both = [], speech_features.chunks_of, threading.Barrier(2)

    def chunks_of(recording, branch):
        decoded.append((recording.id, threading.get_ident()))
        if len(decoded) <= 2:
            both.wait(60)  # which passes only if each has claimed a recording of its own
        return real(recording, branch)

    monkeypatch.setattr(speech_features, "chunks_of", chunks_of)
    arguments = recordings, SslBranch(model=tiny_speech), CPU
    workers = [threading.Thread(target=SpeechCache(*arguments).fill) for _ in range(2)]
    for step in ("start", "join"):
        for worker in workers:
            getattr(worker, step)()
    assert sorted(id for id, _ in decoded) == [one.id for one in recordings] and len({who for _, who in decoded}) == 2


def test_threads_load_the_encoder_once(recordings, tiny_speech, monkeypatch):
    family, loads = type(family_of(tiny_speech)), []
    stack = family.stack
    monkeypatch.setattr(family, "stack", lambda self: (loads.append(1), time.sleep(0.2), stack(self))[-1])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    SpeechCache(recordings, SslBranch(model=tiny_speech, precision="float32"), CPU).fill()
    assert len(loads) == 1
