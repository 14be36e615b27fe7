"""Writes a pause in the text, in the same way whether a transcriber marked it or it was measured in the audio."""

MARKS = ("-", "--", "...")  # Short, medium and long. They are punctuation, which every tokenizer keeps.
BOUNDS = (0.5, 2.0)  # The seconds at which a pause becomes medium, and long.


def pause_mark(seconds: float) -> str:
    """Return the mark for a pause that lasts ``seconds``."""
    return MARKS[sum(seconds >= bound for bound in BOUNDS)]
