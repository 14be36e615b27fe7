import numpy as np
import pytest
import torch
import transformers
from pytest import approx
from wordfreq import zipf_frequency

from experiments.features.markers.language import language_markers
from search_spaces.branches.markers import MARKERS, LanguageBranch
from search_spaces.errors import InputError

SAID = "Uh the boy the boy takes a - cookie. She's, um, she's washing -- that thing ... and it spills."
OTHERS = (
    "El niño está tomando las galletas mientras la madre lava los platos en la cocina.",
    "Alors le garçon prend des biscuits et la mère lave la vaisselle, et l'eau déborde de l'évier.",
    "Der Junge will an die Kekse und die Mutter steht am Fenster, also das Wasser läuft über.",
    "De jongen pakt een koekje en de moeder is aan het afwassen, het water loopt over.",
    "Je ne sais pas. Il y a une femme et un enfant. La table. Le chat.",
    "No, no, no sé. Una casa. No, no. La madre y el padre. El agua. Un gato.",
    "Το αγόρι παίρνει ένα μπισκότο και η μητέρα πλένει τα πιάτα στην κουζίνα.",
    "男孩在拿饼干。妈妈在洗碗，水流出来了。",
)


def markers(text, model=None):
    row = language_markers([text], model, torch.device("cpu"))[0]
    return dict(zip(LanguageBranch(model=model or "none").columns, row.tolist(), strict=True))


def test_the_counts_are_those_of_a_count_by_eye():
    content = ["boy", "boy", "takes", "cookie", "washing", "thing", "spills"]
    counts = {"repetition_rate": 2, "filler_rate": 2, "pronoun_share": 3, "vague_share": 1, "content_share": 7}
    counts |= {f"{length}_pause_marks": 1 for length in ("short", "medium", "long")}
    expected = {name: 100 * count / 15 for name, count in counts.items()}
    expected |= {"sentence_length": 7.5, "word_length": 59 / 15, "lexical_diversity": np.nan}
    expected["word_frequency"] = np.mean([zipf_frequency(word, "en") for word in content])
    assert markers(SAID) == approx(expected, nan_ok=True)


def test_the_style_of_writing_changes_nothing(tiny_language):
    chat = "uh the boy the boy takes a - cookie . she’s um she’s washing -- that thing ... and it spills ."
    assert markers(chat.upper(), tiny_language) == approx(markers(SAID, tiny_language), nan_ok=True)
    assert markers("THE BOY TAKES - A COOKIE -- THE GIRL LAUGHS ... THE SINK IS FULL")["sentence_length"] == 4
    assert markers("Mrs. Lee paid 2.50 for a well-made pie. So we ate it.")["sentence_length"] == 6


def test_length_changes_no_marker(tiny_language):
    assert markers(f"{SAID} " * 4, tiny_language) == approx(markers(f"{SAID} " * 40, tiny_language), rel=0.01)
    assert markers("one two three four five " * 9)["lexical_diversity"] == approx(20)


def test_english_only_markers_are_nan_in_other_languages(tiny_language, capsys):
    for text in OTHERS:
        found = markers(text, tiny_language)
        assert np.isnan([found[one.name] for one in MARKERS if one.english_only]).all(), text
        assert np.isfinite([found["repetition_rate"], found["word_length"]]).all()
    assert capsys.readouterr().err.count("do not look English") == len(OTHERS)
    animals = "cat dog giraffe hippopotamus zebra aardvark lion tiger gazelle rhinoceros otter squirrel"
    assert markers(animals)["content_share"] == 100
    assert markers("the b boy is is on the sool and uh he's gonna fall off of the stoolie")["filler_rate"] > 0


def test_too_few_words_give_nan(tiny_language):
    for text in ("", "...", "uh the boy."):
        assert np.isnan(list(markers(text, tiny_language).values())).all()
    found = markers("the boy takes a cookie the girl takes a thing.", tiny_language)
    assert np.isnan([found["coherence"], found["sentence_length"]]).all() and found["surprisal"] > 0


@torch.no_grad()
def test_surprisal_is_the_models_own_loss_and_a_repeated_sentence_is_coherent(tiny_language):
    sentences = ["the boy takes a cookie", "the water", "a girl takes the sink"]
    model, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(tiny_language), transformers.AutoTokenizer
    ids = [tokenizer.from_pretrained(tiny_language)(one, return_tensors="pt")["input_ids"][:, :-1] for one in sentences]
    nats = sum(model(one, labels=one).loss.item() * (one.shape[1] - 1) for one in ids)
    found = markers(". ".join(sentences), tiny_language)
    assert found["surprisal"] == approx(nats / np.log(2) / 12, rel=1e-4) and found["coherence"] < 0.7
    assert markers("The boy takes a cookie. " * 2, tiny_language)["coherence"] == approx(1)


def test_a_model_that_does_not_predict_the_next_word_is_refused(tiny_text):
    with pytest.raises(InputError, match="(?s)predicts the next word.*language.model"):
        markers(SAID, tiny_text)
