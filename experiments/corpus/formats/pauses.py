"""How a pause is written in the text, whether a transcriber marked it or it was measured in the audio."""

MARKS = ("-", "--", "...")  # short, medium, long: punctuation, which every tokenizer keeps
BOUNDS = (0.5, 2.0)  # seconds between them


def pause_mark(seconds: float) -> str:
    return MARKS[sum(seconds >= bound for bound in BOUNDS)]
