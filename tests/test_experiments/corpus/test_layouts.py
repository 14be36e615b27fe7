import pytest

from experiments.corpus.layouts import LAYOUTS
from experiments.corpus.layouts.layout import Layout
from experiments.corpus.manifest import write_manifest
from experiments.corpus.recording import Row
from tests.test_experiments.corpus.samples import WORDS, chat, fields, load, notes, refusal, write, write_audio

FACTS = "id", "label", "split", "score", "age", "sex"
HEARD = "audio labels"


@pytest.fixture
def adress(tmp_path):
    root = tmp_path / "download"
    train, test = (root / f"ADReSS-IS2020-{split}/ADReSS-IS2020-data/{split}" for split in ("train", "test"))
    for folder, name, spelling in ((train, "cc/S001", "t"), (train, "cd/S079", "t"), (test, "S160", "T")):
        write_audio(folder / f"Full_wave_enhanced_audio/{name}.wav")
        write(folder / f"{spelling}ranscription/{name}.cha", chat())
    write_audio(train / "Normalised_audio-chunks/cc/S001-1-0-900.wav")
    write(train / "Full_wave_enhanced_audio/cc/._S001.wav", "macOS")
    write(train / "cc_meta_data.txt", "ID   ; age; gender ;mmse\r\nS001 ; 74 ; male   ; NA\r\n")
    write(train / "cd_meta_data.txt", "ID   ; age; gender ;mmse\nS079 ; 53 ; female ; 11\n")
    write(test / "meta_data.txt", "ID   ; age; gender\nS160 ; 63 ; 1\n")
    write(test / "test_results.txt", "ID;Prediction\nS160;\n")
    return root


@pytest.mark.parametrize("place", ["download/2020Labels.txt", "2020Labels.txt", "far/away/labels.txt"])
def test_adress_finds_its_test_labels(adress, place):
    labels = write(adress.parent / place, "ID   ;age;gender;Label ;mmse\nS160 ;63;1;1;19\n")
    corpus = load(adress, **({"labels": labels} if "far" in place else {}))
    assert (corpus.name, corpus.layout) == ("ADReSS", "ADReSS")
    assert fields(corpus, *FACTS) == [
        ("S001", 0, "train", None, 74, "m"),
        ("S079", 1, "train", 11, 53, "f"),
        ("S160", 1, "test", 19, 63, "f"),
    ]
    assert fields(corpus, "diagnosis", "text") == [("HC", WORDS), ("dementia", WORDS), ("dementia", WORDS)]
    assert "2 training recordings (published: 108)" in notes(corpus)


def test_adress_without_test_labels_loads_and_says_so(adress):
    corpus = load(adress)
    assert corpus.recordings[2].label is None
    assert "data.labels" in notes(corpus)
    assert "gives no label or score" in refusal(adress, labels=next(adress.rglob("test_results.txt")))


def test_a_table_that_contradicts_the_folder_is_refused(adress):
    write(adress / "2020Labels.txt", "ID;Label\nS001;1\n")
    assert "S001 is labelled both control and 1" in refusal(adress)


def test_a_layout_survives_being_written_as_a_manifest(adress, tmp_path):
    corpus = load(adress)
    write_manifest(tmp_path / "out/m.csv", corpus.recordings, corpus.origin)
    again, names = load(tmp_path / "out/m.csv"), (*FACTS, "speaker", "diagnosis", "digest", "keep", "text")
    assert (again.layout, fields(again, *names)) == ("ADReSS", fields(corpus, *names))


def test_two_corpora_in_one_folder_are_not_guessed_between(adress):
    write(adress / "Pitt/Control/cookie/002-0.cha", chat())
    assert "holds ADReSS and Pitt" in refusal(adress)


def test_adresso(tmp_path):
    root = tmp_path / "ADReSSo21"
    turns = {
        "train/{}/ad/adrso024": '"1","INV",0,200\n"2","PAR",300,900\n',
        "train/{}/cn/adrso002": '"1","INV",500,700\n',
        "train/{}/cn/adrso003": '"1","PAR",0,900\n',
        "test-dist/{}/adrsdt1": '"1","PAR",0,900\n',
    }
    for name, rows in turns.items():
        write_audio(root / f"diagnosis/{name.format('audio')}.wav")
        write(root / f"diagnosis/{name.format('segmentation')}.csv", f'"","speaker","begin","end"\n{rows}')
    write_audio(root / "progression/train/audio/decline/adrsp055.wav")
    write(root / "diagnosis/train/adresso-train-mmse-scores.csv", '"",adressfname,mmse,dx\n1,adrso024,20,ad\n')
    write(root / "task1.csv", "ID,Dx\nadrsdt1,ProbableAD\n")
    write(root / "test_results_task2_groundtruth.csv", "ID,Prediction\nadrsdt1,14\n")
    write(root / "dx-mmse.csv", "id,sid,adressfname\n002-0,002,adrso002\n002-1,002,adrso003\n")
    corpus = load(root, needs=HEARD)
    assert fields(corpus, "id", "speaker", "label", "split", "score", "keep") == [
        ("adrsdt1", "adrsdt1", 1, "test", 14, None),
        ("adrso002", "002", 0, "train", None, ((0, 0.5), (0.7, 1))),
        ("adrso003", "002", 0, "train", None, None),
        ("adrso024", "adrso024", 1, "train", 20, ((0.2, 1),)),
    ]
    assert "adrsp055" in notes(corpus)
    assert "dementia-nas transcribe" in refusal(root)


