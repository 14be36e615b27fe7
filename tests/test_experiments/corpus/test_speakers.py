"""Who is who. Only the listing is made, so the files can be empty."""

import random
import re
from collections import defaultdict

import pytest
from pydantic import ValidationError

from experiments.config.data import DataOptions
from experiments.corpus.manifest import write_manifest
from experiments.corpus.sources import list_corpus
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import listed, write

NAMES = ["ann", "bob", "cat", "dan", "eve", "fay", "gus", "hal", "ivy", "jon", "kim", "lee"]
PAIRS = [[2 * n, 2 * n + 1] for n in range(12)]


def spelt(pattern, n, visit):
    """Fill in a pattern for the person ``n``, of whom the first six are patients."""
    return pattern.format(
        n=n + 1,
        k=n % 6 + 1,
        v=visit,
        row=2 * n + visit,
        name=NAMES[n],
        group=("AD", "HC")[n // 6],
        task=("cookie", "fluency")[visit],
        odd=("kitchen", "garden")[visit],
        site=("leeds", "york")[n % 2],
        again=("", "_2")[visit],
        letter="ab"[visit],
    )


def table(folder, header, pattern, visits=2):
    rows = [spelt(pattern, n, visit) for n in range(12) for visit in range(visits)]
    return write(folder / "manifest.csv", "\n".join([header, *rows]))


def tree(folder, pattern, visits=2):
    for n in range(12):
        for visit in range(visits):
            write(folder / f"{spelt(pattern, n, visit)}.wav", f"{n}")
    return folder


def people(path, **options):
    groups = defaultdict(list)
    for index, row in enumerate(listed(path, **options).rows):
        groups[row.speaker].append(index)
    return list(groups.values())


def in_files(path, **options):
    """Return, for each speaker, the true persons of their files."""
    rows = listed(path, **options).rows
    return sorted([int(rows[index].audio.read_text()) for index in group] for group in people(path, **options))


def offers(path, **options):
    with pytest.raises(InputError, match="cannot tell who is who") as caught:
        list_corpus(path, DataOptions(**options))
    return re.findall(r"--set data\.speaker=(\S+)", str(caught.value))


@pytest.mark.parametrize(
    "heading",
    ["patient", "Study number", "Participant no.", "subject", "Person", "PID", "MRN", "Patient #", "subj_id", "PTID"],
)
def test_the_usual_headings_name_the_person(tmp_path, heading):
    assert people(table(tmp_path, f"id,{heading},audio,label", "r{row},{n},r{row}.wav,{group}")) == PAIRS


@pytest.mark.parametrize(("heading", "cell"), [("patient", "{group}"), ("Study ID", "trial7")])
def test_such_a_heading_over_answers_names_no_one(tmp_path, heading, cell):
    assert len(people(table(tmp_path, f"id,{heading},audio,label", f"r{{row}},{cell},r{{row}}.wav,{{group}}"))) == 24


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("code", "{n}"), ("Teilnehmer", "T{n}"), ("患者", "{name}"), ("x", "{n}"), ("Clinic no", "7{n}")],
)
def test_an_unread_column_that_repeats_as_people_do_stops_the_run(tmp_path, heading, cell):
    path = table(tmp_path, f"id,{heading},audio,label", f"r{{row}},{cell},r{{row}}.wav,{{group}}")
    column, each = offers(path)
    assert people(path, speaker=column) == PAIRS
    assert len(people(path, speaker=each)) == 24


@pytest.mark.parametrize(
    "name",
    [
        *("p{n:02}_{task}", "{n:03}-{v}", "p{n:02}_v{v}", "{task}_p{n:02}", "S{n:02}{letter}", "{name}_{odd}"),
        *("{name}{v}", "p{n}{again}", "{group}_{k:02}_{task}", "sub-{n:02}_ses-{v}", "p{n}_2021-0{k}-1{v}"),
        *("{odd}_p{n}", "visit{v}_{n:03}", "{odd}_{name}", "p{n:02}v{v}", "{site}_{n}_{odd}", "p{n}_rec{row}"),
        *("{n}{v}", "1{n:02}{v}", "{n:03}0{v}", "rec{n:02}{v}_mic", "2{n:02}{v}6"),
    ],
)
@pytest.mark.parametrize("row", ["{0},r{{row}}.wav", "r{{row}},{0}.wav", "r{{row}},audio/{0}/r{{row}}.wav"])
def test_names_that_repeat_as_people_do_stop_the_run(tmp_path, name, row):
    path = table(tmp_path, "id,audio,label", row.format(name) + ",{group}")
    assert people(path, speaker=offers(path)[0]) == PAIRS


