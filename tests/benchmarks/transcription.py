"""Seconds and word error rate of ``transcribe``, faster-whisper and Transformers' pipeline, on English recordings.

python -m tests.benchmarks.transcription --data MANIFEST [--recordings 4] [--clip SECONDS] [--sides NAME ...]

Each side is a whole program, timed from its start to its last transcript, which writes the likeliest token at each
step. faster-whisper must be installed; its weights are converted beforehand, off the clock.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks.sides import alternate

SIDES = ("transcribe", "transcribe-detecting", "faster-whisper", "faster-whisper-unbatched", "pipeline")


def ours(model, folder, out, language=("--language", "en")):
    from nas.cli.app import main

    main(["transcribe", str(folder / "manifest.csv"), "--model", model, "--out", str(out), "--device=cpu", *language])


def faster_whisper(model, folder, out, batched=True):
    import soundfile
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    threads = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count())
    whisper = WhisperModel(str(folder.parent / "converted"), device="cpu", compute_type="int8", cpu_threads=threads)
    whisper = BatchedInferencePipeline(whisper) if batched else whisper
    for file in folder.glob("*.wav"):
        samples, _ = soundfile.read(file, dtype="float32")
        segments, _ = whisper.transcribe(samples, language="en", beam_size=1, temperature=0, vad_filter=True)
        (out / f"{file.stem}-.txt").write_text(" ".join(segment.text for segment in segments))


def pipeline(model, folder, out):
    import soundfile
    import transformers

    whisper = transformers.pipeline("automatic-speech-recognition", model, device="cpu", dtype="float32")
    for file in folder.glob("*.wav"):
        samples, _ = soundfile.read(file, dtype="float32")
        result = whisper(samples, return_timestamps=True, generate_kwargs={"language": "en", "num_beams": 1})
        (out / f"{file.stem}-.txt").write_text(result["text"])


PROGRAMS = ours, partial(ours, language=()), faster_whisper, partial(faster_whisper, batched=False), pipeline


def program(name, model, folder):
    (out := Path(folder, name)).mkdir()
    PROGRAMS[SIDES.index(name)](model, Path(folder), out)


def side(name, model, root, clock, device):
    """The first step, on one short clip, fills the disk's cache and compiles what has to be compiled."""
    for folder in ("warm", "timed"):
        call = f"from tests.benchmarks.transcription import program; program{name, model, str(root / folder)!r}"
        clock.start()
        finished = subprocess.run([sys.executable, "-c", call], capture_output=True, text=True)
        if finished.returncode and "heard no words" not in finished.stderr:
            sys.exit(finished.stderr)
        clock.stop()


def copy(rows, origin, folder, clip):
    """Write the recordings as WAV files for every side to read, and return their seconds."""
    from experiments.corpus.formats.audio import waveform
    from experiments.corpus.recording import SAMPLE_RATE, Recording
    from tests import tiny

    folder.mkdir()
    seconds = 0
    for n, row in enumerate(rows):
        samples = waveform(Recording("", "", origin / row["audio"]))[: clip and round(clip * SAMPLE_RATE)]
        tiny.write_wav(folder / f"{n}.wav", samples)
        seconds += len(samples) / SAMPLE_RATE
    tiny.write_rows(folder / "manifest.csv", [{"id": n, "audio": f"{n}.wav"} for n in range(len(rows))])
    return seconds


def error_rate(rows, origin, out):
    from experiments.transcription.wer import word_errors

    heard = [" ".join(file.read_text() for file in out.rglob(f"{n}-*.txt")) for n in range(len(rows))]
    counts = list(map(word_errors, ((origin / row["transcript"]).read_text() for row in rows), heard, strict=True))
    return sum(errors for errors, _ in counts) / sum(words for _, words in counts)


def main():
    from search_spaces.encoders import pretrained

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a manifest with audio and plain transcripts")
    parser.add_argument("--recordings", type=int, default=4, help="how many to take, evenly spaced in the manifest")
    parser.add_argument("--clip", type=float, help="keep only this many seconds of each, and count no errors")
    parser.add_argument("--model", default="openai/whisper-small")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES[::2])
    options = parser.parse_args()
    with options.data.open(newline="") as file:
        rows, origin = list(csv.DictReader(file)), options.data.parent
    count, model = min(options.recordings, len(rows)), str(pretrained.locate(options.model, "--model"))
    rows = [rows[(2 * n + 1) * len(rows) // (2 * count)] for n in range(count)]
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ["DEMENTIA_NAS_CACHE"] = str(root / "cache")
        copy(rows[:1], origin, root / "warm", 4)
        print(f"{options.model}, {count} recordings, {copy(rows, origin, root / 'timed', options.clip):.0f} s of audio")
        if any(side.startswith("faster") for side in options.sides):
            from ctranslate2.converters import TransformersConverter

            converter = TransformersConverter(model, copy_files=["tokenizer.json", "preprocessor_config.json"])
            converter.convert(str(root / "converted"), quantization="int8")
        # This package is given the model as its users name it, since it would digest the files of a folder.
        models = {name: options.model if name.startswith("transcribe") else model for name in options.sides}
        found = alternate({name: partial(side, name, model, root) for name, model in models.items()}, "cpu", 1)
        for name, (seconds, _) in found.items():
            errors = "" if options.clip else f"  WER {error_rate(rows, origin, root / 'timed' / name):.1%}"
            print(f"{name:25}{seconds:7.1f} s  {seconds / found[options.sides[0]][0]:5.2f}x{errors}")


if __name__ == "__main__":
    main()