@pytest.fixture
def pitt(tmp_path):
    visits = {
        "Control/cookie/002-0": "Control",
        "Control/cookie/002-1": "Control",
        "Dementia/cookie/001-0": "ProbableAD",
        "Dementia/cookie/003-0": "PossibleAD",
        "Dementia/cookie/004-0": "MCI",
        "Dementia/cookie/005-0": "Vascular",
        "Dementia/cookie/006-0": "Memory",
        "Dementia/cookie/007-0": "",
        "Dementia/fluency/001-0": "ProbableAD",
    }
    for name, group in visits.items():
        write(tmp_path / f"Pitt/{name}.cha", chat(group=group))
        write_audio(tmp_path / f"sound/{name}.mp3")
    return tmp_path / "Pitt"


@pytest.mark.parametrize("place", ["sound", "Pitt-media", "Pitt/media"])
def test_pitt_is_cookie_theft_ad_against_controls(pitt, place):
    media = (pitt.parent / "sound").rename(pitt.parent / place)
    corpus = load(pitt, **({"media": media} if place == "sound" else {}))
    assert fields(corpus, "id", "speaker", "label") == [
        ("001-0", "001", 1),
        ("002-0", "002", 0),
        ("002-1", "002", 0),
        ("003-0", "003", 1),
    ]
    assert set(fields(corpus, "split", "score", "age", "sex", "text")) == {(None, 17, 68, "m", WORDS)}
    assert corpus.recordings[0].audio == media / "Dementia/cookie/001-0.mp3"
    for part in ("MCI is in neither", "Vascular", "006-0", "no diagnosis): 007-0", "4 recordings (published: 477)"):
        assert part in notes(corpus)


def test_pitt_by_option(pitt):
    assert "data.media" in refusal(pitt)
    assert "found no cookie transcripts" in refusal(pitt.parent / "sound")
    corpus = load(pitt, needs="text", cases="ProbableAD,MCI", task="cookie,Fluency", exclude="002-1-cookie")
    assert [one.id for one in corpus.recordings] == ["001-0-cookie", "002-0-cookie", "004-0-cookie", "001-0-fluency"]
    assert "leaks the label" in notes(corpus)
    assert "unknown data.task 'cake'" in refusal(pitt, task="cake")


def people(root, names):
    for name in names:
        for task in ("CTD", "SFT"):
            write_audio(root / name / f"{name}__{task}.wav")
            write(root / name / f"{name}__{task}.txt", f"Oth: Begin.\nPat: {task} (3 seconds)\nwords (Buzzer sounds)")


def test_process_2(tmp_path):
    people(tmp_path, [f"PROCESS-2_rec__00{number}" for number in (1, 2, 3)])
    write(tmp_path / "PROCESS-2_rec__001/PROCESS-2_rec__001__CTD__ASR_Whisper.txt", "machine words")
    rows = ["1,HC,60,F,29,TRAIN", "2,MCI,70,M,,Train", "3,Dementia,80,female,20,TEST", "4,HC,50,M,,TEST"]
    write(tmp_path / "meta-info.csv", "\nPROCESS-2_rec__00".join(["IDs,diagnosis,age,gender,MMSE,Split", *rows]))
    corpus = load(tmp_path)
    assert fields(corpus, *FACTS) == [
        ("PROCESS-2_rec__001__CTD", 0, "train", 29, 60, "f"),
        ("PROCESS-2_rec__002__CTD", 1, "train", None, 70, "m"),
        ("PROCESS-2_rec__003__CTD", 1, "test", 20, 80, "f"),
    ]
    assert (corpus.layout, set(fields(corpus, "text"))) == ("PROCESS-2", {("CTD ... words",)})
    assert "there is no file): PROCESS-2_rec__004" in notes(corpus)
    assert fields(load(tmp_path, task="sft", controls="HC,MCI"), "label", "text")[1:] == [
        (0, "SFT ... words"),
        (1, "SFT ... words"),
    ]
    assert load(tmp_path, needs="audio", transcripts="asr").recordings[0].text == "machine words"


