import subprocess
import sys

import numpy as np
import pytest

from experiments.corpus import survey
from experiments.corpus.leaks import fingerprints
from tests.test_experiments.corpus.samples import (
    RATE,
    WORDS,
    babble,
    chat,
    denoised,
    edit,
    fields,
    load,
    notes,
    refusal,
    small_corpus,
    write,
    write_audio,
)

UNTIMED = chat("*INV:\tgo on .\n*PAR:\ta dog .")


@pytest.fixture
def manifest(tmp_path):
    return small_corpus(tmp_path / "study")


def test_a_manifest_or_its_folder_loads(manifest):
    corpus = load(manifest)
    assert corpus == load(manifest.parent)
    assert (corpus.name, corpus.layout, corpus.synthetic, corpus.notes) == ("study", None, False, ())
    assert fields(corpus, "label", "diagnosis") == [(0, "HC"), (1, "dementia"), (0, "HC"), (1, "MCI")]
    assert set(fields(corpus, "seconds", "text", "keep", "interviewer")) == {(1, WORDS, ((0.3, 1),), ((0, 0.3),))}
    assert set(fields(load(manifest, audio="whole"), "keep", "interviewer")) == {(None, ((0, 0.3),))}


def test_loading_needs_no_torch():
    code = "import sys, experiments.corpus.loading, nas.workflows.check; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_warm_load_decodes_nothing_and_sees_a_changed_file(manifest, monkeypatch):
    load(manifest)
    write_audio(manifest.parent / "a.wav", babble(5, 2))
    before = load(manifest)
    assert before.recordings[0].seconds == 2
    monkeypatch.delattr(survey, "decode")
    assert load(manifest) == before


def test_one_error_lists_every_problem(manifest):
    (manifest.parent / "a.wav").unlink()
    write(manifest.parent / "b.wav", "not audio")
    write(manifest.parent / "c.cha", chat("*PAR:\txxx (.) ."))
    message = refusal(edit(manifest, "MCI", "unsure"))
    for part in ("4 problems", "a.wav: the file is missing", "b.wav: cannot decode", "c.cha: the", "'unsure'"):
        assert part in message


def test_a_fault_in_what_is_not_needed_is_only_noted(manifest):
    write(manifest.parent / "b.wav", "not audio")
    corpus = load(manifest, needs="text")
    assert fields(corpus, "seconds") == [(1,), (None,), (1,), (1,)]
    assert "b.wav" in notes(corpus)


def test_an_archive_or_a_missing_path_is_named(tmp_path):
    assert "unpack the archive" in refusal(write(tmp_path / "Pitt.zip", "PK"))
    assert "nowhere: there is no such file or folder" in refusal(tmp_path / "nowhere")


def test_a_need_for_text_points_to_transcribe(manifest):
    edit(manifest, "b.cha", "")
    assert "no transcript for b. Make transcripts with `dementia-nas transcribe`" in refusal(manifest)


def test_marks_on_only_some_training_rows_are_not_used(manifest):
    write(manifest.parent / "b.cha", UNTIMED)
    corpus = load(manifest)
    assert (corpus.audio, set(fields(corpus, "keep"))) == ("whole", {(None,)})
    assert "1 of 4 have none (b)" in notes(corpus)
    chosen = load(manifest, audio="marked")
    assert [one.keep is None for one in chosen.recordings] == [False, True, False, False]
    assert "can leak the label" in notes(chosen)


def test_test_rows_do_not_alter_training_rows(manifest):
    before = load(manifest).recordings[:2]
    write(manifest.parent / "c.cha", UNTIMED)
    write_audio(manifest.parent / "d.wav", babble(9, 0.2))
    corpus = load(edit(edit(manifest, "HC,test", "AD,test"), "MCI", ""))
    assert corpus.recordings[:2] == before
    edit(manifest.parent / "b.cha", "400_900", "400_9000")
    assert "b.cha: the time marks run to 9.0 s, but the audio ends at 1.0 s" in notes(load(manifest))
    assert "d.cha: the time marks leave the participant next to nothing" in notes(corpus)


