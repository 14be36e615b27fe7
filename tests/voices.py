"""Speech that a voice-activity detector accepts, cut from the synthetic demo."""

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import Recording
from experiments.corpus.sources import DEMO
from experiments.transcription.speech import audio_of
from experiments.transcription.voice import stretches
from tests.test_experiments.corpus.samples import RATE, small_corpus, write_audio


def demo_audio(number):
    return waveform(Recording("demo", "demo", DEMO.parent / f"audio/demo{number:02}.ogg"))


def speech(number, seconds=1.5):
    samples = demo_audio(number)[: 8 * RATE]
    return audio_of(samples, stretches(samples))[: round(seconds * RATE)]


def spoken_corpus(folder):
    manifest = small_corpus(folder)
    for number, name in enumerate("abcd", 1):
        write_audio(folder / f"{name}.wav", speech(number, 2 + number / 10)[RATE // 2 :])
    return manifest