def test_process(tmp_path):
    people(tmp_path / "PROCESS-V1", ["Process-rec-001", "Process-rec-002"])
    rows = "Process-rec-001,train,MCI,male,66*,25\nProcess-rec-002,dev,HC,other,61,\n"
    write(tmp_path / "PROCESS-V1/dem-info.csv", f"Record-ID,TrainOrDev,Class,Gender,Age,Converted-MMSE\n{rows}")
    corpus = load(tmp_path)
    assert corpus.layout == "PROCESS"
    assert fields(corpus, "speaker", *FACTS[1:]) == [
        ("Process-rec-001", 1, "train", 25, None, "m"),
        ("Process-rec-002", 0, "test", None, 61, None),
    ]


def test_taukadial(tmp_path):
    root = tmp_path / "TAUKADIAL-24"
    for name in ("train/taukdial-002-1", "train/taukdial-002-2", "test/taukdial-001-1"):
        write_audio(root / f"{name}.wav")
    rows = "taukdial-002-1.wav,72,F,29,NC\ntaukdial-002-2.wav,72,F,29,NC\n"
    write(root / "train/groundtruth.csv", f"tkdname,age,sex,mmse,dx\n{rows}")
    write(tmp_path / "testgroundtruth.csv", "tkdname;mmse;dx\ntaukdial-001-1.wav;24;MCI\n")
    write(tmp_path / "meta_test.csv", "tkdname;age;sex\ntaukdial-001-1.wav;70;M\n")
    assert fields(load(root, needs=HEARD), "speaker", *FACTS[1:]) == [
        ("taukdial-001", 1, "test", 24, 70, "m"),
        *[("taukdial-002", 0, "train", 29, 72, "f")] * 2,
    ]
    assert fields(load(root, needs=HEARD, task=2), "id") == [("taukdial-002-2",)]


def test_adress_m(tmp_path):
    write_audio(tmp_path / "train/adrso002.mp3")
    write_audio(tmp_path / "test-gr/madrs001.wav")
    columns = "age,gender,educ,dx,mmse"
    write(tmp_path / "training-groundtruth.csv", f"adressfname,{columns}\nadrso002,70,female,NA,Control,NA\n")
    write(tmp_path / "test-gr-groundtruth.csv", f"addressfname,{columns}\nmadrs001,75,Male,6,ProbableAD,21\n")
    corpus = load(tmp_path, needs=HEARD)
    assert corpus.layout == "ADReSS-M"
    assert fields(corpus, *FACTS) == [("adrso002", 0, "train", None, 70, "f"), ("madrs001", 1, "test", 21, 75, "m")]


def test_a_folder_for_each_class(tmp_path):
    for name in ("train/AD/audio/01", "train/Controls/01", "test/MCI/ann/x", "test/MCI/ann/y"):
        write_audio(tmp_path / f"{name}.wav")
        write(tmp_path / f"{name.replace('audio', 'transcripts')}.txt", "words")
    write(tmp_path / "about.txt", "not speech")
    (tmp_path / "train/loop").symlink_to(tmp_path)
    assert fields(load(tmp_path), "id", "speaker", "label", "split") == [
        ("x", "MCI-ann", 1, "test"),
        ("y", "MCI-ann", 1, "test"),
        ("train-AD-01", "AD-01", 1, "train"),
        ("train-Controls-01", "Controls-01", 0, "train"),
    ]
    (tmp_path / "train/AD").rename(tmp_path / "train/group 2")
    assert "unrecognised label 'group 2'" in refusal(tmp_path)


def test_an_empty_or_flat_folder(tmp_path):
    assert "found no manifest.csv, no known corpus" in refusal(tmp_path)
    write_audio(tmp_path / "a.wav")
    assert "needs a label or a score" in refusal(tmp_path, needs=HEARD)
    assert fields(load(tmp_path, needs="audio"), "id", "label") == [("a", None)]
    write_audio(tmp_path / "a.mp3")
    assert "another format): a.mp3" in notes(load(tmp_path, needs="audio"))


def test_a_layout_can_be_added_from_outside(tmp_path):
    def read(tree, options, listing):
        for file, match in tree.find(pattern).items():
            listing.rows.append(Row(file.stem, match[1], audio=file, group=match[2]))

    pattern = r"visit_(\d+)_(\w+)\.wav"
    write_audio(tmp_path / "visit_7_mci.wav")
    LAYOUTS.append(Layout("Clinic", pattern, read))
    try:
        corpus = load(tmp_path, needs=HEARD)
    finally:
        LAYOUTS.pop()
    assert (corpus.name, fields(corpus, "speaker", "label")) == ("Clinic", [("7", 1)])
