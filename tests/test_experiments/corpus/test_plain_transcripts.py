import pytest

from experiments.corpus.formats.transcripts import joined, read_transcript
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import write

ASKED, SAID = ("What is in the garden?", "Go on."), ("a cat sleeps on the wall", "then it wakes")
TEXT = " ".join(SAID)
BODY = "\n".join(SAID)

STYLES = [
    "{who}: {text}",
    "{who}:{text}",
    "{who} ： {text}",
    "{who}:\n{text}\n",
    "[{who}]: {text}",
    "[{who}] {text}",
    "({who}) {text}",
    "<{who}> {text}",
    "【{who}】{text}",
    "**{who}:** {text}",
    "**{who}**: {text}",
    ">> {who}: {text}",
    "- {who}: {text}",
    "{who} - {text}",
    "{who} — {text}",
    "{who}. {text}",
    "{who}> {text}",
    "{who}\t{text}",
    "{who}    {text}",
    "{who}\n{text}\n",
    "{who} (softly): {text}",
    "{n}. {who}: {text}",
    "{n}\t{who}\t{text}",
    "00:00:0{n} {who}: {text}",
    "12:0{n} {who}: {text}",
    "[00:0{n}] {who}: {text}",
    "[00:0{n}.000 --> 00:0{n}.900] [{who}] {text}",
    "[{n}.00 - {n}.90] {who}: {text}",
    "00:0{n} - {who} - {text}",
    "{who}  0:0{n}\n{text}\n",
    "{who}   1{n}:30\n{text}\n",
    "{who} (00:0{n}):\n{text}\n",
    "{who} [00:00:0{n}]: {text}",
    "{who} 00:0{n}: {text}",
    "{who} 00:0{n} {text}",
    "{who}: 00:0{n} {text}",
    "{who}: {text} #00:00:0{n}-5#",
    "[{who}] 10:01:0{n}\n{text}\n",
    "00:00:0{n} {who}\n{text}",
    "00:0{n}\n{who}: {text}",
    "{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{who}: <i>{text}</i>\n",
    "00:0{n}.000 --> 00:0{n}.900 align:start\n<v {who}>{text}</v>\n",
    "0:0:{n}.0 --> 0:0:{n}.9\n{who}\n{text}\n",
    "{who}\t\t00:00:0{n}.000\t00:00:0{n}.900\t{text}",
    "{who}\tS1\t{n}000\t{n}900\t900\t{text}",
    "{n}.0\t{n}.9\t{who}\t{text}",
    "{who},{n}000,{n}900,{text}",
]


def dialogue(style, other, participant):
    turns = [(other, ASKED[0]), (participant, SAID[0]), (other, ASKED[1]), (participant, SAID[1])]
    return "\n".join(style.format(who=who, text=text, n=n) for n, (who, text) in enumerate(turns, 1))


@pytest.fixture
def said(tmp_path):
    def said(content, code=None):
        return joined(read_transcript(write(tmp_path / "a.txt", content), code), participant=True)

    return said


@pytest.fixture
def refused(said):
    def refused(content, line=r"\d+", code=None):
        with pytest.raises(InputError, match=rf"a\.txt, line {line}: .*--set data.participant=TAG") as caught:
            said(content, code)
        assert not {"cat", "garden", "Smith", "Anna"} & set(str(caught.value).split())

    return refused


@pytest.mark.parametrize("style", STYLES)
def test_every_style_of_tag_is_read_or_asks_for_the_participant(said, refused, style):
    for roles in (("Interviewer", "Participant"), ("Doctor", "Patient"), ("INV", "PAR")):
        assert said(dialogue(style, *roles)) == said(dialogue(style, *roles), roles[1]) == TEXT
    for names in (
        ("Speaker 1", "Speaker 2"),
        ("SPEAKER_00", "SPEAKER_01"),
        ("Q", "A"),
        ("I", "P"),
        ("Jo Smith", "Anna"),
    ):
        refused(dialogue(style, *names))
        assert said(dialogue(style, *names), names[1]) == TEXT


@pytest.mark.parametrize("style", ["{who}: {text}", "{who}：{text}"])
@pytest.mark.parametrize("end", ["\n", " "])
def test_tags_in_other_languages_and_on_one_line(said, refused, style, end):
    for roles in (("therapist", "client"), ("医生", "患者"), ("Entrevistadora", "Paciente"), ("Врач", "Пациент")):
        assert said(dialogue(style, *roles).replace("\n", end)) == TEXT
    for names in (
        ("jo", "anna"),
        ("问", "答"),
        ("หมอ", "คนไข้"),
        ("Hoitaja", "Potilas"),
        ("I", "P"),
        ("Dr. Smith", "Mrs B"),
    ):
        refused(dialogue(style, *names).replace("\n", end))
        assert said(dialogue(style, *names).replace("\n", end), names[1]) == TEXT


