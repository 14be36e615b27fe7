import shutil

import pytest
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from experiments.corpus.recording import Recording
from experiments.features.vocabulary import check_vocabulary
from search_spaces.errors import InputError

ENGLISH = "the boy takes a cookie in the café while the water runs over the sink and onto the kitchen floor"
CHINESE = "男孩站在凳子上拿饼干，妈妈在洗碗，水从水槽里流出来了。"
THAI = "เด็กผู้ชายยืนอยู่บนเก้าอี้ แม่กำลังล้างจาน"
GREEK = "το παιδι παιρνει ενα γλυκο απο το ντουλαπι"
HINDI = "कुर्सी टूटे फूले मैंने"


def corpus(*texts):
    return [Recording(f"r{n}", f"r{n}", text=text) for n, text in enumerate(texts)]


def wordpiece(folder, pieces, lower=True):
    vocabulary = dict.fromkeys(["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", "water", *pieces])
    return saved(folder, transformers.BertTokenizer({p: n for n, p in enumerate(vocabulary)}, do_lower_case=lower))


def saved(folder, tokenizer):
    tokenizer.save_pretrained(folder)
    (folder / "model.safetensors").touch()
    return str(folder)


def test_english_is_read_and_plain_english_loads_no_tokenizer(tiny_text):
    check_vocabulary(corpus("the boy falls", None), "/no/such/model")
    check_vocabulary(corpus(ENGLISH, f"{ENGLISH} 饼干"), tiny_text)


@pytest.mark.parametrize(("text", "script"), [(CHINESE, "Chinese"), (THAI, "Thai"), ("ναι", "Greek")])
def test_one_unreadable_transcript_among_many_is_named_and_not_quoted(tiny_text, text, script):
    with pytest.raises(InputError, match=rf"1 of 10 transcripts \(r9\).*{script}.*xlm-roberta.*--text-model") as caught:
        check_vocabulary(corpus(*[ENGLISH] * 9, text), tiny_text)
    assert str(caught.value).isascii()


def test_a_model_that_knows_the_script_is_accepted(tmp_path):
    model = wordpiece(tmp_path, [*CHINESE, *GREEK.split(), *HINDI.split()], lower=False)
    check_vocabulary(corpus(CHINESE, GREEK, HINDI), model)


@pytest.mark.parametrize("text", [GREEK, HINDI])
def test_spelling_out_and_stripping_vowel_signs_are_refused(tmp_path, text):
    model = wordpiece(tmp_path, [prefix + letter for letter in text for prefix in ("", "##")])
    assert "[UNK]" not in transformers.AutoTokenizer.from_pretrained(model).tokenize(text)
    with pytest.raises(InputError, match="r0"):
        check_vocabulary(corpus(text), model)


def test_a_tokenizer_that_breaks_a_script_into_bytes_is_refused(tmp_path):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *ByteLevel.alphabet()]
    model = saved(tmp_path, transformers.RobertaTokenizer({piece: n for n, piece in enumerate(pieces)}, []))
    check_vocabulary(corpus(ENGLISH), model)
    with pytest.raises(InputError, match="Chinese"):
        check_vocabulary(corpus(CHINESE), model)


def test_a_search_stops(command, tiny_manifest, tiny_text, tmp_path):
    folder = shutil.copytree(tiny_manifest.parent, tmp_path / "mixed")
    (folder / "003.txt").write_text(CHINESE, encoding="utf-8")
    words = "search", "--data", folder, "--space", "fusion", "--modalities", "text", "--text-model", tiny_text
    assert "(003)" in command(*words, "--trials", 1, status=2).err