@pytest.mark.parametrize(("extra", "label"), [("p03_v2", "AD"), ("p09_v2", "AD"), ("p03 (1)", "AD")])
def test_one_returning_person_is_enough_even_in_another_class(tmp_path, extra, label):
    path = table(tmp_path, "id,audio,label", "p{n:02},p{n:02}.wav,{group}", visits=1)
    write(path, f"{path.read_text()}\n{extra},{extra}.wav,{label}")
    assert [int(extra[1:3]) - 1, 12] in people(path, speaker=offers(path)[0])


@pytest.mark.parametrize(
    "name",
    [
        *("{group}_{k:02}", "demo{n:02}", "{n}", "{name}", "p{n}_{group}", "p{n}_cookie", "{k}_{group}", "{group}{k}"),
        *("{site}_{n}", "site{k}_{n:03}", "2021-03-0{k}_{n}", "{group}_site{k}_{n:02}", "{group}/{k}", "{site}/p{n}"),
    ],
)
def test_names_of_different_people_do_not_stop_the_run(tmp_path, name):
    assert len(people(table(tmp_path, "id,audio,label", f"{name},{name}.wav,{{group}}", visits=1))) == 12


@pytest.mark.parametrize("step", [1, 2, 5, 10, 100, None])
@pytest.mark.parametrize("count", [30, 300])
def test_serial_and_random_numbers_do_not_stop_the_run(tmp_path, step, count):
    numbers = range(1001, 1001 + count * step, step) if step else sorted(random.Random(0).sample(range(999), count))
    rows = [f"{number:04}.wav,{2 * n // count}" for n, number in enumerate(numbers)]
    assert len(people(write(tmp_path / "m.csv", "\n".join(["audio,label", *rows])))) == count


def test_a_last_digit_that_tells_patient_from_control_does_not_stop_the_run(tmp_path):
    assert len(people(table(tmp_path, "audio,label", "1{n:02}{v}.wav,{v}"))) == 24


@pytest.mark.parametrize("name", ["p{n}_v{v}", "{task}_{name}", "{group}_{k}_visit{v}", "sub-{n:02}_ses-{v}"])
def test_a_visit_in_the_person_column_stops_the_run(tmp_path, name):
    path = table(tmp_path, "id,speaker,audio,label", f"r{{row}},{name},r{{row}}.wav,{{group}}")
    parts, *_, whole = offers(path)
    assert people(path, speaker=parts) == PAIRS
    assert len(people(path, speaker=whole)) == 24


@pytest.mark.parametrize(("name", "visits"), [("p{n}_v1", 1), ("{group}_{k}_v1", 1), ("T{n}", 2), ("{n:03}-{v}", 2)])
def test_other_names_in_the_person_column_are_believed(tmp_path, name, visits):
    path = table(tmp_path, "id,speaker,audio,label", f"r{{row}},{name},r{{row}}.wav,{{group}}", visits)
    assert len(people(path)) == (24 if "{v}" in name else 12)


@pytest.mark.parametrize("topic", ["{odd}", "{site} {odd}", "picture {k}", "Topic {v}"])
def test_a_subject_column_that_may_hold_topics_stops_the_run(tmp_path, topic):
    path = table(tmp_path, "subject,audio,label", f"{topic},p{{n}}_v{{v}}.wav,{{group}}")
    name, *_, column, each = offers(path)
    assert people(path, speaker=name) == PAIRS
    assert len(people(path, speaker=column)) <= 6
    assert len(people(path, speaker=each)) == 24


def test_a_subject_column_of_names_is_read(tmp_path):
    assert people(table(tmp_path, "subject,audio,label", "{name},r{row}.wav,{group}")) == PAIRS