HEADERS = [
    "Diagnosis: probable AD",
    "diagnosis: dementia of the Alzheimer type",
    "Diagnosis - AD",
    "Diagnosis = frontotemporal",
    "Dx\tMCI",
    "MMSE 18",
    "MMSE score: 18/30",
    "Age 72",
    "AD, 72, female",
    "Healthy control",
    "Alzheimer's disease",
    "Subject 4, control group, MoCA 27",
    "Cookie Theft picture description",
    "# Garden scene",
    "S017_visit2.wav",
    "12/03/2021",
    "诊断：阿尔茨海默病",
    "Diagnóstico: EA",
    "Participant: P017",
    "Participant ID: 17\nDate of birth: 3 May 1950\nHospital: Saint Mary\nInterviewer: Jo Smith\n-----",
    "Patient: Anna Smith\nAge: 72\n\nTranscript:",
    "---\ngroup: patient\n---",
    "[Recorded at home, seems confused]",
    "Transcribed by https://example.org",
]


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_headers_are_dropped(said, header, gap):
    assert said(header + gap + BODY) == TEXT
    assert said(header + gap + dialogue(STYLES[0], "Interviewer", "Participant")) == TEXT
    assert said(header + gap + dialogue(STYLES[0], "I", "P"), "P") == TEXT


@pytest.mark.parametrize(
    "footer",
    [
        "Transcribed by https://example.org",
        "This transcript was generated automatically by Scribe.",
        "END OF RECORDING",
        "Page 1 of 1",
        "MMSE 18",
        "Diagnosis: AD",
        "Notes: she was tired",
        "=====\n© 2024 Scribe Ltd",
    ],
)
def test_footers_are_dropped(said, footer):
    assert said(f"{BODY}\n\n{footer}") == said(f"{dialogue(STYLES[0], 'Oth', 'Pat')}\n{footer}") == TEXT


@pytest.mark.parametrize(
    "title",
    [
        "Garden Scene",
        "Anna Smith",
        "Memory clinic, second visit\n",
        "Interview with Mrs Smith",
        "Diagnosed with AD two years ago.",
        "The patient has probable AD.",
        "Participant seemed confused",
        "Lewy body dementia",
        "Control",
        "A recording of a patient with dementia",
        "Hospital: Saint Mary",
    ],
)
def test_a_first_line_in_doubt_is_refused_until_the_turns_are_tagged_and_named(said, refused, title):
    refused(f"{title}\n{BODY}", 1)
    tagged = f"{title}\n{dialogue(STYLES[0], 'Interviewer', 'Participant')}"
    refused(tagged, 1)
    assert said(tagged, "Participant") == TEXT


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f"Diagnosis:\nfrontotemporal\n\n{BODY}", 2),
        (f"Pat: {BODY}\nNotes: tired\nand slow to answer", 4),
        (f"Pat: {BODY}\n\nEnd of transcript\nThank you for choosing us", 5),
        (f"Pat: {BODY}\nScored 18 on the MMSE today", 3),
        (f"- {ASKED[0]}\n- {SAID[0]}", 1),
        (f"Interviewer: {ASKED[0]}\n{BODY}", 1),
        (f"Anna: {BODY}", 1),
        (f"Pat: {BODY}\nResearch assistant: go on", 3),
        (f"{BODY}\n\nChecked by JS 12/03/2021", 4),
        (dialogue("{who} {text}", "JO", "ANNA"), 1),
        (dialogue("{who} {text}", "Q", "A"), 1),
        (f"Jo\n{ASKED[0]}\n\nAnna\n{BODY}", 1),
        (f"Pat: {BODY}\nneighbour: she means the dog", 3),
        (dialogue(STYLES[0], "Participant 1", "Participant 2"), 4),
        (f"PAR\t0.0\t1.5\t{SAID[0]}\tseems lost", 1),
    ],
)
def test_other_doubts_are_refused_at_their_line(refused, content, line):
    refused(content, line)


