"""Make the demo corpus: ``python -m experiments.corpus.make_demo [FOLDER]``. Needs espeak-ng.

Each synthetic speaker has two severities, drawn independently around their group's mean. One shapes the voice
(breathier, duller and flatter) and the other the words (vaguer, with more fillers). Neither touches the length.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import av
import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from experiments.corpus.formats.audio import decode
from experiments.corpus.formats.tables import write_table
from experiments.corpus.recording import SAMPLE_RATE
from experiments.corpus.sources import DEMO
from experiments.files import write_text

SEED = 0
GROUPS = {"HC": (0.0, 2), "MCI": (1.15, 1), "dementia": (1.85, 1)}  # mean severity, and shares of a split
SPLITS: dict[Literal["train", "test"], int] = {"train": 10, "test": 5}  # speakers in a share
PROMPTS = ("tell me what you see", "what is going on here", "describe the picture", "what do you see here")
ACCENTS = ("en-us", "en-us-nyc", "en-gb-x-rp", "en-gb-scotland", "en-gb-x-gbclan", "en-029")
# A slot has an exact word and a vague one. Most sound alike, which keeps the words' signal out of the sound.
SENTENCES = (
    "the {son|one} on the left {then|&-um} is {stealing|doing} {dumplings|something}",
    "the {stool|stuff} under him is {rocking|moving}",
    "his {sibling|someone} wants {a|&-uh} sweet {bun|thing}",
    "the {mother|other} is {now|&-uh} {drying|trying} {cups|stuff}",
    "some {water|whatever} {flows|goes} from the {sink|thing}",
)
SLOTS = sum(sentence.count("{") for sentence in SENTENCES)


@dataclass(frozen=True)
class Speaker:
    """A synthetic speaker's group, split, severities, length of speech and sex."""

    group: str
    split: str
    voice: float  # the two severities
    words: float
    seconds: float  # of speech
    sex: str


def speakers(rng: np.random.Generator) -> list[Speaker]:
    """Draw the speakers with ``rng``, pairing their severities again until each split is as hard as intended."""
    chosen: list[Speaker] = []
    for split, share in SPLITS.items():
        while not _fair(drawn := [one for group in GROUPS for one in _draw(group, split, share, rng)]):
            pass
        chosen += drawn
    return [chosen[index] for index in rng.permutation(len(chosen))]


def _draw(group: str, split: str, share: int, rng: np.random.Generator) -> list[Speaker]:
    mean, shares = GROUPS[group]
    quantiles = (np.arange(share * shares) + 0.5) / (share * shares)
    voices, words, lengths, sexes = (rng.permutation(quantiles) for _ in range(4))
    return [
        Speaker(group, split, mean + norm.ppf(voice), mean + norm.ppf(word), 10 + 3 * length, "fm"[int(sex > 0.5)])
        for voice, word, length, sex in zip(voices, words, lengths, sexes, strict=True)
    ]


def _fair(drawn: list[Speaker]) -> bool:
    voice, words, seconds, male = np.array([(one.voice, one.words, one.seconds, one.sex == "m") for one in drawn]).T
    unrelated = np.abs(np.corrcoef([voice, words, seconds, male])[:2, 2:]).max() < 0.15
    return bool(unrelated and 0.94 <= roc_auc_score([one.group != "HC" for one in drawn], voice + words) <= 0.96)


def _level(severity: float) -> float:
    return float(np.clip((severity + 1.75) / 5, 0, 1))


def utterances(speaker: Speaker, rng: np.random.Generator) -> list[list[str]]:
    """Return the picture description of ``speaker`` as sentences of CHAT words, varied by ``rng``."""
    # Slots turn vague in much the same order for all, so that 40 speakers are enough to learn from.
    ranks = np.argsort(np.argsort(np.arange(SLOTS) * 7 % SLOTS + rng.normal(0, 1, SLOTS)))
    vague = iter(ranks < round(_level(speaker.words) * SLOTS))
    sentences = []
    for sentence in SENTENCES:
        parts = sentence.replace("}", "{").split("{")
        parts[1::2] = [slot.split("|")[int(next(vague))] for slot in parts[1::2]]
        sentences.append("".join(parts).split())
    sentences[rng.integers(len(sentences))].insert(2, "(.)")
    return sentences


def synthesise(words: list[str], voice: str, pitch: int, speed: float, melody: int) -> np.ndarray:
    """Return a sentence as espeak-ng speaks it.

    Args:
        words: The sentence, as CHAT words.
        voice: The name of an espeak-ng voice.
        pitch: The pitch, from 0 to 99.
        speed: The speed in words a minute.
        melody: The range of the pitch, from 0 to 100.
    """
    text = " ".join(words).replace("&-", "").replace("(.)", '<break time="300ms"/>')
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "speech.wav")
        command = ["espeak-ng", "-m", "-z", "-v", voice, "-p", str(pitch), "-s", str(round(speed)), "-w", str(file)]
        subprocess.run([*command, f'<prosody range="{melody}">{text}.</prosody>'], check=True)
        return decode(file)