@pytest.mark.parametrize("count", [24, 200])
def test_what_people_share_does_not_stop_the_run(tmp_path, count):
    rng, rows = random.Random(0), ["id,audio,label,site,education,task,moca,bnt,town,Interviewer ID,pair,type,tested"]
    for n in range(count):
        ill, site = n % 2, n % 4
        name = f"{rng.choice('ABCDEF')}{rng.choice('ABCDEF')}{n:03}"
        cells = [name, f"{name}.wav", ill, f"S{site}", rng.randint(8, 20), rng.choice(["cookie", "story"])]
        cells += [rng.randint(26, 30) - 12 * ill, rng.randint(20, 60), rng.choice(NAMES), f"i{rng.randrange(6)}"]
        cells += [f"m{n // 2}", rng.choice(["lewy", "frontal", "mixed"]) if ill else "none", f"2021-03-{n % 28 + 1:02}"]
        rows.append(",".join(map(str, cells)))
    assert len(people(write(tmp_path / "manifest.csv", "\n".join(rows)))) == count


def test_a_few_people_with_many_recordings_each_stop_the_run(tmp_path):
    rows = [f"p{n}_{take:03},p{n}_{take:03}.wav,{n % 2}" for n in range(8) for take in range(20)]
    path = write(tmp_path / "m.csv", "\n".join(["id,audio,label", *rows]))
    assert list(map(len, people(path, speaker=offers(path)[0]))) == [20] * 8


def test_person_columns_must_agree(tmp_path):
    assert people(table(tmp_path, "id,MRN,patient,audio,label", "r{row},7{n},{name},r{row}.wav,{group}")) == PAIRS
    path = table(tmp_path, "id,speaker,patient,audio,label", "r{row},r{row},{name},r{row}.wav,{group}")
    assert offers(path) == ["column:speaker", "column:patient"]
    assert people(path, speaker="column:patient") == PAIRS


def test_numbers_that_start_again_at_each_site_take_two_columns(tmp_path):
    path = table(tmp_path, "id,site,patient,audio,label", "r{row},{group},{k},r{row}.wav,{group}")
    assert "more than one class" in "".join(listed(path).notes)
    assert people(path, speaker=["column:site", "column:patient"]) == PAIRS


@pytest.mark.parametrize("names", [("P01", "p01"), ("1", "1.0"), ("001", "1"), ("P 01", "P1"), ("Ann  Lee", "ann lee")])
def test_spellings_of_one_name_are_one_speaker(tmp_path, names):
    rows = [f"{id},{name},{id}.wav,AD" for id, name in zip("abc", [*names, "10"], strict=True)]
    assert people(write(tmp_path / "m.csv", "\n".join(["id,speaker,audio,label", *rows]))) == [[0, 1], [2]]


@pytest.mark.parametrize(("heading", "blank"), [("speaker", ""), ("patient", "ditto"), ("code", "")])
def test_merged_cells_saved_as_csv_stop_the_run(tmp_path, heading, blank):
    rows = [f"r{2 * n},s{n},r{2 * n}.wav,{n % 2}\nr{2 * n + 1},{blank},r{2 * n + 1}.wav," for n in range(12)]
    path = write(tmp_path / "m.csv", "\n".join([f"id,{heading},audio,label", *rows]))
    assert offers(path) == [f"filled:{heading}", "recording"]
    assert people(path, speaker=f"filled:{heading}") == PAIRS
    assert [row.label for row in listed(path, speaker=f"filled:{heading}").rows] == [0, 0, 1, 1] * 6
    assert len(people(path, speaker="recording")) == 24
    assert offers(path, speaker=f"column:{heading}")[0] == f"filled:{heading}"


def test_a_row_of_totals_is_not_taken_for_a_merged_cell(tmp_path):
    assert people(write(tmp_path / "m.csv", "id,speaker,audio,label\na,x,a.wav,1\nTotal,,,1")) == [[0], [1]]


def test_a_column_that_names_only_those_who_came_twice_is_read(tmp_path):
    path = write(tmp_path / "m.csv", "id,speaker,audio,label\na,x,a.wav,1\nb,x,b.wav,1\nc,,c.wav,1\nd,,d.wav,1")
    assert people(path) == [[0, 1], [2], [3]]


@pytest.mark.parametrize(
    "pattern",
    [
        *("{group}/{task}/p{n}", "{task}/{group}/p{n}", "{group}/visit {v}/{name}", "{v}/{group}/p{n}"),
        *("{group}/p{n}/{task}", "{group}/V{n:02}/{task}", "{group}/{task}/p{n}/{odd}", "{group}/{k}/{task}"),
        *("{group}/{task}/{k:02}", "{group}/{name}/audio/{v}", "{group}/p{n}/p{n}_{task}"),
    ],
)
def test_folders_that_leave_no_doubt_are_read(tmp_path, pattern):
    assert in_files(tree(tmp_path, pattern)) == [[n, n] for n in range(12)]