@pytest.mark.parametrize(
    "content",
    [
        f"1\n00:00:00,000 --> 00:00:02,000\n{SAID[0]}\n\n2\n00:00:02,000 --> 00:00:04,000\n{SAID[1]}",
        f"1\n00:00:00,000 --> 00:00:02,000\n{SAID[0]}\n2\n00:00:02,000 --> 00:00:04,000\n{SAID[1]}",
        f"WEBVTT\nKind: captions\n\nNOTE a case\n\ncue-a\n00:00.000 --> 00:02.000\n{BODY}",
        f"0:00:00.000,0:00:02.000\n{BODY}",
        f"[00:00.000 --> 00:02.000]  {SAID[0]}\n[00:02.000 --> 00:04.000]  {SAID[1]}",
        f"0:00\n{SAID[0]}\n1:02\n{SAID[1]}",
        f"{SAID[0]} 00:00:03 {SAID[1]}",
        f"{SAID[0]} 0:58\n{SAID[1]} 1:04",
        f"0.00 2.50 {SAID[0]}\n2.50 4.00 {SAID[1]}",
        f"0.000000\t2.500000\t{SAID[0]}\n2.500000\t4.000000\t{SAID[1]}",
        f"start\tend\ttext\n0\t2500\t{SAID[0]}\n2500\t4000\t{SAID[1]}",
        f'Speaker,Text,Notes\nINV,"Well, go on",\nPAR,{SAID[0]},slow\nPAR,{SAID[1]},',
        f"INV\t\t0.0\t1.0\t\nPAR\t\t1.0\t2.0\t{TEXT}\nPAR\t\t2.0\t3.0\t",
        f"1 {SAID[0]}\n2 {SAID[1]}",
        f"Pat: {SAID[0]} (Oth: mm) {SAID[1]} {{yawns}} （笑） <unk>",
        f"INTERVIEWER {ASKED[0]}\nPARTICIPANT {BODY}",
        f"{SAID[0]}\nOth: {ASKED[1]}\nPat: {SAID[1]}",
        f"{TEXT}\nInterviewer: Thank you.",
    ],
)
def test_times_numbers_and_columns_are_dropped(said, content):
    assert said(content) == TEXT


@pytest.mark.parametrize(
    "speech",
    [
        "She said: be careful.\nThere are two things: a cat and a wall.",
        "Well: a cat sleeps.\nSo: nothing happens.",
        "I can see a garden and in it there are only two\nthings: a cat and a wall",
        "we:ll it sleeps",
        "Elle dit: attention au chat.",
        "他说：小心。\n图里面一共两个人：男孩和女孩。",
        "10:30 is when I get up.\nI have lunch at 12:15",
        "About 10:30\nI think it was then.",
        "Breakfast 7:30 and then a walk",
        "I told the doctor: no more pills.\nDoctor, I forget things.\nDoctor Smith was kind.",
        "doctor - I think -- the doctor came ... I - I forget .",
        "Doctor - he came on Monday .",
        "I - I see a cat\nA cat on a wall\nIt sleeps",
        "100, 93, 86, 79\n72, 65, 58, 51",
        "100\n93\n86",
        "1\n2\n3",
        "72 years I have lived here",
        "Pen\nPatient\nPat\nPicture\nParticipant\nPen\nPage\nPart",
        "Pen, paper\nParticipant, patient, picture.\nPat. Pig.\nPart, page.",
        "He was born on 12/03/1950\nand 3 < 4 and 5 > 2",
        "doctor\nnurse\npatient\nteacher",
        "Dog\n\nCat\n\nGolden Retriever\n\nDog",
        "- dog\n- cat",
        "Okay\n\nThe cat is asleep on the wall.",
        "Cat on wall\n\nDog barking at the cat",
        "My mother had Alzheimer's.\nThe diagnosis came late.\nI had the MMSE too.",
        "A cat sleeps.\nShe looks as if she has dementia.",
        "Cookie jar\nand a boy who is on the stool",
        "Cat. Wall. Sleeping.\nDog. Barking.\nBird. Flying.",
        "a cat\tsleeps on the wall",
        "WE CALL IT BEAR\nTHE DOCTOR IS IN\nMARK HAS A NEW AD",
    ],
)
def test_ordinary_speech_is_kept_whole(said, speech):
    expected = " ".join(speech.split())
    assert said(speech) == said(speech, "P") == said(f"Oth: Begin.\nPat: {speech}") == expected
    assert said(f"I: Begin.\nP: {speech}", "P") == expected


@pytest.mark.parametrize("style", ["{who} said: {text}", "{who} said:\n{text}\n"])
def test_full_names_that_said_each_turn_are_tags(said, style):
    content = dialogue(style, "Jo Hill", "Anna Berg")
    assert said(content, "Anna Berg") == TEXT
    with pytest.raises(InputError, match="data.participant"):
        said(content)
    story = "Prince Charming said: try the slipper.\nIt fitted."
    assert said(story) == story.replace("\n", " ")


def test_the_participant_may_have_another_tag_in_each_file(said):
    assert said(dialogue(STYLES[0], "Jo", "Anna"), "Ben,Anna") == said(dialogue(STYLES[0], "I", "P07"), "P") == TEXT
    assert said(dialogue("{who}{n}: {text}", "Q", "A"), "A") == TEXT
    for code, cause in (("Jo,Anna", "more than one"), ("Ben", "no speaker is tagged Ben")):
        with pytest.raises(InputError, match=cause):
            said(dialogue(STYLES[0], "Jo", "Anna"), code)


@pytest.mark.parametrize("content", ['{"text": "a cat"}', r"{\rtf1 a cat}", 'File type = "ooTextFile"'])
def test_other_formats_under_the_name_txt_are_refused(said, content):
    with pytest.raises(InputError, match="not plain text"):
        said(content)
