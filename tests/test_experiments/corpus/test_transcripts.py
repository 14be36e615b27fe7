import pytest

from experiments.corpus.formats.marks import interviewer_spans
from experiments.corpus.formats.transcripts import joined, read_transcript
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import WORDS, chat, write


def said(path, code=None):
    return joined(read_transcript(path, code), participant=True)


@pytest.mark.parametrize(
    ("tier", "text"),
    [
        ("&uh a &d dog .", "uh a d dog ."),
        ("&-uh a &+d dog .", "uh a d dog ."),
        ("<a cup> [//] a [/] a jug .", "a cup a a jug ."),
        ("yes [x 3] <I do> [x 2] .", "yes yes yes I do I do ."),
        ("a tup@u [: cup] [* p:n] fell . [+ gram]", "a tup fell ."),
        ("a (.) b (..) c (...) d (0.3) e (1:02.5) f .", "a - b -- c ... d - e ... f ."),
        ("+< &=coughs it xxx 0is runnin(g) +...", "it running ."),
        ("so &*INV:mhm ice+cream ‡ we:ll you_know +/?", "so ice cream well you know ?"),
        ("one \x150_9\x15 two\n\tthree . •10_20•\n%com:\tlooks confused,\n\tMMSE 12", "one two three ."),
        ("he go .\n%mor:\tpro|he\n\t*v|go .", "he go ."),
        ("&{l=X ⌈2 café ⌉2 &}l=X नमस्ते !", "café नमस्ते !"),
    ],
)
def test_chat_keeps_the_speech_and_drops_the_codes(tmp_path, tier, text):
    assert said(write(tmp_path / "a.cha", chat(f"*INV:\tgo on .\n@G:\tCookie\n*PAR:\t{tier}"))) == text


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + chat(),
        chat().replace("\n", "\r\n"),
        chat().replace("\n", "\r"),
        chat().replace("\t", "    ").replace("\n", " \n\n"),
        chat().replace("\x15", ""),
        chat().removesuffix("\n@End\n"),
        chat(code="PAR0").replace("*PAR", "*PAR0"),
    ],
)
@pytest.mark.parametrize("name", ["a.CHA", "a.txt"])
def test_chat_reads_the_same_however_it_was_saved(tmp_path, saved, name):
    turns = read_transcript(write(tmp_path / name, saved))
    assert joined(turns, participant=True) == WORDS
    assert joined(turns, participant=False) == "what happens here ?"
    assert interviewer_spans(turns, 1) == ((0, 0.3),)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a secret story", "not a CHAT file"),
        (chat("").encode(), "no utterances"),
        (chat("*PAR:\ta [: secret .").encode(), "line 7: a square bracket"),
        (chat("*PAR:\tsecret [x 999999999] .").encode(), "repeats"),
        (chat("*PAR a secret .\n*PAR:\tok .").encode(), "can be read"),
        (chat("*PAR:\tsecret café .").encode("cp1252"), "Save it as UTF-8"),
        (chat().encode("utf-16-le"), "Save it as UTF-8"),
        (b"@Begin\n*CHI:\tsecret .\n*MOT:\tyes .\n", "CHI, MOT with --set data.participant"),
    ],
)
def test_a_faulty_transcript_is_named_and_not_quoted(tmp_path, content, cause):
    (tmp_path / "a.cha").write_bytes(content)
    with pytest.raises(InputError, match=f"a.cha.*{cause}") as caught:
        read_transcript(tmp_path / "a.cha")
    assert "secret" not in str(caught.value)


def test_the_participant_can_be_named(tmp_path):
    assert said(write(tmp_path / "a.cha", "@Begin\n*CHI:\thello .\n*MOT:\tyes .\n"), "chi") == "hello ."
    numbered = write(tmp_path / "a.txt", "Speaker 1: Begin.\nSpeaker 2: A dog.\nAnna: Good.\n")
    assert said(numbered, "Speaker 2") == "A dog."


@pytest.mark.parametrize("content", ["SPEAKER_00: Hello.", "I: Begin.\nP: A dog.", "Anna: Hi\nPat: A dog."])
def test_unknown_tags_are_not_taken_for_speech(tmp_path, content):
    with pytest.raises(InputError, match="data.participant"):
        said(write(tmp_path / "a.txt", content))


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("It’s a dog.\r\n\r\nAnd  the other: a cat.", "It's a dog. And the other: a cat."),
        ("Oth: Begin.\nPlease.\nPat: Er (2 seconds) a dog\nbarks (Buzzer sounds) Oth: Thanks.", "Er ... a dog barks"),
        ("Pat\u00a0: A (3\u00a0seconds) dog – yes…", "A ... dog - yes..."),
        ("[00:01] Interviewer: Begin.\n[00:04] Participant: A dog.", "A dog."),
        ("A dog [laughs] (1 second) runs.\nINTERVIEWER : Good.\nparticipant: Yes.", "A dog -- runs. Yes."),
    ],
)
def test_plain_text_keeps_the_participant_alone(tmp_path, content, text):
    assert said(write(tmp_path / "a.txt", content)) == text


def test_every_bullet_counts_and_an_untimed_question_fills_its_gap(tmp_path):
    turns = (
        "*INV:\tone \x150_1000\x15 two . \x152000_3000\x15\n*PAR:\ta . \x153500_4000\x15\n"
        "*INV:\tand ?\n*PAR:\tb . \x156000_7000\x15\n*INV:\tthanks . \x158000_9500\x15"
    )
    assert interviewer_spans(read_transcript(write(tmp_path / "a.cha", chat(turns))), 9) == (
        (0, 1),
        (2, 3),
        (4, 6),
        (8, 9),
    )