@pytest.mark.parametrize(
    "pattern",
    [
        *("{group}/{odd}/p{n}", "{group}/p{n}_{task}", "{group}/{n:03}-{v}", "{group}/{task}/p{n}_{task}"),
        *("p{n}/{group}/{task}", "{group}/p{n}_v{v}/speech", "{group}/{site}/p{n}/{task}", "{group}/{k}_{task}"),
        *("{group}/{v}/p{n}", "{group}/p{k}/{task}", "{group}/{group} {odd}/{name}", "{group}/1{n:02}{v}"),
    ],
)
def test_folders_that_leave_doubt_stop_the_run(tmp_path, pattern):
    root = tree(tmp_path, pattern)
    assert [[n, n] for n in range(12)] in [in_files(root, speaker=setting) for setting in offers(root)]


@pytest.mark.parametrize(
    "pattern", ["{group}/{k:02}", "{group}/{group}_{k:02}", "{group}/Recording {k}", "{group}/{name}"]
)
def test_a_file_for_each_person_is_read(tmp_path, pattern):
    assert in_files(tree(tmp_path, pattern, visits=1)) == [[n] for n in range(12)]


@pytest.mark.parametrize("pattern", ["{group}/p{n}", "{group}/{n}", "{group}/{name}/cookie"])
def test_a_person_under_two_classes_stops_the_run(tmp_path, pattern):
    root = tree(tmp_path, pattern, visits=1)
    write(root / f"{spelt(pattern, 8, 0).replace('HC', 'AD')}.wav", "8")
    one, two = offers(root)[:2]
    assert [8, 8] in in_files(root, speaker=one)
    assert len(in_files(root, speaker=two)) == 13


@pytest.mark.parametrize(("setting", "count"), [("recording", 24), ("name:1-2", 12)])
def test_a_written_manifest_keeps_the_answer(tmp_path, setting, count):
    write_manifest(tmp_path / "m.csv", listed(tree(tmp_path / "c", "{group}/p{n}_{odd}"), speaker=setting).rows)
    assert len(people(tmp_path / "m.csv")) == count


def test_a_written_manifest_is_asked_about_only_if_it_keeps_one_persons_tasks_apart(tmp_path):
    root, path = tree(tmp_path / "c", "{group}/p{n}_{task}"), tmp_path / "m.csv"
    write_manifest(path, listed(root, speaker="name:1-2").rows)
    assert len(people(path)) == 12
    write_manifest(path, listed(root, speaker="recording").rows)
    assert offers(path)[-1] == "column:speaker"
    assert len(people(path, speaker="column:speaker")) == 24


def test_predicting_does_not_ask_who_is_who(tmp_path):
    root = tree(tmp_path, "p{n}_{task}")
    assert offers(root)
    assert len(list_corpus(root, DataOptions(), people=False).rows) == 24
    with pytest.raises(InputError, match="does not apply"):
        list_corpus(root, DataOptions(speaker="name"), people=False)


def test_the_setting_is_refused_where_it_cannot_work(tmp_path):
    path = table(tmp_path, "id,speaker,audio,label", "r{row},{n},r{row}.wav,{group}")
    for place, setting, message in (
        (path, "recording", "has no effect"),
        (path, "column:who", "there is no column 'who'"),
        (path, "filled:speaker", "nothing to fill"),
        (path, "name:7", "names nobody for r0"),
        (path, "name:cut2", "names nobody for r0"),
        (tree(tmp_path / "bare", "{group}/p{n}"), "speaker:1", "names nobody"),
        (tree(tmp_path / "plain", "{group}/p{n}"), "column:who", "A plain folder has no columns"),
        (tree(tmp_path / "known", "train/taukdial-{n}-1"), "name", "does not apply to TAUKADIAL"),
        (tmp_path / "plain/AD/p1.wav", "name", "does not apply"),
        (None, "id", "does not apply"),
    ):
        with pytest.raises(InputError, match=message):
            listed(place, speaker=setting)
    with pytest.raises(ValidationError, match="column:HEADING"):
        DataOptions(speaker="patient")
