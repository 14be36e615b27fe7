"""Invented audio, transcripts and corpora."""

import zlib
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import istft, stft

from experiments.config.data import DataOptions
from experiments.corpus.listing import Listing
from experiments.corpus.loading import LoadedCorpus, load_corpus
from experiments.corpus.sources import list_corpus
from search_spaces.errors import InputError

RATE = 16_000
CODECS = {".mp3": "libmp3lame", ".m4a": "aac", ".ogg": "libopus"}
TURNS = "*INV:\twhat happens here ? \x150_300\x15\n*PAR:\tthe &-uh cat [* s:r] sleeps . \x15400_900\x15"
WORDS = "the uh cat sleeps ."


def babble(seed: int, seconds: float = 1.0) -> np.ndarray:
    """Syllables of gliding harmonics, unlike those of any other seed."""
    rng, parts = np.random.default_rng(seed), []
    while sum(map(len, parts)) < seconds * RATE:
        count = rng.integers(1500, 4000)
        phase = 2 * np.pi * np.cumsum(rng.uniform(90, 260) * np.linspace(1, rng.uniform(0.8, 1.2), count)) / RATE
        harmonics = rng.random(16) ** 4 @ np.sin(np.arange(1, 17)[:, None] * phase)
        parts += [0.1 * harmonics * np.hanning(count), np.zeros(rng.integers(0, 1500))]
    samples = np.concatenate(parts)[: round(seconds * RATE)]
    return (samples + 3e-4 * rng.normal(size=len(samples))).astype(np.float32)


def denoised(samples):
    spectrum = stft(samples, nperseg=512)[2]
    return istft(spectrum * (np.abs(spectrum) > 2 * np.median(np.abs(spectrum))), nperseg=512)[1].astype(np.float32)


def write_audio(path: Path, samples: np.ndarray | None = None, rate: int = RATE, channels: int = 1) -> Path:
    """Write 16 kHz ``samples`` at ``rate``. Without any, the file's place seeds a second of babble."""
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = babble(zlib.crc32("/".join(path.parts[-4:]).encode())) if samples is None else samples
    planes = np.tile(soxr.resample(samples, RATE, rate) if rate != RATE else samples, (channels, 1))
    if path.suffix.lower() not in CODECS:
        soundfile.write(path, planes.T, rate)
        return path
    layout = "mono" if channels == 1 else "stereo"
    with av.open(str(path), "w", options={"movflags": "faststart"} if path.suffix == ".m4a" else {}) as container:
        stream = container.add_stream(CODECS[path.suffix.lower()], rate, layout=layout, options={"b": "32k"})
        frame = av.AudioFrame.from_ndarray(planes.astype(np.float32), format="fltp", layout=layout)
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def chat(turns: str = TURNS, group: str = "ProbableAD", score: str = "17", code: str = "PAR") -> str:
    return (
        f"@UTF8\n@Begin\n@Languages:\teng\n@Participants:\t{code} Participant, INV Investigator\n"
        f"@ID:\teng|Lab|{code}|68;|male|{group}||Participant|{score}||\n@ID:\teng|Lab|INV|||||Investigator|||\n"
        f"{turns}\n@End\n"
    )


def small_corpus(folder: Path) -> Path:
    """a and b for training and c and d for testing, with audio and timed CHAT."""
    for name in "abcd":
        write_audio(folder / f"{name}.wav")
        write(folder / f"{name}.cha", chat())
    rows = "a,a.wav,a.cha,HC,train\nb,b.wav,b.cha,AD,train\nc,c.wav,c.cha,HC,test\nd,d.wav,d.cha,MCI,test\n"
    return write(folder / "manifest.csv", f"id,audio,transcript,label,split\n{rows}")


def edit(path: Path, old: str, new: str) -> Path:
    assert old in path.read_text()
    return write(path, path.read_text().replace(old, new))


def listed(path: Path | None, **options: object) -> Listing:
    """List a corpus without opening its files, and raise its problems."""
    listing = list_corpus(path, DataOptions.model_validate(options))
    listing.refuse()
    return listing


def load(path: Path, *, needs: str = "audio text labels", **options: object) -> LoadedCorpus:
    wanted = {name: name in needs for name in ("audio", "text", "labels")}
    return load_corpus(path, DataOptions.model_validate(options), **wanted)


def refusal(path: Path, *, needs: str = "audio text labels", **options: object) -> str:
    with pytest.raises(InputError) as caught:
        load(path, needs=needs, **options)
    return str(caught.value)


def fields(corpus: LoadedCorpus, *names: str) -> list[tuple[object, ...]]:
    return [tuple(getattr(one, name) for name in names) for one in corpus.recordings]


def notes(corpus: LoadedCorpus) -> str:
    return "\n".join(corpus.notes)