def _rms(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(samples**2)))


def colour(samples: np.ndarray, level: float, rng: np.random.Generator) -> np.ndarray:
    """Dull ``samples`` by 9 dB an octave above 500 Hz, and add breath from ``rng``, both by a ``level`` of 0 to 1."""
    octaves = np.log2(np.maximum(np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE) / 500, 1))
    voiced = samples + 10 ** (-1.6 + 1.2 * level) * rng.normal(size=len(samples)) * uniform_filter1d(abs(samples), 320)
    dull = np.fft.irfft(np.fft.rfft(voiced) * 10 ** (-9 * level * octaves / 20), len(samples))
    return dull * 0.08 / _rms(dull)


def interview(speaker: Speaker, said: list[list[str]], rng: np.random.Generator) -> tuple[np.ndarray, list[str]]:
    """Return the audio and the CHAT lines of an interview in which ``speaker`` says ``said``, varied by ``rng``."""
    level = _level(speaker.voice)
    voice = f"{rng.choice(ACCENTS)}+{'f2' if speaker.sex == 'f' else 'm3'}"
    pitch, melody = int(rng.integers(30, 66)), round(85 - 70 * level)
    usual = sum(len(synthesise(words, voice, pitch, 170, melody)) for words in said) / SAMPLE_RATE
    prompt = str(rng.choice(PROMPTS)).split()
    asked = synthesise(prompt, "en-gb", int(rng.integers(35, 65)), rng.uniform(150, 175), 50)
    turns = [("INV", prompt, asked * 0.05 / _rms(asked))]
    for words, pace in zip(said, rng.permutation(np.geomspace(0.88, 1.14, len(said))), strict=True):
        tone = pitch + int(rng.integers(-4, 5))  # or two speakers could sound like one recording
        spoken = synthesise(words, voice, tone, pace * 170 * usual / speaker.seconds, melody)
        turns.append(("PAR", words, colour(spoken, level, rng)))
    audio, lines = np.zeros(SAMPLE_RATE // 5), []
    for code, words, spoken in turns:
        start, end = (1000 * samples // SAMPLE_RATE for samples in (len(audio), len(audio) + len(spoken)))
        lines.append(f"*{code}:\t{' '.join(words)} . \x15{start}_{end}\x15")
        audio = np.concatenate([audio, spoken, np.zeros(round(rng.uniform(0.15, 0.45) * SAMPLE_RATE))])
    return audio + 1e-4 * rng.normal(size=len(audio)), lines


def write_opus(path: Path, samples: np.ndarray) -> None:
    """Write ``samples`` to ``path`` as Opus, with the same bytes on every run."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", SAMPLE_RATE, layout="mono", options={"b": "24k"})
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
        frame.rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])


def make(folder: Path) -> None:
    """Write the demo's audio, transcripts and manifest into ``folder``."""
    rng = np.random.default_rng(SEED)
    people, rows = speakers(rng), []
    scripts: list[list[list[str]]] = []
    while len(scripts) < len(people):
        if (said := utterances(people[len(scripts)], rng)) not in scripts:  # a repeat would count as a copy
            scripts.append(said)
    for number, (speaker, said) in enumerate(zip(people, scripts, strict=True), 1):
        name, age = f"demo{number:02}", int(rng.integers(58, 86))
        severity = GROUPS[speaker.group][0] + (speaker.voice + speaker.words) / 2
        score = "" if number % 17 == 0 else int(np.clip(round(28 - 2.6 * severity + rng.normal()), 0, 30))
        audio, lines = interview(speaker, said, rng)
        sex = {"f": "female", "m": "male"}[speaker.sex]
        header = [
            *("@UTF8", "@Begin", "@Languages:\teng", "@Participants:\tPAR Participant, INV Investigator"),
            f"@ID:\teng|demo|PAR|{age};|{sex}|{speaker.group}||Participant|{score}||",
            *("@ID:\teng|demo|INV|||||Investigator|||", f"@Media:\t{name}, audio", "@Comment:\tsynthetic speaker"),
        ]
        files = f"audio/{name}.ogg", f"transcripts/{name}.cha"
        write_opus(folder / files[0], audio)
        write_text(folder / files[1], "\n".join([*header, *lines, "@End", ""]))
        rows.append((name, name, *files, speaker.group, speaker.split, score, age, speaker.sex))
    columns = "id", "speaker", "audio", "transcript", "label", "split", "score", "age", "sex"
    write_table(folder / DEMO.name, columns, rows)


if __name__ == "__main__":
    make(Path(sys.argv[1]) if sys.argv[1:] else DEMO.parent)