def test_a_reversed_bullet_is_refused_once_its_times_are_needed(manifest):
    edit(manifest.parent / "a.cha", "0_300", "300_0")
    assert "a.cha, line 7: the time mark 0.3 s to 0 s runs backwards" in refusal(manifest)
    assert load(manifest, audio="whole").recordings[0].text == WORDS


def test_a_speaker_on_both_sides_is_refused_in_any_letter_case(manifest):
    write(manifest, "id,speaker,audio,label,split\na,Ann,a.wav,0,train\nb,ann,b.wav,0,test\n")
    assert "the speaker Ann is on both sides of the split: a in train and b in test" in refusal(manifest, needs="audio")


def test_a_renamed_file_on_both_sides_is_refused(manifest):
    (manifest.parent / "d.wav").write_bytes((manifest.parent / "a.wav").read_bytes())
    assert "both sides of the split (identical files): a in train" in refusal(manifest, duplicates="bytes")


def test_the_same_long_transcript_on_both_sides_is_refused_without_audio(manifest):
    for name in "ad":
        write(manifest.parent / f"{name}.cha", chat("*PAR:\t" + "a dog barks " * 8 + "."))
    assert len(load(manifest).recordings) == 4  # a read passage
    assert "the same words" in refusal(edit(manifest, "audio", "unused"), needs="text")


@pytest.mark.parametrize(
    ("name", "rate", "change"),
    [
        ("d.mp3", 44_100, lambda samples: 0.3 * samples),
        ("d.ogg", 48_000, lambda samples: samples[3 * RATE + 131 : 9 * RATE]),
        ("d.m4a", 8_000, lambda samples: np.r_[babble(8, 1.51), denoised(samples)]),
    ],
)
def test_a_reencoded_copy_on_both_sides_is_refused(manifest, name, rate, change):
    original = babble(7, 12) + np.random.default_rng(0).normal(0, 0.005, 12 * RATE).astype(np.float32)
    write_audio(manifest.parent / "a.wav", original)
    write_audio(manifest.parent / name, change(original), rate)
    assert "(the same sound in another file): a in train" in refusal(edit(manifest, "d.wav", name))
    assert len(load(manifest, duplicates="bytes").recordings) == 4


def test_copies_become_one_speaker_where_there_is_no_split(manifest):
    write_audio(manifest.parent / "a.wav", babble(7, 6))
    write_audio(manifest.parent / "d.mp3", babble(7, 6))
    corpus = load(edit(edit(manifest, "d.wav", "d.mp3"), "split", "unused"))
    assert fields(corpus, "speaker") == [("a",), ("b",), ("c",), ("a",)]
    assert "count as one speaker. Their labels differ." in notes(corpus)


def test_a_shared_prompt_or_hum_is_not_a_copy():
    hum = 0.2 * np.sin(np.arange(12 * RATE) * 0.1, dtype=np.float32)
    takes = [np.r_[babble(0, 3), babble(seed, 9)] + hum for seed in range(1, 7)]
    assert fingerprints.matches([fingerprints.peaks(take) for take in takes]) == []


def test_the_pairs_checked_grow_no_faster_than_the_corpus():
    prints = [fingerprints.peaks(babble(0, 5))] * 200
    assert 199 <= len(fingerprints.candidates(prints)) <= 200 * fingerprints.CANDIDATES


@pytest.mark.parametrize("option", [{"task": "CTD"}, {"media": "x"}, {"labels": "x"}, {"transcripts": "asr"}])
def test_an_option_that_does_not_apply_is_an_error(manifest, option):
    assert f"data.{next(iter(option))} does not apply" in refusal(manifest, **option)


def test_a_participant_code_needs_something_to_name(manifest):
    edit(manifest, "transcript", "unused")
    assert "data.participant does not apply" in refusal(manifest, needs="audio", participant="CHI")


def test_exclusions_are_listed_and_must_exist(manifest):
    corpus = load(manifest, exclude="B", cases="AD")
    assert fields(corpus, "id") == [("a",), ("c",)]
    assert "(named in data.exclude): b" in notes(corpus)
    assert "(the group MCI is in neither data.cases nor data.controls): d" in notes(corpus)
    assert "no recording or speaker is called z" in refusal(manifest, exclude="z")
